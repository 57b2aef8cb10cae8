import { describe, expect, it } from 'vitest';
import { acquireAll, concurrency, reserveAll } from 'weirgate';
import { reserveAllAsync, withRedis } from 'weirgate/redis';
import { KINDS, type Kind } from '../conformance/backend.js';
import { eventually, get } from '../http/client.js';
import { serve } from '../http/core.js';
import { FRAMEWORKS, start } from '../http/frameworks.js';
import { hasRedis } from './server.js';
import { connect, countAllowed, local, PATIENT, scriptCalls, times, useRedis } from './setup.js';

let names = 0;

describe.skipIf(!hasRedis)('claims on Redis', () => {
  const redis = useRedis();
  const options = () => ({ client: redis.client, timeout: PATIENT, onFailure: 'deny' }) as const;
  const rate = (kind: Kind, rule: { limit: number; [option: string]: unknown }, more: object = {}) =>
    withRedis(local(kind, rule), { ...options(), ...more });
  const permits = (limit: number) => withRedis(concurrency({ name: `c-${names++}`, limit, maxKeys: 10 }), options());

  it('are one command, of whatever algorithms, allowed or not', async () => {
    const limiters = [...KINDS.map((kind) => rate(kind, { limit: 3 }).with({ limit: 3 })), permits(9)];
    const claims = limiters.map((limiter) => ({ limiter, key: 'k' }));
    const request = serve({ rules: limiters.slice(0, 3).map((limiter) => ({ limiter, key: () => 'k' })) });
    await reserveAllAsync([{ limiter: limiters[0] }]);
    const verdicts = [];
    // A leaky bucket paces those who wait, in a step of its own.
    const unpaced = claims.filter((_, index) => KINDS[index] !== 'leakyBucket');
    for (const call of [request, () => acquireAll(unpaced), ...Array(2).fill(() => reserveAllAsync(claims))]) {
      const before = await scriptCalls(redis.client);
      const { allowed, status } = await call();
      verdicts.push([allowed ?? status === 200, (await scriptCalls(redis.client)) - before]);
    }
    expect(verdicts).toEqual([
      [true, 1],
      [true, 1],
      [true, 1],
      [false, 1],
    ]);
  });

  it('never show another machine a charge that is then undone', async () => {
    const machines = [0, 1].map(() => {
      const client = connect('ioredis', redis.server.url);
      const total = rate('fixedWindow', { name: 'total', limit: 21, blockFor: '1h' }, { client });
      return { total, perUser: rate('tokenBucket', { name: 'per-user', limit: 1 }, { client }) };
    });
    const grants = await times(200, (index) => {
      const { total, perUser } = machines[index % 2];
      return reserveAllAsync([{ limiter: total }, { limiter: perUser, key: index % 20 }]);
    });
    expect([countAllowed(grants), grants.some(({ deniedBy }) => deniedBy.includes('total'))]).toEqual([20, false]);
  });

  it('mix with local and leased ones, and each has its reservation whoever refuses', async () => {
    const limiters = [
      local('slidingLog', { limit: 5 }),
      rate('fixedWindow', { limit: 5 }),
      rate('tokenBucket', { limit: 5 }, { lease: 2 }),
    ];
    const inFlight = permits(5);
    const claims = (costs: number[]) =>
      [...limiters, inFlight].map((limiter, index) => ({ limiter, cost: costs[index] }));
    const grant = await reserveAllAsync(claims([2, 2, 2, 2]));
    for (const refuser of [0, 1, 2, 3]) {
      const costs = [1, 1, 1, 1].with(refuser, 4);
      const { reservations, deniedBy } = await reserveAllAsync(claims(costs));
      expect(reservations).toMatchObject(costs.map((cost) => ({ allowed: cost === 1, remaining: 3 })));
      expect(deniedBy).toEqual([claims(costs)[refuser].limiter.name]);
    }
    await grant.reservations[1].settle(4);
    grant.release();
    expect([(await limiters[1].peek()).remaining, await inFlight.inFlight()]).toEqual([1, 0]);
  });

  it('all come back when a grant is cancelled', async () => {
    const limiters = KINDS.map((kind) => rate(kind, { limit: 5 }));
    (await reserveAllAsync(limiters.map((limiter) => ({ limiter, cost: 5 })))).cancel();
    expect(await times(5, (index) => limiters[index].peek())).toMatchObject(limiters.map(() => ({ remaining: 5 })));
  });

  it('add up where two limiters have one key in Redis', async () => {
    const twins = [0, 1].map(() => ({ limiter: rate('fixedWindow', { name: 'twin', limit: 5 }), cost: 2 }));
    expect([(await reserveAllAsync(twins)).allowed, (await reserveAllAsync(twins)).allowed]).toEqual([true, false]);
    expect((await twins[0].limiter.peek()).remaining).toBe(1);
  });

  it('wait in acquireAll for a permit and then for a rate, and hold nothing meanwhile', async () => {
    const [inFlight, paced, near] = [permits(1), rate('tokenBucket', { limit: 1 }), local('fixedWindow', { limit: 1 })];
    const [permit, reservation] = [await inFlight.acquire(), await paced.reserve()];
    const waiting = acquireAll([{ limiter: inFlight }, { limiter: paced }, { limiter: near }]);
    permit.release();
    expect([await inFlight.inFlight(), near.peek().remaining]).toEqual([0, 1]);
    await reservation.settle(0);
    expect((await waiting).reservations).toMatchObject(Array(3).fill({ allowed: true, remaining: 0 }));
    await expect(acquireAll([{ limiter: paced }], { timeout: '1 min' })).rejects.toMatchObject({ code: 'ERR_TIMEOUT' });
  });

  it('are refused by reserveAll, which names reserveAllAsync', () => {
    expect(() => reserveAll([{ limiter: rate('tokenBucket', { limit: 1 }) as never }])).toThrow(/reserveAllAsync/);
  });

  it.each(FRAMEWORKS)('hold a remote permit for as long as a response of %s lasts', async (framework) => {
    const inFlight = permits(5);
    const app = await start(framework, { rules: [{ limiter: inFlight.with({ limit: 1 }), key: () => 'k' }] });
    const aborter = new AbortController();
    fetch(`http://127.0.0.1:${app.port}/hold`, { signal: aborter.signal }).catch(() => {});
    await eventually(() => inFlight.stats().allowed, 1);
    expect((await get(app)).status).toBeGreaterThanOrEqual(429);
    aborter.abort();
    await expect.poll(() => inFlight.inFlight('k')).toBe(0);
    expect((await get(app)).status).toBe(200);
  });
});
