import { describe, expect, it, vi } from 'vitest';
import { withRedis } from 'weirgate/redis';
import { KINDS, type Kind } from '../conformance/backend.js';
import { hasRedis } from './server.js';
import { local, PATIENT, times, useRedis } from './setup.js';

describe.skipIf(!hasRedis)('acquire on Redis', () => {
  const redis = useRedis();
  const open = (kind: Kind, rule: { limit: number; [option: string]: unknown }, lease?: number) =>
    withRedis(local(kind, rule), { client: redis.client, timeout: PATIENT, onFailure: 'deny', lease });
  const codeOf = (call: Promise<unknown>) => call.then(() => 'passed').catch((error) => error.code);

  it.each([...KINDS.map((kind) => [kind, undefined] as const), ['tokenBucket', 5], ['fixedWindow', 5]] as const)(
    'serves a %s (lease %s) in order, and no faster than its rate',
    async (kind, lease) => {
      const limiter = open(kind, { limit: 2, window: 60, ...(kind === 'leakyBucket' && { capacity: 7 }) }, lease);
      const order: number[] = [];
      const startMs = performance.now();
      await times(6, (index) => limiter.acquire('k', { cost: index === 2 ? 2 : 1 }).then(() => order.push(index)));
      expect(order).toEqual([0, 1, 2, 3, 4, 5]);
      expect(performance.now() - startMs).toBeGreaterThan(140);
    },
  );

  it.each(KINDS)('rejects a wait on a %s that cannot end in time, and uses nothing', async (kind) => {
    const limiter = open(kind, { limit: 3, blockFor: '1d' });
    await limiter.acquire('k', { cost: 2, timeout: 0 });
    expect(await codeOf(limiter.acquire('k', { cost: 4 }))).toBe('ERR_COST_TOO_HIGH');
    const cost = kind === 'leakyBucket' ? 1 : 2;
    expect(await codeOf(limiter.acquire('k', { cost, timeout: '5 min' }))).toBe('ERR_TIMEOUT');
    expect(await limiter.peek('k')).toMatchObject({ allowed: true, remaining: 1 });
  });

  it.each(KINDS)('waits out a block on a %s', async (kind) => {
    const limiter = open(kind, { limit: 3 });
    const startMs = performance.now();
    await limiter.block('k', 80);
    await limiter.acquire('k');
    expect(performance.now() - startMs).toBeGreaterThan(78);
  });

  it('lets the next waiter pass when the head aborts, or when a refund comes', async () => {
    const limiter = open('tokenBucket', { limit: 3 });
    const reservation = await limiter.reserve('k', 2);
    const controller = new AbortController();
    const large = limiter.acquire('k', { cost: 3, signal: controller.signal });
    const [small, last] = [limiter.acquire('k'), limiter.acquire('k', { cost: 2 })];
    expect(await codeOf(limiter.acquire('k', { timeout: '1 min' }))).toBe('ERR_TIMEOUT');
    controller.abort('gone');
    await expect(large).rejects.toBe('gone');
    await small;
    await reservation.settle(0);
    expect((await last).remaining).toBe(0);
  });

  it.each(KINDS)('gives back what a %s granted to a waiter that had just aborted', async (kind) => {
    const limiter = open(kind, { limit: 3 });
    const controller = new AbortController();
    const waiter = limiter.acquire('k', { signal: controller.signal });
    await new Promise(setImmediate);
    controller.abort('gone');
    await expect(waiter).rejects.toBe('gone');
    await vi.waitUntil(async () => (await limiter.peek('k')).remaining === 3, 10_000);
  });

  it('bounds the waiters of a thread', async () => {
    const limiter = open('tokenBucket', { limit: 1, maxWaiting: 2 });
    await limiter.consume('k');
    const signal = AbortSignal.timeout(300);
    const codes = await times(4, () => codeOf(limiter.acquire('k', { signal })));
    expect(codes.map((code) => code === 'ERR_QUEUE_FULL')).toEqual([false, false, true, true]);
  });

  it("spaces a leaky bucket's callers over machines, also after a stall, and refuses the overflow", async () => {
    const machines = [0, 1].map(() => open('leakyBucket', { name: 'pace', limit: 1, window: 100, capacity: 4 }));
    await machines[0].peek();
    const calls = times(6, (index) => codeOf(machines[index % 2].acquire('k')));
    await machines[1].peek('k');
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 400);
    const stallEndMs = performance.now();
    expect((await calls).sort()).toEqual([...Array(2).fill('ERR_QUEUE_FULL'), ...Array(4).fill('passed')]);
    // At least three were overdue, with two gaps between them.
    expect(performance.now() - stallEndMs).toBeGreaterThan(190);
  });
});
