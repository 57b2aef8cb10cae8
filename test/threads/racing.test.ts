// The clock stands still while the threads race, so every total has one right value.
import { Piscina } from 'piscina';
import { afterAll, describe, expect, test } from 'vitest';
import { concurrency, manualClock, tokenBucket } from 'weirgate';
import { Thread } from './fixtures/thread.js';
import { ALGORITHMS, fixture, MIXED_ENGINES, sharedInts, sum } from './harness.js';

const THREADS = MIXED_ENGINES.length;
const threads = MIXED_ENGINES.map(() => new Thread());
const pool = new Piscina({ filename: fixture('task.js'), minThreads: THREADS, maxThreads: THREADS });
afterAll(() => Promise.all([pool.destroy(), ...threads.map((thread) => thread.end())]));

const inWorker = (index, task, input) => threads[index].run(task, input);
const inPool = (_index, task, input) => pool.run({ source: String(task), input });

/** Runs `task` in all threads from one starting line. Each brackets its calls with `calls`, which counts overlaps. */
async function race(run, task, input) {
  const common = { ...input, arrivals: sharedInts(1), parties: THREADS, calls: sharedInts(2) };
  const results = await Promise.all(
    MIXED_ENGINES.map((engine, index) => run(index, task, { ...common, engine, index })),
  );
  return { results, overlaps: common.calls[1] };
}

/** Threads that happen to run one after another prove nothing, so `round` is repeated until they have not. */
async function untilRaced(round: () => Promise<number>): Promise<void> {
  let overlaps = 0;
  for (let rounds = 0; rounds < 200 && overlaps < 100; rounds++) overlaps += await round();
  expect(overlaps, 'calls made while another thread was in one').toBeGreaterThanOrEqual(100);
}

/** Walks the keys, trying each `tries` times. A shared cursor keeps all the threads on the same key. */
function takeFromEachKey({ attach, meet }, { handle, engine, arrivals, parties, calls, cursor, keys, tries, cost }) {
  const limiter = attach(handle, { engine });
  const admitted = new Int32Array(keys);
  meet(arrivals, parties);
  for (let turn = Atomics.add(cursor, 0, 1); turn < keys * tries; turn = Atomics.add(cursor, 0, 1)) {
    const key = Math.floor(turn / tries);
    const hasCompany = Atomics.add(calls, 0, 1) > 0;
    const isAdmitted = limiter.tryAcquire(`client-${key}`, cost);
    Atomics.sub(calls, 0, 1);
    if (isAdmitted) admitted[key]++;
    if (isAdmitted && hasCompany) Atomics.add(calls, 1, 1);
  }
  return { admitted, engine: limiter.engine };
}

async function expectExactRace(run, limiter, { keys, tries, cost, passes }): Promise<number> {
  const input = { handle: limiter.share(), cursor: sharedInts(1), keys, tries, cost };
  const { results, overlaps } = await race(run, takeFromEachKey, input);
  const totals = Array.from({ length: keys }, (_, key) => sum(results.map(({ admitted }) => admitted[key])));
  expect(new Set(totals)).toEqual(new Set([passes]));
  expect(results.map(({ engine }) => engine)).toEqual(MIXED_ENGINES);
  expect(limiter.stats()).toMatchObject({ allowed: keys * passes, denied: keys * (tries - passes), keys, evicted: 0 });
  return overlaps;
}

describe.each([
  ['bare workers', inWorker],
  ['a Piscina pool', inPool],
])('WASM and JS threads in %s', (_where, run) => {
  test.each(ALGORITHMS)('%s admits exactly its limit, by weight', async (_name, create) => {
    await untilRaced(() => {
      const limiter = create({ limit: 200, window: '1s', maxKeys: 100, clock: manualClock() });
      return expectExactRace(run, limiter, { keys: 100, tries: 100, cost: 3, passes: 66 });
    });
  });

  test('concurrency hands out exactly its limit', async () => {
    const shape = { keys: 100, tries: 100, cost: 3, passes: 66 };
    await untilRaced(() => expectExactRace(run, concurrency({ limit: 200, maxKeys: 100 }), shape));
  });
});

test.each(ALGORITHMS)('%s admits exactly 5 of the threads that meet on a key never seen', async (_name, create) => {
  await untilRaced(() => {
    const limiter = create({ limit: 5, window: '1s', maxKeys: 2000, clock: manualClock() });
    return expectExactRace(inWorker, limiter, { keys: 2000, tries: 8, cost: 1, passes: 5 });
  });
});

