import { inspect } from 'node:util';
import { describe, expect, it } from 'vitest';
import { concurrency, fixedWindow, LimiterError, slidingLog, slidingWindow, tokenBucket } from 'weirgate';
import { DAY_MS, KINDS, type Kind } from '../conformance/backend.js';
import { limiterError, rateLimiter } from './limiters.js';

const NOT_COUNTS = [-1, 1.5, NaN, Infinity, null, true, 5n, '', ' ', '1.5', '1e3', '0x10', '-1', '10k', [5], 1e12 + 1];
const NOT_DURATIONS = [-1, NaN, Infinity, null, true, 5n, '', '20', '1.5', '-1s', 'soon', '1h 30m', '1e3', ['1s']];

const COMMON: Record<string, unknown[]> = {
  limit: [...NOT_COUNTS, undefined],
  name: ['', 5, null],
  maxKeys: [...NOT_COUNTS, 0, 10_000_001],
  maxWaiting: NOT_COUNTS,
  whenFull: ['Evict', null, true],
  engine: ['native', null],
  clock: ['fast', null, {}, { now: () => 0 }, Date.now],
};
const RATE = { window: [...NOT_DURATIONS, undefined, 0, 0.4, 366 * DAY_MS + 1], blockFor: [...NOT_DURATIONS, 1e15] };
const BAD_VALUES: Record<Kind | 'concurrency', Record<string, unknown[]>> = {
  tokenBucket: { ...COMMON, ...RATE, burst: NOT_COUNTS },
  leakyBucket: { ...COMMON, ...RATE, capacity: [...NOT_COUNTS, undefined] },
  fixedWindow: { ...COMMON, ...RATE, align: ['utc', true, null] },
  slidingWindow: { ...COMMON, ...RATE, segments: [...NOT_COUNTS, 0, 1001] },
  slidingLog: { ...COMMON, ...RATE, limit: [...COMMON.limit, 100_001] },
  concurrency: { ...COMMON, limit: [...COMMON.limit, 2e9 + 1] },
};
const ALL_NAMES = [...new Set(Object.values(BAD_VALUES).flatMap(Object.keys)), 'windowMs', 'max'];

function create(kind: Kind | 'concurrency', options: object) {
  if (kind === 'concurrency') return concurrency({ limit: 5, maxKeys: 10, ...options });
  return rateLimiter(kind, { limit: 5, window: 1000, ...options }).limiter;
}

function shown(value: unknown): string {
  return inspect(value, { depth: 0 });
}

describe.each([...KINDS, 'concurrency'] as const)('the options of %s', (kind) => {
  const names = Object.keys(BAD_VALUES[kind]);

  it.each(names)('refuse a bad %s, and name it, the value and what is accepted', (name) => {
    for (const value of BAD_VALUES[kind][name]) {
      const error = limiterError('ERR_INVALID_OPTION', `${name}: ${shown(value)}`, 'Expected');
      expect(() => create(kind, { [name]: value }), shown(value)).toThrow(error);
    }
  });

  it('refuse an unknown name, also one that another kind takes', () => {
    for (const name of ALL_NAMES.filter((name) => !names.includes(name))) {
      expect(() => create(kind, { [name]: 1 })).toThrow(limiterError('ERR_INVALID_OPTION', `'${name}'`, 'maxKeys'));
    }
  });

  it('take undefined as left out', () => {
    const optional = names.filter((name) => !BAD_VALUES[kind][name].includes(undefined));
    const limiter = create(kind, Object.fromEntries(optional.map((name) => [name, undefined])));
    expect([limiter.name, limiter.engine]).toEqual(['default', 'wasm']);
    const { maxKeys, bytes } = limiter.stats();
    expect(bytes).toBeLessThanOrEqual(512 * 2 ** 20);
    const least = { concurrency: 100_000, slidingWindow: 2_000_000, slidingLog: 2_000_000 }[kind as string];
    expect(maxKeys).toBeGreaterThanOrEqual(least ?? 10_000_000);
    expect([Boolean(limiter.tryAcquire('k', 5)), Boolean(limiter.tryAcquire('k', 5))]).toEqual([true, false]);
  });

  it('are not changed by a bad update, even in part', () => {
    const limiter = create(kind, {});
    const updatable = names.filter((name) => ['limit', 'burst', 'capacity'].includes(name));
    const badValues = updatable.flatMap((name) => NOT_COUNTS.map((value) => ({ limit: 0, [name]: value })));
    const badNames = ALL_NAMES.filter((name) => !updatable.includes(name)).map((name) => ({ limit: 0, [name]: 1 }));
    for (const settings of [...badValues, ...badNames, undefined, null, 0]) {
      expect(() => limiter.update(settings as never), shown(settings)).toThrow(limiterError('ERR_INVALID_OPTION'));
    }
    expect(limiter.tryAcquire('k', 5)).toBeTruthy();
  });
});

it.each([undefined, null, 5, '5', [[]]])('refuses %j in place of the options', (options) => {
  expect(() => tokenBucket(options as never)).toThrow(LimiterError);
  expect(() => concurrency(options as never)).toThrow(limiterError('ERR_INVALID_OPTION', 'options of concurrency'));
});

it.each([
  [1, 1],
  [1499.5, 1500],
  ['250ms', 250],
  [' 15 min\n', 900_000],
  ['1.5 Hours', 5_400_000],
  ['.5s', 500],
  ['1.1s', 1100],
  ['30d', 30 * DAY_MS],
  ['1y', 365.25 * DAY_MS],
  [366 * DAY_MS, 366 * DAY_MS],
])('reads the duration %j as %i ms', (window, windowMs) => {
  expect(rateLimiter('fixedWindow', { limit: 1, window }).limiter.consume().resetAfterMs).toBe(windowMs);
});

it.each([
  ['100', 100],
  [' 100\n', 100],
  ['007', 7],
  [-0, 0],
  [1e12, 1e12],
])('reads the count %j as %i', (limit, capacity) => {
  expect(rateLimiter('tokenBucket', { limit, window: 1 }).limiter.peek().capacity).toBe(capacity);
});

it('keeps a large log within 1 GiB by default, and refuses a table past 2 GiB', () => {
  const { maxKeys, bytes } = slidingLog({ limit: 10_000, window: '1s' }).stats();
  expect(maxKeys).toBeGreaterThan(2_000_000);
  expect(bytes).toBeLessThanOrEqual(2 ** 30);
  const tooLarge = { limit: 10, window: '1s', segments: 1000, maxKeys: 1_000_000 };
  expect(() => slidingWindow(tooLarge)).toThrow(limiterError('ERR_INVALID_OPTION', 'maxKeys', '2 GiB'));
});

it.each(['precise', 'coarse'] as const)('aligns a window to Unix time on the %s clock', (clock) => {
  const windowMs = 366 * DAY_MS;
  const { resetAfterMs } = fixedWindow({ limit: 1, window: windowMs, align: 'clock', clock }).consume();
  expect(Math.abs(resetAfterMs - (windowMs - (Date.now() % windowMs)))).toBeLessThan(30_000);
});
