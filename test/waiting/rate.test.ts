import { getEventListeners } from 'node:events';
import { describe, expect, it } from 'vitest';
import { ENGINES, KINDS_ON_ENGINES, limiterError, rateLimiter } from '../api/limiters.js';
import type { Kind } from '../conformance/backend.js';
import { abortable, Timeline } from './timeline.js';

/** A limiter whose key `'k'` has just used all it has. */
function drained(kind: Kind, options: Parameters<typeof rateLimiter>[1]) {
  const time = new Timeline();
  const { limiter } = rateLimiter(kind, options, time.clock);
  limiter.consume('k', Number(options.limit));
  return { time, limiter };
}

// On a leaky bucket `acquire` is a queue, with tests of its own.
describe.each(KINDS_ON_ENGINES.filter(([kind]) => kind !== 'leakyBucket'))('acquire on %s, %s', (kind, engine) => {
  const ONE_A_SECOND = { limit: 1, window: 1000, engine };

  it('resolves at once to a reservation when the cost fits', async () => {
    const { limiter } = rateLimiter(kind, { limit: 10, window: 1000, engine });
    const reservation = await limiter.acquire('k', { cost: 6, timeout: 0 });
    expect(reservation).toMatchObject({ allowed: true, capacity: 10, remaining: 4, retryAfterMs: 0 });
    reservation.settle(1);
    expect(limiter.peek('k').remaining).toBe(9);
  });

  it('serves the waiters of a key in order, and holds up no other key', async () => {
    const { time, limiter } = drained(kind, ONE_A_SECOND);
    for (const label of 'abc') time.watch(label, limiter.acquire('k'));
    time.watch('other', limiter.acquire('other'));
    expect(await time.runTo(3000)).toEqual(['other@0', 'a@1000', 'b@2000', 'c@3000']);
    expect(limiter.stats()).toMatchObject({ allowed: 5, denied: 0 });
  });

  it('settles the reservation of a caller who waited', async () => {
    const { time, limiter } = drained(kind, ONE_A_SECOND);
    const first = limiter.acquire('k');
    time.watch('second', limiter.acquire('k'));
    expect(await time.runTo(1000)).toEqual([]);
    (await first).settle(0);
    expect(await time.events()).toEqual(['second@1000']);
  });

  it('rejects a cost that can never fit at once, also behind other waiters', async () => {
    const { time, limiter } = drained(kind, { limit: 10, window: 1000, engine, name: 'api' });
    const tooHigh = limiterError('ERR_COST_TOO_HIGH', 'api', '11', '10');
    await expect(limiter.acquire('k', { cost: 11 })).rejects.toEqual(tooHigh);
    time.watch('a', limiter.acquire('k', { cost: 10 }));
    await expect(limiter.acquire('k', { cost: 11 })).rejects.toEqual(tooHigh);
    expect(await time.runTo(1000)).toEqual(['a@1000']);
  });

  it('rejects at once when the timeout is too short, and uses nothing', async () => {
    const { time, limiter } = drained(kind, { limit: 1, window: '60s', engine });
    await expect(limiter.acquire('k', { timeout: '25s' })).rejects.toEqual(limiterError('ERR_TIMEOUT', '25000 ms'));
    time.clock.set(60_000);
    expect(limiter.tryAcquire('k')).toBe(true);
  });

  it('counts the waiters ahead when it judges a timeout, to the millisecond', async () => {
    const { time, limiter } = drained(kind, ONE_A_SECOND);
    for (const timeout of [999, 1000, 1999, 2000, 2999, 3000]) time.watch(timeout, limiter.acquire('k', { timeout }));
    expect(await time.events()).toEqual(['999@0 ERR_TIMEOUT', '1999@0 ERR_TIMEOUT', '2999@0 ERR_TIMEOUT']);
    expect(await time.runTo(3000)).toEqual(['1000@1000', '2000@2000', '3000@3000']);
  });

  it('lets the next waiter move up when those ahead abort', async () => {
    const { time, limiter } = drained(kind, ONE_A_SECOND);
    const { signal, abort } = abortable();
    for (let count = 0; count < 10; count++) time.watch('ahead', limiter.acquire('k', { signal }));
    time.watch('w', limiter.acquire('k'));
    await time.runTo(400);
    abort();
    expect(await time.runTo(1000)).toEqual([...Array(10).fill('ahead@400 aborted'), 'w@1000']);
  });

  it('uses nothing for a signal that has aborted already', async () => {
    const { limiter } = rateLimiter(kind, ONE_A_SECOND);
    const reason = new Error('too late');
    await expect(limiter.acquire('k', { signal: AbortSignal.abort(reason) })).rejects.toBe(reason);
    expect(limiter.tryAcquire('k')).toBe(true);
  });

  it('leaves no listener on a signal, and ignores an abort after the grant', async () => {
    const { time, limiter } = drained(kind, ONE_A_SECOND);
    const { signal, abort } = abortable();
    time.watch('a', limiter.acquire('k', { signal }));
    expect(await time.runTo(1000)).toEqual(['a@1000']);
    expect(getEventListeners(signal, 'abort')).toEqual([]);
    abort();
    expect(limiter.tryAcquire('k')).toBe(false);
  });

  it('bounds the waiters of all keys together by maxWaiting', async () => {
    const { time, limiter } = drained(kind, { ...ONE_A_SECOND, maxWaiting: 2 });
    for (const key of ['k', 'j', 'j', 'free']) time.watch(key, limiter.acquire(key));
    await expect(limiter.acquire('k')).rejects.toEqual(limiterError('ERR_QUEUE_FULL', 'maxWaiting (2)'));
    expect((await time.runTo(1000)).sort()).toEqual(['free@0', 'j@0', 'j@1000', 'k@1000']);
    time.watch('later', limiter.acquire('k'));
    expect(await time.runTo(2000)).toEqual(['later@2000']);
  });

  it('waits out a block, and at once rejects those who cannot', async () => {
    const { time, limiter } = drained(kind, ONE_A_SECOND);
    time.watch('patient', limiter.acquire('k'));
    time.watch('hasty', limiter.acquire('k', { timeout: 2400 }));
    await time.runTo(100);
    limiter.block('k', 2400);
    expect(await time.runTo(2500)).toEqual(['hasty@100 ERR_TIMEOUT', 'patient@2500']);
  });

  it('starts no lockout by waiting', async () => {
    const { time, limiter } = drained(kind, { ...ONE_A_SECOND, blockFor: '1h' });
    time.watch('a', limiter.acquire('k'));
    time.watch('b', limiter.acquire('k', { timeout: 1 }));
    expect(await time.runTo(1000)).toEqual(['b@0 ERR_TIMEOUT', 'a@1000']);
  });

  it.each(['reset', 'clear'] as const)('serves a blocked waiter after %s', async (verb) => {
    const { time, limiter } = drained(kind, ONE_A_SECOND);
    limiter.block('k', '1h');
    for (const label of 'ab') time.watch(label, limiter.acquire('k'));
    limiter[verb]('k');
    expect(await time.runTo(1000)).toEqual(['a@0', 'b@1000']);
  });

  it('reconsiders waiters on update', async () => {
    const { time, limiter } = drained(kind, { limit: 4, window: 1000, engine });
    time.watch('small', limiter.acquire('k'));
    time.watch('large', limiter.acquire('k', { cost: 4 }));
    limiter.update({ limit: 3 });
    expect(await time.events()).toEqual(['large@0 ERR_COST_TOO_HIGH']);
    limiter.reset('k');
    limiter.consume('k', 2);
    time.watch('raised', limiter.acquire('k'));
    expect(await time.events()).toEqual(['small@0']);
    limiter.update({ limit: 4 });
    expect(await time.events()).toEqual(['raised@0']);
  });

  it('waits for a clock that was set back to catch up', async () => {
    const { time, limiter } = drained(kind, ONE_A_SECOND);
    time.clock.set(900);
    time.watch('a', limiter.acquire('k'));
    time.clock.set(500);
    expect(await time.runTo(1000)).toEqual(['a@1000']);
  });

  it('waits for room in a full table', async () => {
    const { time, limiter } = drained(kind, { ...ONE_A_SECOND, maxKeys: 1 });
    let key = 0;
    while (limiter.tryAcquire(key)) key++;
    time.watch('new', limiter.acquire(key));
    expect(await time.runTo(1000)).toEqual(['new@1000']);
  });
});

