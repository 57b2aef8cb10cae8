// What many waiters cost, when they are served and when they all abort.
import { performance } from 'node:perf_hooks';
import { concurrency } from 'weirgate';
import { figure, table } from '../markdown.js';

function liveBytes() {
  globalThis.gc();
  return process.memoryUsage().heapUsed;
}

const VIEWS = 1000;
/** What each waiter has of its own. */
const CROWDS = {
  'all are served': {},
  'all abort': { aborts: true },
  'each is a tenant': { optionsOf: (index) => ({ tenant: index }) },
  'each has a priority': { optionsOf: (index) => ({ priority: (index * 7919) % 100_003 }) },
  'under 1,000 views': { optionsOf: (index) => ({ cost: 1 + (index % VIEWS) }), hasViews: true },
};

async function measure(waiters, { aborts = false, optionsOf, hasViews }) {
  const limiter = concurrency({ limit: 1, maxWaiting: waiters, maxKeys: 1 });
  const held = limiter.tryAcquire();
  const controller = new AbortController();
  const options = { signal: controller.signal, timeout: '1h' };
  const emptyBytes = liveBytes();

  const queueFromMs = performance.now();
  const pending = Array.from({ length: waiters }, (_, index) => {
    const own = optionsOf ? { ...options, ...optionsOf(index) } : options;
    return (hasViews ? limiter.with({ limit: own.cost }) : limiter).run(undefined, () => {}, own);
  });
  const queueMs = performance.now() - queueFromMs;
  const bytes = liveBytes() - emptyBytes;

  const drainFromMs = performance.now();
  if (aborts) controller.abort();
  else held.release();
  const outcomes = await Promise.allSettled(pending);
  const ms = queueMs + performance.now() - drainFromMs;
  if (outcomes.some(({ status }) => (status === 'rejected') !== aborts))
    throw new Error('A waiter ended the wrong way.');
  return { ms, bytes };
}

export async function crowd(rounds) {
  const rows = [];
  for (const [name, setup] of Object.entries(CROWDS)) {
    const runs = [[], []];
    for (let round = 0; round < rounds; round++) {
      for (const [size, waiters] of [10_000, 100_000].entries()) runs[size].push(await measure(waiters, setup));
    }
    const [few, many] = runs.map((all) => all.sort((a, b) => a.ms - b.ms)[0]);
    const cell = ({ ms, bytes }) => `${figure(ms, 1)} ms, ${figure(bytes / 1e6, 1)} MB`;
    const growth = `${figure(many.ms / few.ms, 1)}x, ${figure(many.bytes / few.bytes, 1)}x`;
    rows.push([name, cell(few), cell(many), growth]);
  }
  return table(['Waiters with a signal and a timeout', '10,000', '100,000', 'growth'], rows);
}
