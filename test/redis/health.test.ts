// What counts as an outage, and what does not.
import { setTimeout as sleep } from 'node:timers/promises';
import type { Redis } from 'ioredis';
import { describe, expect, it, vi } from 'vitest';
import { reserveAllAsync, withRedis } from 'weirgate/redis';
import { serve } from '../http/core.js';
import { hasRedis } from './server.js';
import {
  ALL_CLIENTS,
  CLIENTS,
  catchWarnings,
  connect,
  countAllowed,
  countDegraded,
  local,
  ownProxy,
  ownServer,
  PATIENT,
  recovery,
  stall,
  times,
  useRedis,
} from './setup.js';

/** Redis shares the cores with the tests, and must really be answering in time. Each delay is in proportion to this. */
const TIMEOUT_MS = 300;

describe.skipIf(!hasRedis).each(CLIENTS)('a healthy Redis on %s', (library) => {
  const redis = useRedis();

  async function open(limit: number, options: object = {}, url = redis.server.url, name?: string) {
    const rule = local('fixedWindow', { limit, ...(name && { name }) });
    const limiter = withRedis(rule, { client: connect(library, url), timeout: TIMEOUT_MS, ...options });
    await recovery(limiter);
    return limiter;
  }

  it('holds a leased limit over a link that takes most of the timeout', async () => {
    const { url } = await ownProxy(redis.server, 0.6 * TIMEOUT_MS);
    const machines = await times(3, () => open(1000, { lease: 20 }, url, `far-${library}`));
    const lanes = await times(600, async (lane) => {
      await sleep(lane);
      const decisions = [];
      for (let call = 0; call < 3; call++) decisions.push(await machines[lane % 3].consume('k'));
      return decisions;
    });
    expect(countDegraded(lanes.flat())).toBe(0);
    expect(countAllowed(lanes.flat())).toBeLessThanOrEqual(1000);
    expect(countAllowed(lanes.flat())).toBeGreaterThanOrEqual(1000 - 3 * 20);
  });

  it.each([undefined, 5])('is not blamed for a stall of the event loop, with a lease of %s', async (lease) => {
    const limiter = await open(10, { lease });
    const decisions = [];
    // The stall comes before the command is made, before it is written, and before its reply is read.
    for (const pause of [() => {}, () => new Promise(process.nextTick), () => new Promise(setImmediate)]) {
      const calls = times(40, () => limiter.consume('k'));
      await pause();
      stall(1.5 * TIMEOUT_MS);
      decisions.push(...(await calls));
    }
    expect([countAllowed(decisions), countDegraded(decisions)]).toEqual([10, 0]);
  });

  it('is not blamed for a stall in every turn of the event loop', async () => {
    const limiter = await open(10, { timeout: 100 });
    let isStalling = true;
    const stallAgain = () => isStalling && setImmediate(() => [stall(150), stallAgain()]);
    stallAgain();
    const decisions = await times(20, () => limiter.consume('k'));
    isStalling = false;
    expect([countAllowed(decisions), countDegraded(decisions)]).toEqual([10, 0]);
  });

  it.each([undefined, 20])('decides 50,000 calls of one tick, with a lease of %s', async (lease) => {
    const limiter = await open(500, { lease });
    const decisions = await times(50_000, () => limiter.consume('k'));
    expect([countAllowed(decisions), countDegraded(decisions)]).toEqual([500, 0]);
  });
});

describe.skipIf(!hasRedis)('past the backlog', () => {
  const redis = useRedis();

  it('calls are denied at once whatever onFailure says, with one warning', async () => {
    const warnings = catchWarnings();
    const options = { client: redis.client, timeout: PATIENT, onFailure: 'allow' } as const;
    const flooded = withRedis(local('fixedWindow', { limit: 5 }), { ...options, lease: 5 });
    const other = withRedis(local('tokenBucket', { limit: 5 }), options);
    const request = serve({ rules: [{ limiter: other, key: () => 'k' }] });
    const flood = times(100_000, () => flooded.consume('k'));
    const claims = ['a', 'b'].map((key) => ({ limiter: other, key }));
    const late = [other.consume('k'), flooded.consume('k'), reserveAllAsync(claims), request()];
    const waiter = other.acquire('k').catch((error) => error.code);
    const denial = { allowed: false, degraded: true };
    expect(await Promise.all(late)).toMatchObject([
      denial,
      denial,
      { reservations: [denial, denial] },
      { status: 503 },
    ]);
    expect([countAllowed(await flood), await waiter]).toEqual([5, 'ERR_STORE_UNAVAILABLE']);
    expect(warnings).toEqual([expect.stringContaining('100000 calls await an answer')]);
    expect(await other.consume('k')).toMatchObject({ allowed: true, remaining: 4 });
  });
});

