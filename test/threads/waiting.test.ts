import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { concurrency, leakyBucket, manualClock, tokenBucket } from 'weirgate';
import { ALGORITHMS, ENGINES, eventually, MIXED_ENGINES, runFixture, sharedInts, spawn, sum } from './harness.js';

/** A worker with one pending `acquire`. The result tells how it ends. */
async function waitInWorker(limiter, engine = 'auto') {
  const thread = spawn();
  await thread.run(
    ({ attach, kept }, { handle, engine }) => {
      const waiting = attach(handle, { engine }).acquire('key');
      kept.state = 'waiting';
      kept.done = waiting.then(
        () => (kept.state = 'served'),
        (error) => (kept.state = error.code),
      );
    },
    { handle: limiter.share(), engine },
  );
  expect(await thread.run(({ kept }) => kept.state)).toBe('waiting');
  return { outcome: thread.run(({ kept }) => kept.done) };
}

describe('a waiter in another thread is woken', () => {
  test.each(ENGINES)('by a release, on the %s engine', async (engine) => {
    const limiter = concurrency({ limit: 1, maxKeys: 1 });
    const permit = limiter.tryAcquire('key');
    const { outcome } = await waitInWorker(limiter, engine);
    permit.release();
    expect(await outcome).toBe('served');
    expect(limiter.inFlight('key')).toBe(1);
  });

  test.each(ALGORITHMS)('by a manual clock, on a %s', async (_name, create) => {
    const clock = manualClock();
    const limiter = create({ limit: 2, window: '1h', maxKeys: 1, clock });
    limiter.block('key', '1d');
    const { outcome } = await waitInWorker(limiter);
    clock.advance(86_400_000);
    expect(await outcome).toBe('served');
  });

  test.each([
    ['a refund', 'served', (_limiter, reservation) => reservation.settle(0)],
    ['reset', 'served', (limiter) => limiter.reset('key')],
    ['clear', 'served', (limiter) => limiter.clear()],
    ['a higher limit', 'served', (limiter) => limiter.update({ limit: 2 })],
    ['a limit of 0', 'ERR_COST_TOO_HIGH', (limiter) => limiter.update({ limit: 0 })],
  ])('by %s', async (_cause, expected, change) => {
    const limiter = tokenBucket({ limit: 1, window: '1d', maxKeys: 1 });
    const reservation = limiter.reserve('key');
    const { outcome } = await waitInWorker(limiter);
    change(limiter, reservation);
    expect(await outcome).toBe(expected);
  });

  test('when the one it stood back for gives up, though other keys have waiters by then', async () => {
    const limiter = concurrency({ limit: 2, maxKeys: 4000 });
    await spawn().run(({ attach }, handle) => void attach(handle), limiter.share());
    const [large, others] = [new AbortController(), new AbortController()];
    limiter.tryAcquire('key');
    limiter.acquire('key', { cost: 2, signal: large.signal }).catch(() => {});
    await sleep(5);
    const { outcome } = await waitInWorker(limiter);
    // With 256 lanes, some of these share the key's.
    for (let key = 0; key < 3000; key++) {
      limiter.tryAcquire(key, 2);
      limiter.acquire(key, { signal: others.signal }).catch(() => {});
    }
    large.abort();
    await eventually(() => limiter.inFlight('key')).toBe(2);
    expect(await outcome).toBe('served');
    others.abort();
  });
});

test('a process stays for a permit that a worker holds, and exits once it has it', async () => {
  expect(await runFixture('wait-for-worker.js')).toEqual({ inFlight: 1 });
});

test('workers never see more than the limit in flight', async () => {
  const limiter = concurrency({ limit: 5, maxKeys: 1 });
  const input = { handle: limiter.share(), inside: sharedInts(1), arrivals: sharedInts(1) };
  const peaks = await Promise.all(
    MIXED_ENGINES.map((engine) =>
      spawn().run(
        async ({ attach, meet }, { handle, engine, inside, arrivals }) => {
          const limiter = attach(handle, { engine });
          let peak = 0;
          async function work(cost) {
            peak = Math.max(peak, Atomics.add(inside, 0, cost) + cost);
            await new Promise(setImmediate);
            Atomics.sub(inside, 0, cost);
          }
          meet(arrivals, 4);
          // A thread asks for 3 at a time, so a higher peak is the work of several.
          const callers = [1, 2].map(async (cost) => {
            for (let turn = 0; turn < 500 || Atomics.load(arrivals, 0) === 4; turn++) {
              await limiter.run('key', () => work(cost), { cost });
              if (peak >= 5) Atomics.store(arrivals, 0, 5);
            }
          });
          await Promise.all(callers);
          return peak;
        },
        { ...input, engine },
      ),
    ),
  );
  expect(Math.max(...peaks)).toBe(5);
  expect(limiter.inFlight('key')).toBe(0);
});

