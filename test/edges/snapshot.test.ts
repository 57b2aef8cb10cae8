import { readFileSync } from 'node:fs';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { manualClock } from 'weirgate';
import * as codes from '../../assembly/codes.js';
import { TICKS_PER_MS } from '../../assembly/layout.js';
import { limiterError } from '../api/limiters.js';
import { internals } from './internals.js';

const { BLOCK, CHARGE, DESCRIBED, DRY, TAKE } = codes;
const START_MS = Date.UTC(2030, 0);
const RULES = [
  ['tokenBucket', { limit: 7, window: 1000, burst: 40 }],
  ['tokenBucket', { limit: 999_999_999_989, window: '366d' }],
  ['leakyBucket', { limit: 7, window: 1000, capacity: 40 }],
  ['fixedWindow', { limit: 40, window: 1000 }],
  ['fixedWindow', { limit: 40, window: 1000, align: 'clock' }],
  ['fixedWindow', { limit: 40, calendar: 'day', timeZone: 'Asia/Kathmandu' }],
  ['slidingWindow', { limit: 40, window: 1000, segments: 7 }],
  ['slidingLog', { limit: 40, window: 1000 }],
] as const;

function open(kind, options: object, clock: unknown, engine: 'wasm' | 'js' = 'wasm') {
  const { spec, limits } = internals.parseLimiterOptions(kind, { maxKeys: 100, ...options }, undefined);
  const time = internals.parseClock(clock);
  return new internals.Engine(spec, internals.createMemory(spec, limits, time.nowMs()).memory, time, engine);
}

function restored(bytes: Uint8Array, ...options: Parameters<typeof open>) {
  const engine = open(...options);
  engine.restore(bytes);
  return engine;
}

function peek(engine, key: unknown, cost = 1, view?: object) {
  return engine.lastDecision(engine.runOn(TAKE | DESCRIBED | DRY, key, cost, view));
}

const viewOf = (limit: number) => ({ limit, capacity: undefined, resetAtMs: undefined });
const steps = fc.array(
  fc.record({
    verb: fc.constantFrom(TAKE, TAKE, TAKE, CHARGE, BLOCK),
    key: fc.constantFrom('a', 'a', 7, 'a key of some length', undefined),
    amount: fc.oneof(fc.nat(3), fc.nat(50)),
    view: fc.option(fc.integer({ min: 1, max: 40 }).map(viewOf), { nil: undefined, freq: 2 }),
    thenMs: fc.oneof(fc.nat(3), fc.nat(200)),
  }),
  { maxLength: 60, size: 'max' },
);

test.each(RULES)('a restored %s of %o answers as the original goes on to', (kind, options) => {
  const property = fc.property(steps, fc.nat(900), fc.boolean(), (calls, betweenMs, wasmFirst) => {
    const clock = manualClock(START_MS);
    const original = open(kind, options, clock, wasmFirst ? 'wasm' : 'js');
    for (const { verb, key, amount, view, thenMs } of calls) {
      const scale = verb === BLOCK ? 10 * TICKS_PER_MS : options.limit > 1e9 ? 1e10 + 1 : 1;
      original.runOn(verb, key, amount * scale, view);
      clock.advance(thenMs);
    }
    const bytes = original.snapshot();
    clock.advance(betweenMs);
    const copy = restored(bytes, kind, { ...options, maxKeys: 5 }, clock, wasmFirst ? 'js' : 'wasm');
    for (const laterMs of [0, 130, 400, 2000]) {
      clock.advance(laterMs);
      const [expected, actual] = [original, copy].map((engine) => ({
        keys: engine.stats().keys,
        answers: calls.slice(-8).map(({ key, amount, view }) => peek(engine, key, amount, view)),
      }));
      expect(actual).toEqual(expected);
    }
  });
  fc.assert(property, { seed: 14, numRuns: 40 });
});

describe('a snapshot', () => {
  const options = { limit: 10, window: 1000 };
  function used(kind: string, keys: number, clock: unknown, more = {}): Uint8Array {
    const engine = open(kind, { ...options, maxKeys: keys, ...more }, clock);
    for (let key = 0; key < keys; key++) engine.tryAcquire(key, 8);
    return engine.snapshot();
  }

  test('drains at the old limit until it is restored under a new one', () => {
    const clock = manualClock(START_MS);
    const bytes = used('tokenBucket', 1, clock);
    clock.advance(300);
    const copy = restored(bytes, 'tokenBucket', { ...options, limit: 100 }, clock);
    expect(peek(copy, 0)).toMatchObject({ remaining: 95, resetAfterMs: 50 });
  });

  test.each(['tokenBucket', 'fixedWindow', 'slidingWindow', 'slidingLog'])(
    'of a %s takes a clock that has gone back as no time at all',
    (kind) => {
      const copy = restored(used(kind, 1, manualClock(START_MS)), kind, options, manualClock(5000));
      expect(peek(copy, 0)).toMatchObject({ remaining: 2, resetAfterMs: kind === 'tokenBucket' ? 800 : 1000 });
    },
  );

  test('carries counts between limiters on the real clock, and from both tables of a large one', () => {
    const hour = { window: '1h' };
    const bytes = used('fixedWindow', 140_000, 'precise', hour);
    const copy = restored(bytes, 'fixedWindow', { ...options, ...hour, maxKeys: undefined }, 'precise');
    expect([copy.stats().keys, peek(copy, 139_999).remaining]).toEqual([140_000, 2]);
  });

  test('is refused for another rule, for damage, for a later format and for want of room', () => {
    const clock = manualClock();
    const bytes = used('fixedWindow', 50, clock);
    const refuses = (why: string, given: Uint8Array, kind = 'fixedWindow', more = {}) =>
      expect(() => restored(given, kind, { ...options, ...more }, clock)).toThrow(
        limiterError('ERR_INVALID_SNAPSHOT', why),
      );
    refuses('tokenBucket', bytes, 'tokenBucket');
    refuses('2000', bytes, 'fixedWindow', { window: 2000 });
    refuses('alignsToClock: true', bytes, 'fixedWindow', { align: 'clock' });
    refuses('maxKeys (10)', bytes, 'fixedWindow', { maxKeys: 10 });
    refuses('not from snapshot()', new Uint8Array(3));
    refuses('cut short', bytes.subarray(0, 20));
    refuses('cut short', bytes.subarray(0, -1));
    refuses('damaged', bytes.with(-40, bytes[bytes.length - 40] ^ 1));
    refuses('format 2', bytes.with(8, 2));
  });

  // The sample also holds every way of staging and hashing a key to what format 1 had.
  test.each(['wasm', 'js'] as const)('of format 1 opens on the %s engine', (engine) => {
    const keys = [undefined, '', 42, 'short', '203.0.113.77', 'día de año', 'ключ-пользователя'];
    keys.push(...[41, 300, 2001].flatMap((length) => ['k', 'é', 'ж'].map((letter) => letter.repeat(length))));
    const clock = manualClock(START_MS + 500);
    const copy = restored(
      readFileSync('test/edges/snapshot-1.bin'),
      'slidingLog',
      { limit: 20, window: 1000 },
      clock,
      engine,
    );
    expect(keys.map((key) => peek(copy, key).remaining)).toEqual(keys.map((_, index) => 19 - index));
    expect(peek(copy, 'blocked').retryAfterMs).toBe(4500);
  });
});
