import { once } from 'node:events';
import { availableParallelism } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import { Worker } from 'node:worker_threads';
import { concurrency, leakyBucket, tokenBucket } from 'weirgate';
import { figure, table } from '../markdown.js';

async function startThread(limiter) {
  const thread = new Worker(new URL('./thread.js', import.meta.url), { workerData: limiter.share(), execArgv: [] });
  await once(thread, 'message');
  return thread;
}

async function ask(thread, job, argument) {
  thread.postMessage([job, argument]);
  return (await once(thread, 'message'))[0];
}

function percentiles(values, shares) {
  const sorted = values.toSorted((a, b) => a - b);
  return shares.map((share) => figure(sorted[Math.round(share * (sorted.length - 1))], 3));
}

/** From a release in the main thread to the waiter's code running in a worker that was asleep. */
export async function wakeUp(rounds) {
  const limiter = concurrency({ limit: 1 });
  const thread = await startThread(limiter);
  const delaysMs = [];
  while (delaysMs.length < rounds * 200) {
    const permit = limiter.tryAcquire();
    await ask(thread, 'wake');
    await sleep(1);
    const releasedAtMs = Number(process.hrtime.bigint()) / 1e6;
    permit.release();
    delaysMs.push((await once(thread, 'message'))[0] - releasedAtMs);
  }
  await thread.terminate();
  return table(['ms', 'median', 'p99'], [['Wake-up across threads', ...percentiles(delaysMs, [0.5, 0.99])]]);
}

/** How old the coarse clock's time is, with the main thread deciding flat out, alone and beside a busy worker a core. */
export async function coarseLag(rounds) {
  const limiter = tokenBucket({ limit: 1e9, window: '1s', clock: 'coarse' });
  // No public call shows the time more finely than in whole milliseconds, so this reads the ticker's word.
  const tickedMs = new Float64Array(limiter.share().clock.buffer);
  const spanMs = rounds * 500;
  const rows = [];
  for (const busyWorkers of [0, availableParallelism()]) {
    const threads = await Promise.all(Array.from({ length: busyWorkers }, () => startThread(limiter)));
    for (let call = 0; call < 20; call++) await sleep(10, limiter.tryAcquire());
    const spinning = threads.map((thread) => ask(thread, 'spin', spanMs));
    const lagsMs = [];
    for (const endMs = performance.now() + spanMs; performance.now() < endMs; ) {
      for (let call = 0; call < 500; call++) limiter.tryAcquire();
      lagsMs.push(Math.max(0, Number(process.hrtime.bigint()) / 1e6 - tickedMs[0]));
    }
    await Promise.all(spinning);
    await Promise.all(threads.map((thread) => thread.terminate()));
    rows.push([`${busyWorkers + 1} on ${availableParallelism()} cores`, ...percentiles(lagsMs, [0.5, 0.99, 1])]);
  }
  return table(['Lag of the coarse clock in ms, by busy threads', 'median', 'p99', 'worst'], rows);
}

function mostWithin(sortedMs, spanMs) {
  let most = 0;
  for (let first = 0, last = 0; last < sortedMs.length; last++) {
    while (sortedMs[last] - sortedMs[first] >= spanMs) first++;
    most = Math.max(most, last - first + 1);
  }
  return most;
}

/** Two threads fill one queue during a block, so that the work of queueing is over when callers begin to leave. */
export async function evenness(rounds) {
  const rows = [];
  for (const perSecond of [100, 10_000]) {
    const callers = (perSecond * rounds) / 2;
    const limiter = leakyBucket({ limit: perSecond, window: '1s', capacity: callers, maxWaiting: callers });
    const threads = [await startThread(limiter), await startThread(limiter)];
    limiter.block(undefined, '400ms');
    const leftAtMs = (await Promise.all(threads.map((thread) => ask(thread, 'queue', callers / 2))))
      .flat()
      .sort((a, b) => a - b);
    await Promise.all(threads.map((thread) => thread.terminate()));
    const gapsMs = leftAtMs.slice(1).map((atMs, index) => atMs - leftAtMs[index]);
    rows.push([
      `${figure(perSecond)} a second`,
      figure((gapsMs.length * 1000) / (leftAtMs.at(-1) - leftAtMs[0]), 1),
      ...percentiles(gapsMs, [0.01, 0.5, 0.99]),
      figure(mostWithin(leftAtMs, 100)),
    ]);
  }
  return table(['Leaky queue, two threads', 'rate reached', 'gap p1, ms', 'median', 'p99', 'most in 100 ms'], rows);
}
