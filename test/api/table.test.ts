import { describe, expect, it } from 'vitest';
import { type RateLimiter, reserveAll } from 'weirgate';
import { ENGINES, KINDS_ON_ENGINES, limiterError, rateLimiter } from './limiters.js';

/** Tries `count` keys never seen before, and returns how many passed. */
function flood(limiter: RateLimiter, count: number, prefix = 'flood'): number {
  let passed = 0;
  for (let index = 0; index < count; index++) if (limiter.tryAcquire(`${prefix}:${index}`)) passed++;
  return passed;
}

describe.each(KINDS_ON_ENGINES)('the key table of a %s, %s', (kind, engine) => {
  const create = (options: object) => rateLimiter(kind, { limit: 3, window: 1000, engine, ...options });
  // The table is the same for all kinds, so one of them takes the full load.
  const load = kind === 'tokenBucket' ? 1 : 0.05;

  it('reuses the places of keys at rest, in fixed memory', () => {
    const { limiter, clock } = create({ maxKeys: 10_000 });
    const { bytes } = limiter.stats();
    for (let round = 0; round < 100 * load; round++) {
      clock.advance(2000);
      expect(flood(limiter, 5000, `round ${round}`)).toBe(5000);
    }
    const allowed = 500_000 * load;
    expect(limiter.stats()).toEqual({
      allowed,
      denied: 0,
      keys: 5000,
      maxKeys: 10_000,
      evicted: 0,
      full: 0,
      limit: 3,
      bytes,
    });
  });

  it.each([100, 1000])('of %i keys forgives no limit and lifts no block in a flood', (maxKeys) => {
    const { limiter } = create({ maxKeys, blockFor: '1h', whenFull: 'evict' });
    limiter.consume('limited', 3);
    limiter.block('blocked', '1h');
    limiter.consume('locked out', 2);
    limiter.consume('locked out', 2);
    const count = maxKeys === 100 ? 100_000 * load : 5000;
    expect(flood(limiter, count)).toBe(count);
    const { keys, evicted } = limiter.stats();
    expect(keys + evicted).toBe(count + 3);
    expect(['limited', 'blocked', 'locked out'].filter((key) => limiter.peek(key).allowed)).toEqual([]);
  });

  it.each([1, 2, 3, 4])('of %i keys answers every call, and is whole again after a rest', (maxKeys) => {
    const { limiter, clock } = create({ maxKeys });
    for (let call = 0; call < 600; call++) {
      limiter.tryAcquire(call % 3 === 0 ? call : call % 7, 1 + (call % 3));
      clock.advance(7);
    }
    const { allowed, denied } = limiter.stats();
    expect(allowed + denied).toBe(600);
    clock.advance(1000);
    expect(limiter.stats().keys).toBe(0);
    expect([limiter.tryAcquire('new', 3), limiter.tryAcquire('new')]).toEqual([true, false]);
  });

  it('evicts the least used key, and nothing for a peek', () => {
    const { limiter } = create({ maxKeys: 1, whenFull: 'evict' });
    limiter.consume('busy', 2);
    flood(limiter, 100);
    const { evicted } = limiter.stats();
    expect(limiter.peek('new').allowed).toBe(true);
    expect([limiter.peek('busy').remaining, limiter.stats().evicted]).toEqual([1, evicted]);
  });

  it.each([
    ['by default', {}, kind.endsWith('Bucket') ? 334 : 1000],
    ['when every key is at its limit', { limit: 1, whenFull: 'evict' }, 1000],
  ])('denies a new key %s, with no lockout', (_when, options, retryAfterMs) => {
    const { limiter, clock } = create({ blockFor: '1h', ...options });
    const passed = flood(limiter, 2000);
    expect(passed).toBeGreaterThanOrEqual(100);
    expect(limiter.stats()).toMatchObject({ keys: passed, evicted: 0, denied: 2000 - passed, full: 2000 - passed });
    expect(limiter.consume('new')).toMatchObject({ allowed: false, remaining: 0, retryAfterMs });
    expect(limiter.peek('new').allowed).toBe(false);
    expect(() => limiter.block('new', '1h')).toThrow(limiterError('ERR_TABLE_FULL', 'maxKeys (100)'));
    limiter.block('flood:0', '1h');
    clock.advance(1000);
    expect([limiter.tryAcquire('new'), limiter.tryAcquire('flood:0')]).toEqual([true, false]);
  });

  it.each([
    ['deny', 1000],
    ['evict', kind.endsWith('Bucket') ? 334 : 1000],
  ])("tells a new key the true wait for room under whenFull: '%s'", (whenFull, roomAtMs) => {
    const { limiter, clock } = create({ maxKeys: 1, whenFull });
    for (let key = 0; limiter.tryAcquire(key, 3); key++);
    clock.advance(100);
    expect(limiter.consume('new').retryAfterMs).toBe(roomAtMs - 100);
    clock.set(roomAtMs - 1);
    expect(limiter.tryAcquire('new')).toBe(false);
    clock.advance(1);
    expect(limiter.tryAcquire('new')).toBe(true);
  });

  it('takes a bigint and its digits as one key', () => {
    const { limiter } = create({ limit: 1 });
    for (const key of [42n, -7n, 2n ** 53n - 1n, 2n ** 53n, 2n ** 53n + 1n, -(10n ** 300n)]) {
      expect([limiter.tryAcquire(key), limiter.tryAcquire(String(key))]).toEqual([true, false]);
    }
    expect(limiter.tryAcquire(42)).toBe(false);
  });

  it.each(['rest', 'reset', 'clear'])('voids a refund after a %s', (event) => {
    const { limiter, clock } = create({});
    const reservation = limiter.reserve('k', 3);
    if (event === 'rest') clock.advance(1000);
    else limiter[event]('k');
    limiter.consume('k', 3);
    reservation.settle(0);
    expect(limiter.tryAcquire('k')).toBe(false);
  });

  it('has room again after a reset, a refund or a clear', () => {
    const { limiter } = create({ maxKeys: 1, whenFull: 'deny' });
    const reservation = limiter.reserve('refunded');
    flood(limiter, 100);
    for (const free of [() => limiter.reset('flood:0'), () => reservation.settle(0), () => limiter.clear()]) {
      const key = `new ${free}`;
      expect(limiter.tryAcquire(key)).toBe(false);
      free();
      expect(limiter.tryAcquire(key)).toBe(true);
    }
  });

  it('does not give back an excess that found no room', () => {
    const { limiter, clock } = create({ maxKeys: 1, whenFull: 'deny', limit: 10 });
    const grant = reserveAll([{ limiter, key: 'k', cost: 0 }]);
    flood(limiter, 100);
    grant.reservations[0].settle(5);
    clock.advance(1000);
    limiter.consume('k', 10);
    grant.cancel();
    expect(limiter.peek('k').remaining).toBe(0);
  });

  it('forgets every key, block and count on clear, and keeps its settings', () => {
    const { limiter } = create({ whenFull: 'evict' });
    limiter.update(kind === 'leakyBucket' ? { capacity: 2 } : { limit: 2 });
    flood(limiter, 500);
    limiter.consume('used', 2);
    limiter.consume('used');
    limiter.block('blocked', '1h');
    limiter.clear();
    expect(limiter.stats()).toMatchObject({ allowed: 0, denied: 0, keys: 0, evicted: 0 });
    expect([limiter.peek('used').remaining, limiter.peek('blocked').remaining]).toEqual([2, 2]);
  });
});

describe.each(ENGINES)('%s', (engine) => {
  it('never brings a key back, however often it is cleared', () => {
    const { limiter } = rateLimiter('fixedWindow', { limit: 1, window: '1h', maxKeys: 4, engine });
    limiter.consume('old');
    limiter.block('blocked', '1h');
    let wrongAnswers = 0;
    for (let round = 0; round < 4200; round++) {
      limiter.clear();
      const isForgotten = limiter.peek('old').allowed && limiter.peek('blocked').allowed;
      if (!isForgotten || !limiter.tryAcquire('k') || limiter.tryAcquire('k')) wrongAnswers++;
    }
    expect(wrongAnswers).toBe(0);
  });

  it('counts decisions, and neither peeks nor corrections', () => {
    const { limiter } = rateLimiter('tokenBucket', { limit: 4, window: 1000, engine });
    limiter.tryAcquire('k');
    limiter.consume('k', 9);
    limiter.reserve('k').settle(2);
    limiter.tryAcquireMany(['k', 'k', 'j']);
    limiter.peek('peeked');
    limiter.block('blocked', 500);
    limiter.reset('j');
    expect(limiter.stats()).toMatchObject({ allowed: 4, denied: 2, keys: 2 });
  });
});
