// Waiters that only local limiters have, when the limiter changes under them.
import { once } from 'node:events';
import { Worker } from 'node:worker_threads';
import { describe, expect, it } from 'vitest';
import { acquireAll, concurrency, reserveAll } from 'weirgate';
import { ENGINES, KINDS_ON_ENGINES, limiterError, rateLimiter } from '../api/limiters.js';
import { Timeline } from './timeline.js';

describe.each(KINDS_ON_ENGINES)('with a %s, %s', (kind, engine) => {
  /** `acquireAll` waits for `spent`. The other two would pass. */
  function waitingForOne() {
    const time = new Timeline();
    const rate = (name: string) => rateLimiter(kind, { name, limit: 2, window: '1h', engine }, time.clock).limiter;
    const permits = concurrency({ limit: 2, maxKeys: 1, engine, clock: time.clock });
    const limiters = { spent: rate('spent'), free: rate('free'), permits };
    const claims = Object.values(limiters).map((limiter) => ({ limiter, cost: 2 }));
    limiters.spent.consume(undefined, 2);
    time.watch('all', acquireAll(claims, { timeout: '2h' }));
    return { time, limiters, claims };
  }

  describe.each(['spent', 'free', 'permits'] as const)('acquireAll', (name) => {
    it.each([0, 1])(`rejects at once when the ${name} limit falls to %i`, async (limit) => {
      const { time, limiters } = waitingForOne();
      expect(await time.events()).toEqual([]);
      limiters[name].update(
        kind === 'leakyBucket' && name !== 'permits' && limit > 0 ? { capacity: limit } : { limit },
      );
      expect(await time.events()).toEqual(['all@0 ERR_COST_TOO_HIGH']);
    });

    it(`rejects when the ${name} limiter is closed, and from then on`, async () => {
      const { time, limiters, claims } = waitingForOne();
      limiters[name].close();
      expect(await time.events()).toEqual(['all@0 ERR_CLOSED']);
      limiters.spent.reset();
      await expect(acquireAll(claims)).rejects.toEqual(limiterError('ERR_CLOSED'));
      expect(reserveAll(claims).allowed).toBe(true);
    });
  });

  it.each(['rest', 'reset', 'clear'] as const)('a grant cancelled after a %s gives nothing back', async (event) => {
    const { limiter, clock } = rateLimiter(kind, { limit: 10, window: 1000, engine });
    const grants = [await acquireAll([{ limiter, cost: 5 }]), reserveAll([{ limiter, cost: 5 }])];
    if (event === 'rest') clock.advance(1000);
    else limiter[event]();
    limiter.consume(undefined, 10);
    for (const grant of grants) grant.cancel();
    expect(limiter.tryAcquire()).toBe(false);
  });
});

describe.each(ENGINES)('%s', (engine) => {
  describe.each(['acquire', 'acquireAll'])('%s at a full table', (verb) => {
    /** Every key in the table is at rest a second later. */
    function waitingForRoom(wait = {}) {
      const time = new Timeline();
      const rule = { limit: 3600, window: '1h', maxKeys: 1, whenFull: 'deny', engine } as const;
      const { limiter } = rateLimiter('tokenBucket', rule, time.clock);
      for (let key = 0; limiter.tryAcquire(key); ) key++;

      time.watch(
        'new',
        verb === 'acquire' ? limiter.acquire('new', wait) : acquireAll([{ limiter, key: 'new' }], wait),
      );
      return { time, limiter };
    }

    it.each([undefined, '2s'])('passes when a key comes to rest, with a timeout of %s', async (timeout) => {
      expect(await waitingForRoom({ timeout }).time.runTo(1000)).toEqual(['new@1000']);
    });

    it('passes when a clear makes room', async () => {
      const { time, limiter } = waitingForRoom();
      limiter.clear();
      expect(await time.events()).toEqual(['new@0']);
    });
  });

  it('close rejects those who wait for a permit, and held permits still come back', async () => {
    const limiter = concurrency({ limit: 1, maxKeys: 1, engine });
    const permit = await limiter.acquire();
    const time = new Timeline();
    const run = () => limiter.run(undefined, () => expect.unreachable());
    time.watch('acquire', limiter.acquire());
    time.watch('run', run());
    limiter.close();
    expect(await time.events()).toEqual(['acquire@0 ERR_CLOSED', 'run@0 ERR_CLOSED']);
    permit.release();
    await expect(run()).rejects.toEqual(limiterError('ERR_CLOSED'));
    expect(limiter.inFlight()).toBe(0);
  });
});

it('close leaves the waiters of other threads waiting', async () => {
  const { limiter } = rateLimiter('tokenBucket', { limit: 1, window: '1h' });
  limiter.consume();
  const program = `
    const { parentPort, workerData } = require('node:worker_threads');
    const waiting = require('weirgate').attach(workerData).acquire();
    parentPort.postMessage('waiting');
    waiting.then(() => 'passed', (error) => error.code).then((end) => parentPort.postMessage(end));`;
  const worker = new Worker(program, { eval: true, workerData: limiter.share() });
  await once(worker, 'message');
  limiter.close();
  limiter.reset();
  expect(await once(worker, 'message')).toEqual(['passed']);
});