describe('under steady contention every thread gets a share', () => {
  /** No thread lets up until all have been served 20 times, so one that is shut out stays so. */
  async function expectAllServed(limiter, costs: number[]): Promise<void> {
    const input = { handle: limiter.share(), served: sharedInts(costs.length), stop: sharedInts(1) };
    const arrivals = sharedInts(1);
    const contenders = costs.map((cost, index) =>
      spawn().run(
        async ({ attach, meet }, { handle, served, stop, arrivals, cost, index, engine }) => {
          const limiter = attach(handle, { engine });
          meet(arrivals, served.length);
          const callers = [0, 1, 2].map(async () => {
            while (Atomics.load(stop, 0) === 0) {
              const prize = await limiter.acquire('key', { cost });
              Atomics.add(served, index, 1);
              if (prize.release) await new Promise(setImmediate).then(prize.release);
            }
          });
          await Promise.all(callers);
        },
        { ...input, arrivals, cost, index, engine: MIXED_ENGINES[index] },
      ),
    );
    await eventually(() => Math.min(...input.served)).toBeGreaterThanOrEqual(20);
    Atomics.store(input.stop, 0, 1);
    await Promise.all(contenders);
  }

  test('of a semaphore', () => expectAllServed(concurrency({ limit: 1 }), [1, 1, 1]));
  test('of a semaphore, with unequal costs', () => expectAllServed(concurrency({ limit: 4 }), [1, 1, 4]));
  test('of a token bucket, with unequal costs', () =>
    expectAllServed(tokenBucket({ limit: 1000, window: '1s', burst: 10 }), [1, 1, 10]));
  test('of a leaky queue', () => expectAllServed(leakyBucket({ limit: 500, window: '1s', capacity: 50 }), [1, 1, 3]));
});

describe('a leaky queue over three threads', () => {
  async function fillQueue() {
    const clock = manualClock();
    const queue = leakyBucket({ limit: 10, window: '1s', capacity: 9, maxKeys: 1, clock });
    const tally = { left: sharedInts(3), refused: sharedInts(1) };
    const threads = [spawn(), spawn(), spawn()];
    const enqueue = ({ attach }, { handle, engine, index, left, refused }) =>
      void attach(handle, { engine })
        .acquire()
        .then(
          () => Atomics.add(left, index, 1),
          (error) => error.code === 'ERR_QUEUE_FULL' && Atomics.add(refused, 0, 1),
        );
    for (let caller = 0; caller < 12; caller++) {
      const index = caller % 3;
      await threads[index].run(enqueue, { handle: queue.share(), engine: MIXED_ENGINES[index], index, ...tally });
    }
    async function expectLeft(count: number): Promise<void> {
      await eventually(() => sum(tally.left)).toBeGreaterThanOrEqual(count);
      // A round trip lets any caller that is wrongly due leave too.
      await Promise.all(threads.map((thread) => thread.run(() => new Promise((done) => setTimeout(done, 2)))));
      expect(sum(tally.left)).toBe(count);
    }
    return { clock, expectLeft, ...tally };
  }

  test('holds its capacity in all, and lets one caller out each interval', async () => {
    const { clock, expectLeft, left, refused } = await fillQueue();
    for (let count = 1; count < 9; count++) {
      await expectLeft(count);
      clock.advance(99);
      await expectLeft(count);
      clock.advance(1);
    }
    await expectLeft(9);
    expect([...left, ...refused]).toEqual([3, 3, 3, 3]);
  });

  test('keeps the spacing after a stall that makes every caller overdue', async () => {
    const { clock, expectLeft } = await fillQueue();
    clock.advance(5000);
    for (let count = 2; count <= 9; count++) {
      await expectLeft(count);
      clock.advance(100);
    }
  });
});
