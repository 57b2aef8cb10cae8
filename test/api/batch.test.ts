import { describe, expect, it } from 'vitest';
import { attach, type Key } from 'weirgate';
import { ENGINES, KINDS_ON_ENGINES, limiterError, rateLimiter } from './limiters.js';

/** Text of every length around the stage's limits, between integers in both spellings. Each key comes three times. */
const MIXED_KEYS: Key[] = Array.from({ length: 1800 }, (_, index) => {
  const id = (index * 7) % 600;
  return [id, `${id - 1}`, -id * 2 ** 33, '\u0141x'.repeat(id), `${id}`.padEnd(id % 40, '.'), `${id}`.repeat(id * 3)][
    id % 6
  ];
});

describe.each(KINDS_ON_ENGINES)('tryAcquireMany on a %s, %s', (kind, engine) => {
  it.each([
    ['mixed and long keys', MIXED_KEYS],
    [
      'a Uint32Array',
      Uint32Array.from({ length: 1000 }, (_, index) => 2 ** 32 - 1 - (index % 300) * 2 ** 23).subarray(3),
    ],
    ['one key again and again', Array<Key>(100).fill('k')],
  ])('answers %s as single calls do', (_what, keys) => {
    const options = { limit: 2, window: 1000, maxKeys: 1000, blockFor: 1500, engine };
    const { limiter: batched, clock } = rateLimiter(kind, options);
    const { limiter: single } = rateLimiter(kind, options, clock);
    for (const timeMs of [0, 1000, 1500]) {
      clock.set(timeMs);
      const expected = Uint8Array.from([...keys], (key) => Number(single.tryAcquire(key)));
      expect(batched.tryAcquireMany(keys)).toEqual(expected);
      expect([...keys].map((key) => batched.peek(key))).toEqual([...keys].map((key) => single.peek(key)));
    }
    expect(batched.stats()).toEqual(single.stats());
  });
});

describe.each(ENGINES)('tryAcquireMany, %s', (engine) => {
  const create = (options = {}) => rateLimiter('tokenBucket', { limit: 1, window: 1000, engine, ...options }).limiter;

  it('writes into `out`, and only as far as there are keys', () => {
    const out = new Uint8Array([7, 7, 7]);
    expect(create().tryAcquireMany(['a', 'a'], out)).toBe(out);
    expect([...out]).toEqual([1, 0, 7]);
    expect(create().tryAcquireMany([])).toHaveLength(0);
  });

  it('denies the keys that a full table has no room for', () => {
    const limiter = create({ maxKeys: 1 });
    const verdicts = limiter.tryAcquireMany(Uint32Array.from({ length: 200 }, (_, index) => index));
    const { keys } = limiter.stats();
    expect(keys).toBeLessThan(200);
    expect([...verdicts]).toEqual([...Array(keys).fill(1), ...Array(200 - keys).fill(0)]);
  });

  it.each([
    [[...Array(500).keys(), null], undefined, 'key'],
    [['a', 0.5], undefined, '0.5'],
    ['abc', undefined, 'keys'],
    [new Set(['a']), undefined, 'keys'],
    [new Int32Array(2), undefined, 'keys'],
    [['a', 'b'], new Uint8Array(1), 'out'],
    [['a'], [0], 'out'],
  ])('charges nothing for bad input %#', (keys, out, named) => {
    const limiter = create();
    const call = () => limiter.tryAcquireMany(keys as never, out as never);
    expect(call).toThrow(limiterError('ERR_INVALID_ARGUMENT', named));
    expect(limiter.stats()).toMatchObject({ allowed: 0, denied: 0, keys: 0 });
  });
});

describe('one limiter attached with both engines', () => {
  const lengths = [...Array(1100).keys(), 2047, 2048, 2049, 4095, 4096, 4097, 100_000];
  const texts = lengths.flatMap((length) => ['z'.repeat(length), `${'\uffff'.repeat(length)}\u8001`]);
  const keys = [...texts, 0, -1, 2 ** 31, 2 ** 32, Number.MAX_SAFE_INTEGER, Number.MIN_SAFE_INTEGER];

  it.each([
    ['wasm', 'js'],
    ['js', 'wasm'],
  ] as const)('finds keys of every length that %s charged, on %s', (...engines) => {
    const { limiter } = rateLimiter('fixedWindow', { limit: 2, window: 1000, maxKeys: 5000 });
    const [first, second] = engines.map((engine) => attach(limiter.share(), { engine }));
    expect([first.engine, second.engine]).toEqual(engines);
    expect([...keys, undefined].filter((key) => !first.tryAcquire(key))).toEqual([]);
    expect([...keys, undefined].filter((key) => second.peek(key).remaining !== 1)).toEqual([]);
    expect(second.tryAcquireMany(keys)).not.toContain(0);
    expect(first.tryAcquireMany(keys)).not.toContain(1);
    expect(limiter.stats().keys).toBe(keys.length + 1);
  });
});
