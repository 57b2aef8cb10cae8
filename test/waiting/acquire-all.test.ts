import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { acquireAll, concurrency, type Permit } from 'weirgate';
import { KINDS_ON_ENGINES, limiterError, rateLimiter } from '../api/limiters.js';
import { abortable, Timeline } from './timeline.js';

describe.each(KINDS_ON_ENGINES)('acquireAll with a %s, %s', (kind, engine) => {
  function limits() {
    const time = new Timeline();
    const { clock } = time;
    const fast = rateLimiter(kind, { name: 'fast', limit: 1, window: 100, engine }, clock).limiter;
    const slow = rateLimiter(kind, { name: 'slow', limit: 1, window: 500, engine }, clock).limiter;
    const permits = concurrency({ name: 'permits', limit: 1, maxKeys: 10, engine, clock });
    return { time, fast, slow, permits, all: [{ limiter: fast }, { limiter: slow }, { limiter: permits }] };
  }

  it('holds nothing while it waits, and charges every claim when it resolves', async () => {
    const { time, fast, slow, permits, all } = limits();
    slow.consume();
    const pending = acquireAll(all);
    time.watch('all', pending);
    expect(await time.runTo(499)).toEqual([]);
    expect([fast.peek().allowed, permits.inFlight()]).toEqual([true, 0]);
    expect(await time.runTo(500)).toEqual(['all@500']);
    expect([fast.peek().allowed, slow.peek().allowed, permits.inFlight()]).toEqual([false, false, 1]);
    const grant = await pending;
    expect(grant).toMatchObject({ allowed: true, deniedBy: [], retryAfterMs: 0 });
    grant.cancel();
    expect([fast.peek().allowed, slow.peek().allowed, permits.inFlight()]).toEqual([true, true, 0]);
  });

  it('moves on to whichever limiter refuses it, and holds up nobody at the others', async () => {
    const { time, fast, slow, permits, all } = limits();
    slow.consume();
    time.watch('all', acquireAll(all));
    const permit = await permits.acquire();
    await time.runTo(600);
    await fast.acquire();
    permit.release();
    expect(await time.runTo(700)).toEqual(['all@700']);
  });

  it('keeps its place ahead of those who came later', async () => {
    const { time, slow, permits, all } = limits();
    slow.consume();
    const permit = permits.tryAcquire() as Permit;
    time.watch('all', acquireAll(all));
    time.watch('later', permits.acquire());
    await time.runTo(500);
    permit.release();
    expect(await time.events()).toEqual(['all@500']);
  });

  it('serves callers in order, whatever the order of their claims', async () => {
    const { time, fast, slow } = limits();
    const claims = [{ limiter: fast }, { limiter: slow }];
    for (const label of 'abcd') time.watch(label, acquireAll(claims.reverse()));
    expect(await time.runTo(1500)).toEqual(['a@0', 'b@500', 'c@1000', 'd@1500']);
  });

  it('rejects a hopeless wait at once, and names the limiter', async () => {
    const { fast, slow, permits, all } = limits();
    slow.consume();
    permits.tryAcquire();
    await expect(acquireAll(all, { timeout: 499 })).rejects.toEqual(limiterError('ERR_TIMEOUT', 'slow'));
    await expect(acquireAll([...all, { limiter: fast }])).rejects.toEqual(limiterError('ERR_COST_TOO_HIGH', 'fast'));
    expect(fast.peek().allowed).toBe(true);
  });

  it('leaves nothing charged after a timeout or an abort', async () => {
    const { time, fast, slow, permits, all } = limits();
    const { signal, abort } = abortable();
    const permit = permits.tryAcquire() as Permit;
    time.watch('timed', acquireAll(all, { timeout: 50 }));
    time.watch('aborted', acquireAll(all, { signal }));
    expect(await time.runTo(60)).toEqual(['timed@50 ERR_TIMEOUT']);
    abort();
    permit.release();
    expect(await time.events()).toEqual(['aborted@60 aborted']);
    expect([fast.peek().allowed, slow.peek().allowed, permits.inFlight()]).toEqual([true, true, 0]);
  });

  it('waits out a block on any claim', async () => {
    const { time, fast, slow, all } = limits();
    slow.consume();
    time.watch('all', acquireAll(all));
    fast.block(undefined, 800);
    expect(await time.runTo(800)).toEqual(['all@800']);
  });

  it('sleeps while the keys that it claims do not all fit in the table', async () => {
    const time = new Timeline();
    const { limiter } = rateLimiter(kind, { limit: 1, window: 100, maxKeys: 1, engine }, time.clock);
    for (let key = 0; limiter.tryAcquire(key); ) key++;
    limiter.reset(0);
    time.watch('both', acquireAll(['a', 'b'].map((key) => ({ limiter, key }))));
    expect(await time.runTo(100)).toEqual(['both@100']);
  });
});

it('is not kept awake by the charges it undoes in a table with room for only one of its keys', async () => {
  const time = new Timeline();
  const { signal, abort } = abortable();
  const { limiter } = rateLimiter('tokenBucket', { limit: 1, window: 100, maxKeys: 1 }, time.clock);
  for (let key = 0; limiter.tryAcquire(key); ) key++;
  limiter.reset(0);
  const listen = vi.spyOn(Atomics, 'waitAsync');
  onTestFinished(() => {
    abort();
    listen.mockRestore();
  });
  // Enough that the lanes in which they undo are those in which they wait.
  for (let caller = 0; caller < 1000; caller++) {
    const claims = ['a', 'b'].map((key) => ({ limiter, key: key + caller }));
    time.watch('both', acquireAll(claims, { signal }));
  }
  await vi.waitUntil(async () => {
    listen.mockClear();
    for (let turn = 0; turn < 5; turn++) await time.events();
    return listen.mock.calls.length === 0;
  }, 20_000);
  limiter.clear();
  expect(await time.events()).toContain('both@0');
});

it('grants an empty list of claims', async () => {
  expect(await acquireAll([])).toMatchObject({ allowed: true, reservations: [] });
});
