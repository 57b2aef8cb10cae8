import { randomUUID } from 'node:crypto';
import { describe, expect, test } from 'vitest';
import { concurrency, manualClock, tokenBucket } from 'weirgate';
import { ALGORITHMS, ENGINES } from '../threads/harness.js';

const BATCH = 100_000;

/** Offers the keys from 0 up, once each, and returns how many pass. */
function flood(limiter, keyCount: number, from = 0): number {
  const keys = new Uint32Array(Math.min(BATCH, keyCount));
  const verdicts = new Uint8Array(keys.length);
  let admitted = 0;
  for (let first = from; first < from + keyCount; first += keys.length) {
    for (let index = 0; index < keys.length; index++) keys[index] = first + index;
    limiter.tryAcquireMany(keys, verdicts);
    for (let index = 0; index < keys.length; index++) admitted += verdicts[index];
  }
  return admitted;
}

/** Uses up 50 keys and blocks 50 more. Returns a way to list those that have been let off since. */
function restrain(limiter, limit: number): () => string[] {
  const keys = Array.from({ length: 100 }, (_, index) => `restrained-${index}`);
  for (const key of keys.slice(0, 50)) limiter.tryAcquire(key, limit);
  for (const key of keys.slice(50)) limiter.block(key, '1d');
  // A key that was forgotten is denied too if the table is full, but then for one window.
  const answers = () => keys.map((key) => limiter.peek(key, 0)).map((each) => `${each.allowed} ${each.remaining}`);
  const waits = () => keys.map((key) => limiter.peek(key).retryAfterMs);
  const before = [answers(), waits()];
  return () => {
    const after = [answers(), waits()];
    return keys.filter((_, index) => after.some((each, part) => each[index] !== before[part][index]));
  };
}

describe('10 million keys through a table of 100,000', { timeout: 180_000 }, () => {
  const KEYS = 10_000_000;

  function floodWhole(whenFull: 'evict' | 'deny') {
    const limiter = tokenBucket({ limit: 5, window: '1h', maxKeys: 100_000, whenFull, clock: manualClock() });
    const forgiven = restrain(limiter, 5);
    const { bytes } = limiter.stats();
    let admitted = flood(limiter, KEYS / 10);
    const residentBytes = process.memoryUsage.rss();
    admitted += flood(limiter, KEYS - KEYS / 10, KEYS / 10);
    // Two bytes for each key would show.
    expect(process.memoryUsage.rss() - residentBytes).toBeLessThan(16 * 2 ** 20);
    expect(forgiven()).toEqual([]);
    const stats = limiter.stats();
    expect(stats).toMatchObject({ bytes, allowed: admitted + 50, denied: KEYS - admitted });
    expect(stats.keys).toBeGreaterThanOrEqual(100_000);
    return { limiter, admitted, stats };
  }

  test("'evict' serves every newcomer", () => {
    const { admitted, stats } = floodWhole('evict');
    expect(admitted).toBe(KEYS);
    expect(stats.evicted).toBe(KEYS + 100 - stats.keys);
  });

  test("'deny' refuses newcomers once it is full, and forgets nobody", () => {
    const { limiter, admitted, stats } = floodWhole('deny');
    expect(stats).toMatchObject({ keys: admitted + 100, evicted: 0 });
    expect(admitted).toBeLessThan(200_000);
    expect([limiter.peek(0).remaining, limiter.peek(99_000).remaining]).toEqual([4, 4]);
  });
});

describe.each(ENGINES)('a smaller flood on the %s engine', (engine) => {
  test.each(ALGORITHMS)('lets no limited or blocked key of a %s off', (_name, create) => {
    const limiter = create({ limit: 5, window: '1h', maxKeys: 1000, whenFull: 'evict', engine, clock: manualClock() });
    const forgiven = restrain(limiter, 5);
    expect(flood(limiter, 20_000)).toBe(20_000);
    expect(limiter.stats().evicted).toBeGreaterThan(18_000);
    expect(forgiven()).toEqual([]);
  });

  test('takes no permit away', () => {
    const limiter = concurrency({ limit: 2, maxKeys: 100, engine });
    const holders = Array.from({ length: 5000 }, (_, key) => key).filter((key) => limiter.tryAcquire(key));
    expect(holders.length).toBeGreaterThanOrEqual(100);
    expect(holders.filter((key) => limiter.inFlight(key) !== 1)).toEqual([]);
    expect(limiter.stats()).toMatchObject({ keys: holders.length, denied: 5000 - holders.length, evicted: 0 });
  });
});

test('a table for a million keys keeps a million', () => {
  const limiter = tokenBucket({ limit: 2, window: '1h', maxKeys: 1e6, clock: manualClock() });
  expect([flood(limiter, 1e6), flood(limiter, 1e6), flood(limiter, 1e6)]).toEqual([1e6, 1e6, 0]);
  expect(limiter.stats()).toMatchObject({ keys: 1e6, evicted: 0 });
});

describe('patterned keys spread as well as random ones', () => {
  /** Keys that bunch up run out of room early, and keys whose hashes collide are denied at once. */
  function keysBeforeFirstRefusal(keyAt: (index: number) => string | number): number {
    const limiter = tokenBucket({ limit: 1, window: '1h', maxKeys: 20_000, whenFull: 'deny', clock: manualClock() });
    let count = 0;
    while (limiter.tryAcquire(keyAt(count))) count++;
    return count;
  }
  const median = (keyAt) => [0, 1, 2, 3, 4].map(() => keysBeforeFirstRefusal(keyAt)).sort((a, b) => a - b)[2];
  const random = median(() => randomUUID());

  test.each([
    ['consecutive integers', (index) => index],
    ['multiples of 2^32', (index) => index * 2 ** 32],
    ['consecutive addresses', (index) => `10.0.${index >> 8}.${index & 255}`],
    ['a prefix of 200 characters', (index) => `${'tenant/'.repeat(29)}${index}`],
    ['a suffix of 200 characters', (index) => `${index}${'/tenant'.repeat(29)}`],
    ['one character that counts up', (index) => `user-${String.fromCharCode(index)}`],
  ])('%s', (_pattern, keyAt) => {
    expect(median(keyAt)).toBeGreaterThan(random * 0.9);
  });
});
