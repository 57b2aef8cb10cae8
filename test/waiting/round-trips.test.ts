// What a queue does while an answer is on its way.
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, it } from 'vitest';
import { withRedis } from 'weirgate/redis';
import { hasRedis, startRedis } from '../redis/server.js';
import { connect, local, PATIENT, times, useRedis } from '../redis/setup.js';

const codeOf = (call: Promise<unknown>) => call.then(() => 'passed').catch((error) => error.code ?? error);

describe.skipIf(!hasRedis)('a queue on Redis', () => {
  const redis = useRedis();
  const remote = (limiter: ReturnType<typeof local>, lease?: number) =>
    withRedis(limiter, { client: redis.client, timeout: PATIENT, onFailure: 'deny', lease });

  it("never takes a group's cost for one waiter's, when a leaky bucket is lowered under it", async () => {
    const rule = local('leakyBucket', { limit: 10_000, window: '1s', capacity: 300 });
    const limiter = remote(rule);
    const waits = Array.from({ length: 300 }, () => codeOf(limiter.acquire('k')));
    await waits[0];
    rule.update({ capacity: 5 });
    expect(new Set(await Promise.all(waits))).toEqual(new Set(['passed']));
  });

  it('does not judge waiters by a refusal from before an update', async () => {
    const rule = local('fixedWindow', { limit: 5 });
    const limiter = remote(rule);
    await limiter.consume('k', 5);
    const before = codeOf(limiter.acquire('k', { timeout: '20s' }));
    rule.update({ limit: 100 });
    const after = [0, '20s'].map((timeout) => codeOf(limiter.acquire('k', { timeout })));
    expect(await Promise.all([before, ...after])).toEqual(['passed', 'passed', 'passed']);
  });

  it('times out an overdue waiter when a lease refuses without a round trip', async () => {
    const limiter = remote(local('fixedWindow', { limit: 1 }), 5);
    await redis.client.ping();
    await limiter.consume('k');
    await sleep(1100);
    const aborter = new AbortController();
    const first = codeOf(limiter.acquire('k', { signal: aborter.signal }));
    const patient = codeOf(limiter.acquire('k'));
    const hasty = codeOf(limiter.acquire('k', { timeout: 0 }));
    aborter.abort('gone');
    expect([await first, await hasty]).toEqual(['gone', 'ERR_TIMEOUT']);
    await limiter.close();
    expect(await patient).toBe('ERR_CLOSED');
  });

  it("counts an outage's timeouts in the stats of the local limiter that decided them", async () => {
    const server = await startRedis();
    await server.stop();
    const rule = local('fixedWindow', { limit: 3 });
    const limiter = withRedis(rule, { client: connect('ioredis', server.url), timeout: 200, instances: 1 });
    await limiter.peek('k');
    await times(6, () => codeOf(limiter.acquire('k', { timeout: '20s' })));
    expect(rule.stats()).toMatchObject({ allowed: 3, denied: 3 });
  });
});
