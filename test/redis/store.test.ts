import { Redis } from 'ioredis';
import type { RedisClientType } from 'redis';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { manualClock, tokenBucket } from 'weirgate';
import { withRedis } from 'weirgate/redis';
import { KINDS } from '../conformance/backend.js';
import { withFakeTime } from './fake-time.js';
import { hasRedis } from './server.js';
import { ALL_CLIENTS, connect, countAllowed, local, PATIENT, scriptCalls, times, useRedis } from './setup.js';

describe.skipIf(!hasRedis)('withRedis', () => {
  const redis = useRedis();
  const wrap = (limiter: Parameters<typeof withRedis>[0], options = {}) =>
    withRedis(limiter, { client: redis.client, timeout: PATIENT, onFailure: 'deny', ...options });

  it("works in node-redis 4's legacy mode", async () => {
    const client = connect('node-redis 4.0.0', redis.server.url, { legacyMode: true });
    const limiter = wrap(local('fixedWindow', { limit: 5 }), { client });
    expect(await limiter.consume('k')).toMatchObject({ allowed: true, remaining: 4 });
  });

  it('refuses a client whose commands return no promises', () => {
    const nodeRedis = connect('node-redis', redis.server.url) as RedisClientType;
    for (const client of [nodeRedis.legacy(), nodeRedis.multi(), redis.client.pipeline()]) {
      expect(() => wrap(local('fixedWindow', { limit: 5 }), { client })).toThrow(/not its legacy\(\)/);
    }
  });

  it('counts its decisions, and the calls that await one', async () => {
    const limiter = wrap(local('fixedWindow', { limit: 3 }));
    const calls = times(5, () => limiter.with({ limit: 2 }).consume('k'));
    expect(limiter.stats().pending).toBe(5);
    await calls;
    await limiter.peek('k');
    await limiter.acquire('k');
    expect(limiter.stats()).toEqual({ allowed: 3, denied: 3, degraded: 0, pending: 0, available: true, limit: 3 });
  });

  describe.each(ALL_CLIENTS)('on %s', (library) => {
    it.each(KINDS)('admits exactly the limit of a %s, in the order of the calls', async (kind) => {
      const limiter = wrap(local(kind, { limit: 50 }), { client: connect(library, redis.server.url) });
      await limiter.peek();
      const decisions = await times(120, (index) => limiter.consume(index % 2));
      expect(decisions.map(({ allowed }) => allowed)).toEqual(decisions.map((_, index) => index < 100));
    });

    it('carries on after SCRIPT FLUSH', async () => {
      const limiter = wrap(local('tokenBucket', { limit: 5 }), { client: connect(library, redis.server.url) });
      await limiter.consume('k');
      await redis.client.script('FLUSH');
      expect(await limiter.consume('k')).toMatchObject({ allowed: true, remaining: 3 });
    });
  });

  it('sends one command for a decision, and for the decisions of one tick', async () => {
    const limiter = wrap(local('slidingLog', { limit: 50 }));
    await limiter.peek();
    const before = await scriptCalls(redis.client);
    await limiter.consume('k');
    await times(10, (index) => limiter.consume(index));
    expect((await scriptCalls(redis.client)) - before).toBe(2);
  });

  it("honours a client's key prefix and numbers as text", async () => {
    const client = new Redis(redis.server.url, { keyPrefix: 'app:', stringNumbers: true });
    onTestFinished(() => client.disconnect());
    const limiter = wrap(local('fixedWindow', { name: 'text', limit: 5 }), { client });
    expect(await limiter.consume('k')).toMatchObject({ remaining: 4, resetAfterMs: 3_600_000 });
    expect(await redis.client.exists('app:weirgate:v1:text:fw3600000:k')).toBe(1);
  });

  it('keeps a name apart from a key', async () => {
    const first = wrap(local('tokenBucket', { name: 'a:tb3600000', limit: 1 }));
    const second = wrap(local('tokenBucket', { name: 'a', limit: 1 }));
    expect(countAllowed([await first.consume('c'), await second.consume('tb3600000:c')])).toBe(2);
  });

  it.each(KINDS)('gives machines whose clocks differ one %s and the same waits', async (kind) => {
    const { client, clock } = withFakeTime(redis.client);
    const [early, late] = [0, 10_000].map((startMs) =>
      wrap(local(kind, { name: 'skew', limit: 2, clock: manualClock(startMs) }), { client }),
    );
    clock.set(5000);
    expect(countAllowed([await early.consume(), await late.consume()])).toBe(2);
    const denial = await early.consume();
    expect(denial.allowed).toBe(false);
    expect(await late.consume()).toEqual(denial);
  });

  it.each(KINDS)('holds each machine to its own limit of a shared %s', async (kind) => {
    const { client } = withFakeTime(redis.client);
    const [old, next] = [5, 8].map((limit) => wrap(local(kind, { name: 'deploy', limit }), { client }));
    expect(countAllowed(await times(9, () => old.consume()))).toBe(5);
    expect(countAllowed(await times(9, () => next.consume()))).toBe(3);
    expect(await old.consume()).toMatchObject({ allowed: false, remaining: 0 });
    const otherWindow = wrap(local(kind, { name: 'deploy', limit: 5, window: '1s' }), { client });
    expect((await otherWindow.consume()).remaining).toBe(4);
  });

  it('follows an update, and refills the past at the old rate', async () => {
    const { client, clock } = withFakeTime(redis.client);
    const rule = local('tokenBucket', { limit: 10, window: '10s' });
    const limiter = wrap(rule, { client });
    await limiter.consume('k', 10);
    clock.set(2000);
    rule.update({ limit: 20 });
    expect(await limiter.consume('k', 13)).toMatchObject({ capacity: 20, remaining: 12, retryAfterMs: 500 });
    clock.set(2500);
    expect((await limiter.consume('k', 13)).allowed).toBe(true);
  });

  it.each(KINDS)('leaves no %s key without an expiry that outlasts its state', async (kind) => {
    const limiter = wrap(local(kind, { name: `ttl-${kind}`, limit: 4, blockFor: '2h' }));
    const operations = [
      () => limiter.consume('k'),
      async () => (await limiter.reserve('k')).settle(0),
      async () => (await limiter.reserve('k')).settle(40),
      () => limiter.consume('k'),
      () => limiter.block('k', '30d'),
      () => limiter.reset('k').then(() => limiter.block('k', '1h')),
      () => limiter.reset('k').then(() => limiter.acquire('k')),
    ];
    for (const operate of operations) {
      await operate();
      for (const key of await redis.client.keys(`*:ttl-${kind}:*`)) expect(await redis.client.pttl(key)).not.toBe(-1);
      const [key] = await redis.client.keys(`*:ttl-${kind}:*:k`);
      const ttlMs = await redis.client.pttl(key);
      expect(ttlMs).toBeGreaterThanOrEqual(Math.max(1, (await limiter.peek('k')).resetAfterMs));
    }
    await limiter.reset('k');
    await limiter.peek('k');
    expect(await redis.client.keys(`*:ttl-${kind}:*:k`)).toEqual([]);
  });

  it.each(KINDS)("degrades only the %s key that holds someone else's data, and leaves that", async (kind) => {
    const limiter = wrap(local(kind, { name: `foreign-${kind}`, limit: 5 }));
    await limiter.consume('taken');
    const [key] = await redis.client.keys(`*:foreign-${kind}:*`);
    await redis.client.set(key, 'hello');
    const decisions = await Promise.all([limiter.consume('taken'), limiter.consume('free')]);
    expect(decisions.map(({ degraded }) => degraded)).toEqual([true, undefined]);
    expect(await redis.client.get(key)).toBe('hello');
  });

  it.each([
    [{ client: undefined }, /client/],
    [{ client: 'redis://user:secret@cache' }, /^Invalid client: a value of type string/],
    [{ timeout: '100' }, /timeout/],
    [{ timeout: 0 }, /timeout/],
    [{ prefix: '' }, /prefix/],
    [{ onFailure: 'open' }, /onFailure/],
    [{ lease: 0.5 }, /lease/],
    [{ leases: 5 }, /leases/],
    [{ instances: 0 }, /instances/],
    [{ permitTtl: '1s' }, /permitTtl.*concurrency/],
  ])('refuses the option %j', (options, message) => {
    expect(() => wrap(local('tokenBucket', { limit: 1 }), options)).toThrow(message);
  });

  it('refuses limiters that it cannot keep', () => {
    expect(() => wrap(tokenBucket({ limit: 1, window: 1 }))).toThrow(/name/);
    expect(() => wrap(local('tokenBucket', { limit: 1 }).with({ limit: 2 }) as never)).toThrow(/no view/);
    expect(() => wrap(wrap(local('tokenBucket', { limit: 1 })) as never)).toThrow(/local limiter/);
    expect(() => wrap(local('slidingLog', { limit: 1 }), { lease: 5 })).toThrow(/slidingLog/);
  });

  it('rejects bad arguments, and sends nothing', async () => {
    const client = { on() {}, evalsha: vi.fn() };
    const limiter = wrap(local('tokenBucket', { limit: 1 }), { client });
    const calls = [
      limiter.consume(null as never),
      limiter.peek(1.5),
      limiter.reserve('k', -1),
      limiter.acquire('k', { cost: Number.NaN }),
      limiter.block('k', '20'),
      limiter.reset({} as never),
    ];
    await Promise.all(calls.map((call) => expect(call).rejects.toMatchObject({ code: 'ERR_INVALID_ARGUMENT' })));
    await new Promise(setImmediate);
    expect(client.evalsha).not.toHaveBeenCalled();
  });
});
