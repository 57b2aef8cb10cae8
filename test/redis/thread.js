// A worker that wraps the limiter it is handed, with a client of its own, and does as its parent asks.
import { parentPort, workerData } from 'node:worker_threads';
import { Redis } from 'ioredis';
import { attach } from 'weirgate';
import { withRedis } from 'weirgate/redis';

const { handle, url, ...options } = workerData;
const client = new Redis(url, { retryStrategy: () => 20 }).on('error', () => {});
const limiter = withRedis(attach(handle), { client, ...options });
while ((await limiter.peek()).degraded) await new Promise((resolve) => setTimeout(resolve, 20));

parentPort.on('message', async ({ key, calls, hangs }) => {
  if (hangs) {
    // Stops for good at the moment a draw would go out, with the claim held.
    client.evalsha = () => {
      parentPort.postMessage('hanging');
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0);
    };
  }
  const counts = { admitted: 0, degraded: 0 };
  let left = calls;
  const lane = async () => {
    while (left-- > 0) {
      const { allowed, degraded } = await limiter.consume(key);
      if (degraded) counts.degraded++;
      else if (allowed) counts.admitted++;
    }
  };
  await Promise.all([lane(), lane(), lane(), lane()]);
  parentPort.postMessage(counts);
});
parentPort.postMessage('ready');
