// One process of fleet.js. Its first message opens the limiter, and its second gives the tenants whose calls it makes.
import { setTimeout as sleep } from 'node:timers/promises';
import { Redis } from 'ioredis';
import { concurrency, tokenBucket } from 'weirgate';
import { host } from 'weirgate/host';
import { withRedis } from 'weirgate/redis';

export const [PER_SECOND, HOLD_MS, SECONDS] = [200, 100, 4];
/** Left out of the counts, since the first to come takes all that is free. */
const SETTLE_MS = 1000;

async function open({ directory, url, name, kind }) {
  const create = () =>
    kind === 'concurrency'
      ? concurrency({ name, limit: (PER_SECOND * HOLD_MS) / 1000 })
      : tokenBucket({ name, limit: PER_SECOND, window: '1s', burst: 10 });
  if (directory) return host('bench', { directory }).shared(name, create);
  const client = new Redis(url);
  await client.ping();
  return withRedis(create(), { client });
}

async function send(limiter, { tenant, weight, perSecond }) {
  const [counts, pending, startMs] = [{ tenant, asked: 0, served: 0, started: 0 }, [], performance.now()];
  const isCounted = (ms) => ms >= SETTLE_MS && ms < SETTLE_MS + SECONDS * 1000;
  const gapMs = () => (-1000 * Math.log(1 - Math.random())) / perSecond;
  for (let dueMs = gapMs(); dueMs < SETTLE_MS + SECONDS * 1000; dueMs += gapMs()) {
    const earlyMs = startMs + dueMs - performance.now();
    if (earlyMs > 0) await sleep(earlyMs);
    const count = Number(isCounted(dueMs));
    counts.asked += count;
    const work = async (held) => {
      counts.served += count;
      counts.started += Number(isCounted(performance.now() - startMs));
      await sleep(HOLD_MS);
      held.release?.();
    };
    pending.push(limiter.acquire('all', { tenant, weight, timeout: '1s' }).then(work, () => {}));
  }
  await Promise.all(pending);
  return counts;
}

let limiter;
process.on('message', async (message) => {
  if (Array.isArray(message)) return process.send(await Promise.all(message.map((each) => send(limiter, each))));
  limiter = await open(message);
  process.send('ready');
});
