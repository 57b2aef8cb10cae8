import { afterEach, describe, expect, test, vi } from 'vitest';
import { acquireAll, concurrency, fixedWindow, manualClock, type RateLimiter, shared } from 'weirgate';
import { resetAll } from 'weirgate/testing';
import { KINDS_ON_ENGINES, limiterError, rateLimiter } from '../api/limiters.js';
import { spawn } from '../threads/harness.js';

const HOUR_MS = 3_600_000;

afterEach(() => void vi.useRealTimers());

function answersOverTime(limiter: RateLimiter, advance: (ms: number) => void) {
  const answers = Array.from({ length: 40 }, (_, step) => {
    advance(97);
    return [limiter.consume('key', 1 + (step % 3)), limiter.with({ limit: 3 }).consume('viewed')];
  });
  return [answers, limiter.stats()];
}

describe.each(KINDS_ON_ENGINES)('a %s on the %s engine', (kind, engine) => {
  const options = { limit: 6, window: 1000, engine, blockFor: 150 };

  test.each([0, Date.UTC(2001, 0), Date.UTC(2040, 0)])('answers as a new one does, at the date %i', (now) => {
    const create = () => rateLimiter(kind, { ...options, clock: 'precise' }).limiter;
    const used = create();
    vi.useFakeTimers();
    used.update({ limit: 1 });
    vi.advanceTimersByTime(1000 * HOUR_MS);
    used.update({ limit: 4, ...(kind === 'tokenBucket' && { burst: 2 }) });
    answersOverTime(used, vi.advanceTimersByTime);
    used.block('key', '1y');
    used.close();

    vi.useFakeTimers({ now });
    resetAll();
    const answers = answersOverTime(used, vi.advanceTimersByTime);
    vi.useFakeTimers({ now });
    expect(answers).toEqual(answersOverTime(create(), vi.advanceTimersByTime));
  });

  test('rejects those that wait, takes new ones, and voids an old reservation', async () => {
    const { limiter } = rateLimiter(kind, options);
    const old = limiter.reserve('key', 6);
    limiter.block('other', '1h');
    const waits = Promise.allSettled([limiter.acquire('other'), acquireAll([{ limiter, key: 'other' }])]);
    resetAll();
    expect(await waits).toEqual(Array(2).fill({ status: 'rejected', reason: limiterError('ERR_CLOSED') }));
    await limiter.acquire('key', { cost: 6 });
    old.settle(0);
    expect(limiter.peek('key').remaining).toBe(0);
  });
});

test("a calendar window follows each test's date, backwards too", () => {
  const monthly = fixedWindow({ limit: 1, calendar: 'month' });
  for (const year of [2040, 2024]) {
    vi.useFakeTimers({ now: Date.UTC(year, 0, 31, 23) });
    resetAll();
    expect([monthly.tryAcquire(), monthly.peek().retryAfterMs]).toEqual([true, HOUR_MS]);
  }
});

test('under real timers the time is the real one again', () => {
  const daily = fixedWindow({ limit: 1, window: '1d' });
  vi.useFakeTimers();
  vi.advanceTimersByTime(5 * HOUR_MS);
  daily.peek();
  vi.useRealTimers();
  resetAll();
  const { resetAfterMs } = daily.with({ resetAt: Date.now() + 6 * HOUR_MS }).consume();
  expect(Math.round(resetAfterMs / HOUR_MS)).toBe(6);
});

test('a manual clock stays where it is, and a limiter goes back to it', () => {
  const clock = manualClock(HOUR_MS);
  const limiter = fixedWindow({ limit: 1, window: '1s', clock });
  limiter.tryAcquire();
  clock.set(5);
  resetAll();
  expect([clock.now(), limiter.tryAcquire(), limiter.peek().retryAfterMs]).toEqual([5, true, 1000]);
});

test('permits are free again, and an old one, here or in a worker, releases nothing', async () => {
  const slots = shared('slots', () => concurrency({ limit: 2 }));
  const thread = spawn();
  const old = slots.tryAcquire();
  await thread.run(({ shared, kept }) => {
    kept.permit = shared('slots', () => {}).tryAcquire();
  });
  resetAll();
  const fresh = slots.tryAcquire(undefined, 2);
  old.release();
  await thread.run(({ kept }) => kept.permit.release());
  expect(slots.inFlight()).toBe(2);
  fresh.release();
  expect(slots.inFlight()).toBe(0);
});

test('it works any number of times', () => {
  const limiters = Array.from({ length: 3 }, () => fixedWindow({ limit: 1, window: '1d', maxKeys: 1 }));
  for (let round = 0; round < 100; round++) {
    expect(limiters.map((limiter) => limiter.tryAcquire(round % 40))).toEqual([true, true, true]);
    resetAll();
  }
});

test('tracked keys are forgotten', () => {
  const limiter = fixedWindow({ limit: 1, window: '1d', maxKeys: 1, track: true });
  const deny = (key: string) => [1, 2].map(() => limiter.tryAcquire(key));
  deny('before');
  resetAll();
  deny('after');
  expect(limiter.top()).toMatchObject([{ key: 'after', denied: 1 }]);
});
