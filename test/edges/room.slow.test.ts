import { describe, expect, test } from 'vitest';
import { fixedWindow, manualClock, slidingLog, slidingWindow, tokenBucket } from 'weirgate';
import { CHARGE, DESCRIBED, DRY, TAKE } from '../../assembly/codes.js';
import { ENGINES } from '../api/limiters.js';
import { internals } from './internals.js';

function admitted(limiter, keys: Uint32Array): number {
  return limiter.tryAcquireMany(keys).reduce((sum, verdict) => sum + verdict, 0);
}

const keysUpTo = (count: number) => Uint32Array.from({ length: count }, (_, key) => key);

test.each([tokenBucket, fixedWindow])(
  'a default $name keeps ten million keys, in memory that comes in steps',
  (create) => {
    const limiter = create({ limit: 1, window: '30d', clock: manualClock() });
    const keys = new Uint32Array(100_000).fill(1);
    const admittedOf = (from: number, to: number) => {
      let count = 0;
      for (let first = from; first < to; first += keys.length) {
        for (let index = 0; index < keys.length; index++) keys[index] = first + index;
        count += admitted(limiter, keys);
      }
      return count;
    };
    const emptyBytes = process.memoryUsage.rss();
    for (const [from, to, mostBytesEach] of [
      [0, 1e6, 36],
      [1e6, 3e6, 32],
      [3e6, 1e7, 32],
    ]) {
      expect(admittedOf(from, to)).toBe(to - from);
      expect((process.memoryUsage.rss() - emptyBytes) / to).toBeLessThan(mostBytesEach);
    }
    expect([0, 1.4e6, 9.8e6].map((from) => admittedOf(from, from + 2e5))).toEqual([0, 0, 0]);
    expect(limiter.stats()).toMatchObject({ keys: 1e7, maxKeys: 1e7, evicted: 0, full: 0 });
  },
);

test('a default limiter shows that it has less room for keys that need a record', () => {
  const limiter = tokenBucket({ limit: 1, window: '30d', clock: manualClock() });
  admitted(limiter.with({ limit: 5 }), keysUpTo(50_000));
  for (const estimate of [false, true]) expect(limiter.stats({ estimate }).maxKeys / 1e6).toBeCloseTo(2.7, 0);
});

test('a slidingLog takes memory by calls and not by cost, and shows the room that is left', () => {
  const clock = manualClock();
  const limiter = slidingLog({ limit: 10_000, window: '1h', clock });
  const charge = (keyCount: number, cost: number) => {
    clock.advance(1);
    for (let key = 0; key < keyCount; key++) if (!limiter.tryAcquire(key, cost)) return key;
    return keyCount;
  };
  expect([charge(50_000, 3000), charge(50_000, 1), limiter.peek(0).remaining]).toEqual([50_000, 50_000, 6999]);
  expect(limiter.stats().maxKeys).toBeGreaterThan(2_000_000);

  limiter.clear();
  for (let call = 0; call < 9000; call++) charge(10, 1);
  expect(limiter.stats().maxKeys / 1000).toBeCloseTo(2.7, 0);
});

test('a slidingLog whose keys turn from light calls to heavy ones still takes memory by calls', () => {
  const clock = manualClock();
  const limiter = slidingLog({ limit: 10_000, window: '1h', clock });
  const costs = [...Array(12).fill(1), 3000, 3000, 1];
  for (const cost of costs) {
    clock.advance(1);
    let passed = 0;
    for (let key = 0; key < 20_000; key++) if (limiter.tryAcquire(key, cost)) passed++;
    expect(passed).toBe(20_000);
  }
  expect(limiter.peek(0).remaining).toBe(3987);
});

test.each([slidingWindow, slidingLog])('a default $name keeps a million keys at their limit', (create) => {
  const limiter = create({ limit: 1, window: '15 min', clock: manualClock() });
  const keys = keysUpTo(1_000_000);
  expect([admitted(limiter, keys), admitted(limiter, keys)]).toEqual([1_000_000, 0]);
  expect(limiter.stats()).toMatchObject({ keys: 1_000_000, evicted: 0, full: 0 });
  // The sample has over a thousand keys, so its error is about 2%.
  expect(Math.abs(limiter.stats({ estimate: true }).keys - 1_000_000)).toBeLessThan(150_000);
  limiter.clear();
  expect([limiter.stats().keys, admitted(limiter, keys.subarray(0, 1000))]).toEqual([0, 1000]);
});

test.each([10_000, 100_000])(
  'a default slidingLog of %i remembers light keys, and has room for heavy ones beside them',
  (limit) => {
    const clock = manualClock();
    const limiter = slidingLog({ limit, window: '1h', clock });
    const keys = keysUpTo(150_000);
    for (let round = 0; round < 9; round++) {
      expect(admitted(limiter, keys)).toBe(keys.length);
      clock.advance(1);
    }
    for (const cost of [limit - 1, 1]) {
      expect(limiter.tryAcquire('heavy', cost)).toBe(true);
      clock.advance(1);
    }
    expect([limiter.peek(0).remaining, limiter.peek('heavy').remaining]).toEqual([limit - 9, 0]);
  },
);

