// One limiter for each plan. The main thread changes the limits while a worker serves requests.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { isMainThread, parentPort, Worker } from 'node:worker_threads';
import { fixedWindow, shared } from 'weirgate';

const plans = {
  free: shared('free', () => fixedWindow({ limit: 10, window: '1d' })),
  pro: shared('pro', () => fixedWindow({ limit: 100, window: '1d' })),
};

function serve() {
  parentPort.on('message', ({ id, plan, requests }) => {
    let admitted = 0;
    for (let count = 0; count < requests; count++) if (plans[plan].tryAcquire(id)) admitted++;
    parentPort.postMessage(admitted);
  });
}

async function administer() {
  const worker = new Worker(new URL(import.meta.url));
  async function send(id, plan, requests, expected) {
    worker.postMessage({ id, plan, requests });
    const [admitted] = await once(worker, 'message');
    console.log(`  ${id} on ${plan}: ${admitted} of ${requests} admitted`);
    assert.equal(admitted, expected);
  }

  console.log('free is 10 a day, pro 100');
  await send('ada', 'free', 50, 10);
  await send('grace', 'pro', 50, 50);

  console.log('free goes up to 25 and pro down to 60; what was used stays used');
  plans.free.update({ limit: 25 });
  plans.pro.update({ limit: 60 });
  await send('ada', 'free', 50, 15);
  await send('grace', 'pro', 50, 10);

  console.log('ada moves to pro, where she has used nothing');
  await send('ada', 'pro', 100, 60);
  await worker.terminate();
}

if (isMainThread) await administer();
else serve();