describe.skipIf(!hasRedis)('an outage', () => {
  it.each(ALL_CLIENTS)('is found once, and warned of once, for fifty limiters on one %s client', async (library) => {
    const server = await ownServer();
    const client = connect(library, server.url);
    await recovery(withRedis(local('tokenBucket', { limit: 5 }), { client, timeout: PATIENT }));
    const [first, ...others] = Array.from({ length: 50 }, () =>
      withRedis(local('tokenBucket', { limit: 5 }), { client, timeout: 100 }),
    );
    const warnings = catchWarnings();
    server.pause();
    await first.consume('k');
    const calls = others.map((limiter) => limiter.consume('k'));
    expect(others.map((limiter) => limiter.stats().pending)).toEqual(others.map(() => 0));
    expect([countDegraded(await Promise.all(calls)), warnings.length]).toEqual([49, 1]);
    expect(others[0].stats()).toMatchObject({ denied: 1, degraded: 1, available: false });
    server.resume();
    await vi.waitUntil(() => others[0].stats().available, 10_000);
  });

  it('charges none of a large backlog afterwards', async () => {
    const server = await ownServer();
    const limiter = withRedis(local('fixedWindow', { limit: 1e6 }), { client: connect('ioredis', server.url) });
    catchWarnings();
    await recovery(limiter);
    server.pause();
    expect(countDegraded(await times(10_000, () => limiter.consume('k')))).toBe(10_000);
    server.resume();
    await recovery(limiter);
    expect((await limiter.peek('k')).remaining).toBe(1e6);
  });

  it("of one limiter's keys, which the user may not touch, leaves the client's other limiters alone", async () => {
    const server = await ownServer();
    const client = connect('ioredis', server.url) as Redis;
    await client.acl('SETUSER', 'default', 'resetkeys', '~good:*');
    catchWarnings();
    const limiters = ['bad', 'good'].map((prefix) =>
      withRedis(local('tokenBucket', { limit: 9 }), { client, prefix, timeout: PATIENT }),
    );
    const decisions = await times(6, (index) => limiters[index % 2].consume('k'));
    expect(decisions.map(({ degraded }) => degraded)).toEqual([true, undefined, true, undefined, true, undefined]);
  });

  it.each(['ioredis', 'ioredis 5.0.0'] as const)(
    "lets %s see a demoted primary's READONLY, and reconnect",
    async (library) => {
      const [server, primary] = [await ownServer(), await ownServer()];
      const client = connect(library, server.url, {
        reconnectOnError: ({ message }: Error) => message.includes('READONLY'),
      }) as Redis;
      const limiter = withRedis(local('slidingLog', { limit: 1000 }), { client, timeout: PATIENT });
      catchWarnings();
      await limiter.consume('k');
      await client.replicaof(primary.host, primary.port);
      // As a DNS name does that now points at the new primary.
      client.options.port = primary.port;
      await vi.waitUntil(async () => !(await limiter.consume('k')).degraded, 10_000);
      expect(await client.role()).toContain('master');
    },
  );
});

describe.skipIf(!hasRedis)("Redis's memory policy", () => {
  it.each([
    ['50mb', 'allkeys-lru', 1],
    ['50mb', 'volatile-ttl', 1],
    ['50mb', 'noeviction', 0],
    ['0', 'allkeys-lru', 0],
  ])('with maxmemory %s and %s gets %i warnings', async (memory, policy, count) => {
    const server = await ownServer(['--maxmemory', memory, '--maxmemory-policy', policy]);
    const client = connect('node-redis', server.url);
    const warnings = catchWarnings();
    for (const key of 'ab')
      await withRedis(local('tokenBucket', { limit: 5 }), { client, timeout: PATIENT }).consume(key);
    expect(warnings).toEqual(Array(count).fill(expect.stringContaining(`policy ${policy}`)));
  });

  it('need not be readable: the commands that the docs list are enough', async () => {
    const server = await ownServer();
    const client = connect('ioredis', server.url) as Redis;
    const commands =
      'eval evalsha time get set del pexpire lrange lindex llen lset ltrim lrem rpush hget hgetall hset hdel';
    await client.acl(
      'SETUSER',
      'default',
      'resetkeys',
      '~weirgate:*',
      '-@all',
      ...commands.split(' ').map((name) => `+${name}`),
    );
    const warnings = catchWarnings();
    const limiter = withRedis(local('slidingLog', { limit: 5 }), { client, timeout: PATIENT });
    await (await limiter.reserve('k', 2)).settle(0);
    await limiter.reset('k');
    expect(warnings).toEqual([]);
  });
});