test.each(ALGORITHMS)('%s loses no charge and no refund when settle races with takers', async (_name, create) => {
  await untilRaced(async () => {
    const limiter = create({ limit: 100, window: '1s', maxKeys: 100, clock: manualClock() });
    const { results, overlaps } = await race(
      inWorker,
      ({ attach, meet }, { handle, engine, index, arrivals, parties, calls }) => {
        const limiter = attach(handle, { engine });
        const used = new Int32Array(100);
        meet(arrivals, parties);
        for (let turn = 0; turn < 1000; turn++) {
          const key = turn % 100;
          if (Atomics.add(calls, 0, 1) > 0) Atomics.add(calls, 1, 1);
          if (index < 2) used[key] += Number(limiter.tryAcquire(key));
          else {
            const reservation = limiter.reserve(key, 2);
            reservation.settle(turn % 4);
            if (reservation.allowed) used[key] += turn % 4;
          }
          Atomics.sub(calls, 0, 1);
        }
        return used;
      },
      { handle: limiter.share() },
    );
    for (let key = 0; key < 100; key++) {
      expect(limiter.peek(key).remaining).toBe(100 - sum(results.map((used) => used[key])));
    }
    return overlaps;
  });
});

test.each(ALGORITHMS)('%s keeps what was used while update races with takers', async (name, create) => {
  await untilRaced(async () => {
    const limiter = create({ limit: 60, window: '1s', maxKeys: 100, clock: manualClock() });
    const settings = [20, 40].map((limit) => (name === 'leakyBucket' ? { limit, capacity: limit } : { limit }));
    limiter.update(settings[1]);
    const { results, overlaps } = await race(
      inWorker,
      ({ attach, meet }, { handle, engine, index, arrivals, parties, calls, settings }) => {
        const limiter = attach(handle, { engine });
        const admitted = new Int32Array(100);
        meet(arrivals, parties);
        for (let turn = 0; turn < 3000; turn++) {
          const key = Math.floor(turn / 30);
          if (Atomics.add(calls, 0, 1) > 0) Atomics.add(calls, 1, 1);
          if (index < 2 && turn % 7 === 0) limiter.update(settings[turn % 2]);
          admitted[key] += Number(limiter.tryAcquire(key));
          Atomics.sub(calls, 0, 1);
        }
        return admitted;
      },
      { handle: limiter.share(), settings },
    );
    limiter.update(name === 'leakyBucket' ? { capacity: 60 } : { limit: 60 });
    for (let key = 0; key < 100; key++) {
      const admitted = sum(results.map((each) => each[key]));
      expect(admitted).toBeGreaterThanOrEqual(20);
      expect(admitted).toBeLessThanOrEqual(40);
      expect(limiter.peek(key).remaining).toBe(60 - admitted);
    }
    return overlaps;
  });
});

describe('claims in opposite orders', () => {
  test('reserveAll charges both limiters or neither', async () => {
    await untilRaced(async () => {
      const clock = manualClock();
      const limiters = [3000, 5000].map((limit) => tokenBucket({ limit, window: '1s', maxKeys: 1, clock }));
      const { results, overlaps } = await race(
        inWorker,
        ({ attach, meet, reserveAll }, { handles, engine, index, arrivals, parties, calls }) => {
          const claims = handles.map((handle) => ({ limiter: attach(handle, { engine }) }));
          if (index >= 2) claims.reverse();
          let granted = 0;
          meet(arrivals, parties);
          for (let turn = 0; turn < 1500; turn++) {
            if (Atomics.add(calls, 0, 1) > 0) Atomics.add(calls, 1, 1);
            granted += Number(reserveAll(claims).allowed);
            Atomics.sub(calls, 0, 1);
          }
          return granted;
        },
        { handles: limiters.map((limiter) => limiter.share()) },
      );
      expect(sum(results)).toBe(3000);
      expect(limiters.map((limiter) => limiter.peek().remaining)).toEqual([0, 2000]);
      return overlaps;
    });
  });

  test('acquireAll neither deadlocks nor lets two in', async () => {
    await untilRaced(async () => {
      const locks = [0, 1].map(() => concurrency({ limit: 1, maxKeys: 1 }));
      const { results, overlaps } = await race(
        inWorker,
        async ({ attach, meet, acquireAll }, { handles, engine, index, arrivals, parties, calls, inside }) => {
          const claims = handles.map((handle) => ({ limiter: attach(handle, { engine }) }));
          if (index >= 2) claims.reverse();
          let mostInside = 0;
          meet(arrivals, parties);
          for (let turn = 0; turn < 200; turn++) {
            if (Atomics.add(calls, 0, 1) > 0) Atomics.add(calls, 1, 1);
            const grant = await acquireAll(claims);
            mostInside = Math.max(mostInside, Atomics.add(inside, 0, 1) + 1);
            await new Promise(setImmediate);
            Atomics.sub(inside, 0, 1);
            grant.release();
            Atomics.sub(calls, 0, 1);
          }
          return mostInside;
        },
        { handles: locks.map((lock) => lock.share()), inside: sharedInts(1) },
      );
      expect(results).toEqual([1, 1, 1, 1]);
      expect(locks.map((lock) => lock.inFlight())).toEqual([0, 0]);
      return overlaps;
    });
  });
});