describe.each(ENGINES)('on the %s engine', (engine) => {
  test('a table that was overfull takes new keys soon after a view has drained the old', () => {
    const clock = manualClock();
    const limiter = tokenBucket({ limit: 1, window: '10h', maxKeys: 1000, whenFull: 'deny', clock, engine });
    const keys = keysUpTo(3000);
    const verdicts = limiter.tryAcquireMany(keys);
    expect(verdicts.filter(Boolean).length).toBeLessThan(2000);
    // The hash seed is random, so any other key might find one of the few cells that stay free.
    const refusedKey = verdicts.lastIndexOf(0);
    expect(limiter.consume(refusedKey)).toMatchObject({ full: true, retryAfterMs: 36_000_000 });
    admitted(limiter.with({ limit: 1e9, burst: 1 }), keys);
    clock.advance(100);
    expect(
      admitted(
        limiter,
        keysUpTo(1000).map((key) => key + 5000),
      ),
    ).toBe(1000);
  });

  test('counts stay exact where they outgrow a cell, and after a limit that does not suit it', () => {
    const clock = manualClock();
    const window = fixedWindow({ limit: 20_000, window: '1h', clock, engine });
    expect(admitted(window, new Uint32Array(20_001))).toBe(20_000);
    const bucket = tokenBucket({ limit: 1e6, window: 1000, burst: 10, clock, engine });
    bucket.tryAcquire('k', 10);
    bucket.update({ limit: 7 });
    clock.advance(143);
    expect([bucket.tryAcquire('k'), bucket.consume('k').retryAfterMs]).toEqual([true, 143]);
    clock.advance(100 * 365 * 86_400_000);
    expect([admitted(window, new Uint32Array(20_001)), admitted(bucket, new Uint32Array(11))]).toEqual([20_000, 10]);
  });

  const RULES = [
    ['fixedWindow', { limit: 20, window: '1h' }],
    ['slidingWindow', { limit: 20, window: '1h' }],
    ['slidingLog', { limit: 200, window: '1h' }],
    ['concurrency', { limit: 20 }],
  ] as const;

  test.each(RULES)(
    'a %s writes only to memory that it was granted, and is full when it gets no more',
    (kind, options) => {
      const { spec, limits } = internals.parseLimiterOptions(kind, options, undefined);
      const pages = internals.memoryBytes(spec) / 65536;
      const memory = new WebAssembly.Memory({ initial: pages, maximum: pages, shared: true });
      const granted: [number, number][] = [];
      let grants = true;
      const reserve = (from: number, to: number) => grants && granted.push([from, to]) > 0;
      const clock = manualClock();
      internals.formatMemory(memory, spec, limits, { nowMs: 0, reserve });
      const threads = [0, 1, 2, 3, 4].map(
        (ownerId) => new internals.Engine(spec, memory, internals.parseClock(clock), engine, { ownerId, reserve }),
      );
      expect(granted.reduce((bytes, [from, to]) => bytes + to - from, 0)).toBeLessThan(3.5 * 2 ** 20);

      const passes = (key: number) =>
        threads.every((thread) => {
          clock.advance(0.02);
          return thread.tryAcquire(key, 4);
        });
      let keys = 0;
      while (keys < 3000) expect(passes(keys++)).toBe(true);
      grants = false;
      while (passes(keys)) keys++;
      expect(threads[0].stats()).toMatchObject({ full: 1, evicted: 0 });

      const bytes = Buffer.from(memory.buffer);
      for (const [from, to] of granted) bytes.fill(0, from, to);
      const zeros = Buffer.alloc(65536);
      const pagesWritten = Array.from({ length: pages }, (_, page) => page).filter(
        (page) => !zeros.equals(bytes.subarray(page * 65536, (page + 1) * 65536)),
      );
      expect(pagesWritten).toEqual([]);
    },
  );

  test.each([8, 12])('a slidingLog that gets no more memory counts an excess after %i calls', (calls) => {
    const { spec, limits } = internals.parseLimiterOptions('slidingLog', { limit: 100, window: '1h' }, undefined);
    const pages = internals.memoryBytes(spec) / 65536;
    const memory = new WebAssembly.Memory({ initial: pages, maximum: pages, shared: true });
    let grants = true;
    const reserve = () => grants;
    const clock = manualClock();
    internals.formatMemory(memory, spec, limits, { nowMs: 0, reserve });
    const thread = new internals.Engine(spec, memory, internals.parseClock(clock), engine, { reserve });
    const usedBy = (key: number) => {
      thread.runOn(TAKE | DESCRIBED | DRY, key, 0);
      return thread.lastUsed();
    };
    const keys = [...keysUpTo(5000)];
    for (let call = 0; call < calls; call++) {
      clock.advance(1);
      expect(keys.every((key) => thread.tryAcquire(key, 1))).toBe(true);
    }
    grants = false;
    for (let excess = 0; excess < 50; excess++) {
      clock.advance(1);
      for (const key of keys) thread.runOn(CHARGE, key, 1);
    }
    expect(new Set(keys.map(usedBy))).toEqual(new Set([calls + 50]));

    // The last ten are still due to count. Of the others, only those that spilled with them can.
    clock.advance(3_600_000 - 10);
    expect(Math.min(...keys.map(usedBy))).toBeGreaterThanOrEqual(10);
    clock.advance(10);
    expect(new Set(keys.map(usedBy))).toEqual(new Set([0]));
  });
});