describe.each(ENGINES)('acquire on a token bucket, %s', (engine) => {
  it('does not let small costs pass a large one', async () => {
    const { time, limiter } = drained('tokenBucket', { limit: 10, window: 1000, engine });
    time.watch('large', limiter.acquire('k', { cost: 10 }));
    await time.runTo(500);
    for (const label of 'ab') time.watch(label, limiter.acquire('k'));
    expect(await time.runTo(1200)).toEqual(['large@1000', 'a@1100', 'b@1200']);
  });

  it('moves a wait to the new rate, and rejects what that makes hopeless', async () => {
    const { time, limiter } = drained('tokenBucket', { limit: 1, window: 1000, burst: 1, engine });
    time.watch('a', limiter.acquire('k'));
    await time.runTo(500);
    limiter.update({ limit: 10 });
    for (const label of 'bc') time.watch(label, limiter.acquire('k', { timeout: 1500 }));
    expect(await time.runTo(550)).toEqual(['a@550']);
    limiter.update({ limit: 1 });
    expect(await time.runTo(1550)).toEqual(['c@550 ERR_TIMEOUT', 'b@1550']);
  });

  it('rejects a waiter as soon as an excess charge makes it late', async () => {
    const time = new Timeline();
    const { limiter } = rateLimiter('tokenBucket', { limit: 1, window: 1000, engine }, time.clock);
    const reservation = limiter.reserve('k');
    time.watch('a', limiter.acquire('k', { timeout: 1500 }));
    reservation.settle(2);
    expect(await time.events()).toEqual(['a@0 ERR_TIMEOUT']);
  });

  it('serves a long line whose every waiter is only just in time', async () => {
    const { time, limiter } = drained('tokenBucket', { limit: 1, window: 1, engine });
    const length = 10_000;
    for (let place = 1; place <= length; place++) time.watch(place, limiter.acquire('k', { timeout: place }));
    expect(await time.runTo(length)).toEqual(Array.from({ length }, (_, index) => `${index + 1}@${index + 1}`));
  });
});

describe.each(['tokenBucket', 'leakyBucket'] as const)('20,000 waiters on a %s', (kind) => {
  const length = 20_000;

  it.each(['one signal', 'their own signals'])('abort through %s, and leave no trace', async (how) => {
    const time = new Timeline();
    const room = kind === 'leakyBucket' ? { capacity: length + 2 } : {};
    const { limiter } = rateLimiter(kind, { limit: 1, window: 1000, maxWaiting: length + 1, ...room }, time.clock);
    await limiter.acquire('k');
    const aborts = Array.from({ length: how === 'one signal' ? 1 : length }, abortable);
    for (let index = 0; index < length; index++) {
      time.watch('w', limiter.acquire('k', { signal: aborts[index % aborts.length].signal }));
    }
    time.watch('last', limiter.acquire('k'));
    for (const { abort } of aborts) abort();
    expect(await time.runTo(1000)).toEqual([...Array(length).fill('w@0 aborted'), 'last@1000']);
    expect(limiter.peek('k').resetAfterMs).toBe(1000);
  });
});
