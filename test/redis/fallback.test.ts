// What the local limiters admit while Redis is down.
import { describe, expect, it, vi } from 'vitest';
import { concurrency } from 'weirgate';
import { reserveAllAsync, withRedis } from 'weirgate/redis';
import { KINDS, type Kind, optionsFor } from '../conformance/backend.js';
import { hasRedis } from './server.js';
import { catchWarnings, connect, countAllowed, local, ownServer, PATIENT, times } from './setup.js';
import { startThread } from './threads.js';

/** Its client fails at once when the server is gone, so that no test depends on a timeout. */
async function setUp() {
  const server = await ownServer();
  const client = connect('ioredis', server.url, { retryStrategy: () => null });
  catchWarnings();
  const machine = (kind: Kind, rule: { limit: number; [option: string]: unknown }, options: object = {}) =>
    withRedis(local(kind, { name: 'rule', window: '1d', ...rule }), {
      client,
      timeout: PATIENT,
      onFailure: 'local',
      ...options,
    });
  return { server, client, machine };
}

describe.skipIf(!hasRedis)('the local fallback', () => {
  const LEASED = [
    ['tokenBucket', 20],
    ['fixedWindow', 20],
  ] as const;

  it.each([...KINDS.map((kind) => [kind, undefined] as const), ...LEASED])(
    'of a %s (lease %s) admits its share, and nothing of a key that it saw used up or blocked',
    async (kind, lease) => {
      const { server, machine } = await setUp();
      const machines = [0, 1, 2].map(() => machine(kind, { limit: 100 }, { instances: 3, lease }));
      const admitted = async (key: string) =>
        countAllowed(await times(300, (index) => machines[index % 3].consume(key)));
      await machines[0].block('blocked', '1h');
      expect([await admitted('spent'), await admitted('blocked')]).toEqual([100, 0]);
      await server.kill();
      expect([await admitted('spent'), await admitted('blocked'), await admitted('new')]).toEqual([0, 0, 3 * 34]);
      expect(
        countAllowed(await times(9, () => machines[0].with(optionsFor(kind, { limit: 6 })).consume('viewed'))),
      ).toBe(2);
    },
  );

  it.each(KINDS)('of a %s refuses a key that its last pass used up, but not to a higher view', async (kind) => {
    const { server, machine } = await setUp();
    const limiter = machine(kind, { limit: 2, window: 1500, ...(kind === 'slidingLog' && { maxLimit: 5 }) });
    await limiter.consume('k', 2);
    await server.kill();
    const refusal = await limiter.consume('k');
    expect(refusal).toMatchObject({ allowed: false, degraded: true });
    expect(refusal.retryAfterMs).toBeLessThanOrEqual(1500);
    expect((await limiter.with(optionsFor(kind, { limit: 5 })).peek('k')).allowed).toBe(true);
  });

  it('keeps a lockout for as long as it was told, and forgets what a reset or a refund has lifted', async () => {
    const { server, machine } = await setUp();
    const limiter = machine('fixedWindow', { limit: 2, window: 100, blockFor: 1000 });
    const lasting = machine('fixedWindow', { limit: 2 });
    await lasting.block('reset', '1h');
    await lasting.reset('reset');
    await (await lasting.reserve('refunded', 2)).settle(1);
    await times(3, () => limiter.consume('locked'));
    await server.kill();
    const decisions = [
      await limiter.consume('locked'),
      await lasting.consume('reset'),
      await lasting.consume('refunded'),
    ];
    expect(decisions.map(({ allowed }) => allowed)).toEqual([false, true, true]);
    expect(await limiter.acquire('locked')).toMatchObject({ allowed: true, degraded: true });
  });

  it('knows what another thread of the process has seen, and adds up its stats', async () => {
    const { server, client } = await setUp();
    const rule = local('fixedWindow', { limit: 5 });
    const limiter = withRedis(rule, { client, timeout: PATIENT, onFailure: 'local' });
    const thread = await startThread(rule, { url: server.url, timeout: PATIENT, onFailure: 'local' });
    let key = 0;
    // The threads find each other a moment after the second has started.
    await vi.waitUntil(async () => (await thread.ask({ key: ++key, calls: 8 })) && limiter.stats().denied > 0, 10_000);
    await thread.ask({ key: ++key, calls: 8 });
    await thread.stop();
    expect(limiter.stats()).toMatchObject({ allowed: 5 * key, denied: 3 * key });
    await server.kill();
    expect(await limiter.consume(key)).toMatchObject({ allowed: false, degraded: true });
  });

  it('calls a cost above its share an outage, not one that can never fit', async () => {
    const { server, machine } = await setUp();
    const limiter = machine('tokenBucket', { limit: 10 }, { instances: 5 });
    await server.kill();
    expect([await limiter.consume('k', 3), await limiter.consume('k', 11)]).toMatchObject([
      { allowed: false, retryAfterMs: 1000 },
      { allowed: false, retryAfterMs: Infinity },
    ]);
  });

  it('lets the flood of a used-up user borrow nothing from a total', async () => {
    const { server, machine } = await setUp();
    const [total, perUser] = [
      machine('fixedWindow', { name: 'total', limit: 4, blockFor: '1h' }),
      machine('tokenBucket', { limit: 1 }),
    ];
    await server.kill();
    const users = [...Array(20).fill('greedy'), ...'abc'];
    const grants = await Promise.all(
      users.map((key) => reserveAllAsync([{ limiter: total }, { limiter: perUser, key }])),
    );
    expect(users.filter((_, index) => grants[index].allowed)).toEqual(['greedy', ...'abc']);
  });

  it('gives out its share of permits, and takes them back', async () => {
    const { server, client } = await setUp();
    const limiter = withRedis(concurrency({ name: 'c', limit: 4 }), { client, instances: 2 });
    await server.kill();
    const permits = await times(2, () => limiter.acquire('k'));
    expect(permits).toMatchObject([{ degraded: true }, { degraded: true }]);
    await expect(limiter.acquire('k', { timeout: 0 })).rejects.toMatchObject({ code: 'ERR_TIMEOUT' });
    await expect(limiter.inFlight('k')).rejects.toMatchObject({ code: 'ERR_STORE_UNAVAILABLE' });
    const next = limiter.run('k', () => 'ran');
    permits[0].release();
    expect(await next).toBe('ran');
  });
});
