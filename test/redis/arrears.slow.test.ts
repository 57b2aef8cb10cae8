// What Redis missed in an outage is charged when it is back, once.
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, it, vi } from 'vitest';
import { type RemoteLimiter, reserveAllAsync, withRedis } from 'weirgate/redis';
import { KINDS, type Kind } from '../conformance/backend.js';
import { hasRedis } from './server.js';
import {
  CLIENTS,
  catchWarnings,
  connect,
  countAllowed,
  type Library,
  local,
  ownProxy,
  ownServer,
  PATIENT,
  recovery,
  times,
  used,
} from './setup.js';

const ROOMY = { limit: 2000, window: '366d', maxKeys: 1000 };

/** `observer` reaches Redis through no proxy, as another machine would. */
async function setUp(
  library: Library,
  kind: Kind,
  rule: { limit: number; window: string },
  options: object = { instances: 4 },
) {
  const server = await ownServer();
  const proxy = await ownProxy(server);
  const warnings = catchWarnings();
  const own = local(kind, rule);
  const client = connect(library, proxy.url);
  const limiter = withRedis(own, { client, timeout: 150, ...options });
  const observer = withRedis(local(kind, { ...rule, name: own.name }), {
    client: connect('ioredis', server.url),
    timeout: PATIENT,
  });
  await recovery(limiter);
  return { server, proxy, client, limiter, observer, warnings };
}

/** And still after the time in which anything would be sent again. */
async function expectCharged(observer: RemoteLimiter, amounts: Record<string, number>): Promise<void> {
  const read = async () =>
    Object.fromEntries(await Promise.all(Object.keys(amounts).map(async (key) => [key, await used(observer, key)])));
  await vi.waitFor(async () => expect(await read()).toEqual(amounts), { timeout: 20_000, interval: 20 });
  await sleep(600);
  expect(await read()).toEqual(amounts);
}

describe.skipIf(!hasRedis).each(CLIENTS)('after an outage on %s', (library) => {
  it.each(KINDS)('a %s is charged what the fallback admitted, and every settle', async (kind) => {
    const { proxy, limiter, observer } = await setUp(library, kind, ROOMY);
    const [over, under] = [await limiter.reserve('over', 10), await limiter.reserve('under', 50)];
    await proxy.cut();
    expect(countAllowed(await times(200, () => limiter.consume('k')))).toBe(200);
    await Promise.all([over.settle(900), under.settle(20)]);
    await (await limiter.reserve('local over', 10)).settle(70);
    await (await limiter.acquire('local under', { cost: 30 })).settle(5);
    const late = await limiter.reserve('late', 40);
    (
      await reserveAllAsync([
        { limiter, key: 'cancelled', cost: 9 },
        { limiter, key: 'also' },
      ])
    ).cancel();
    await proxy.mend();
    await vi.waitUntil(async () => (await used(observer, 'late')) === 40, 20_000);
    await late.settle(15);
    await expectCharged(observer, {
      k: 200,
      over: 900,
      under: 20,
      'local over': 70,
      'local under': 5,
      late: 15,
      cancelled: 0,
    });
  });

  it.each([{}, { onFailure: 'allow' }, { instances: 4, lease: 20 }])(
    'settles are charged under %o',
    async (options) => {
      const { proxy, limiter, observer } = await setUp(library, 'fixedWindow', ROOMY, options);
      const reservation = await limiter.reserve('over', 10);
      await proxy.cut();
      await reservation.settle(900);
      const admitted = countAllowed(await times(30, () => limiter.consume('k')));
      await proxy.mend();
      expect(admitted).toBe(Object.keys(options).length === 0 ? 0 : 30);
      await expectCharged(observer, { over: 900, k: admitted });
    },
  );

  it('a call or a settle that Redis ran, and whose reply was lost, counts once', async () => {
    const { proxy, limiter, observer } = await setUp(library, 'slidingWindow', ROOMY);
    const [over, under] = [await limiter.reserve('over', 10), await limiter.reserve('under', 50)];
    proxy.dropsReplies = true;
    const [decision] = await Promise.all([limiter.consume('k', 7), over.settle(30), under.settle(40)]);
    expect([decision, await used(observer, 'k')]).toMatchObject([{ allowed: true, degraded: true }, 7]);
    proxy.dropsReplies = false;
    await expectCharged(observer, { k: 7, over: 30, under: 40 });
  });

  it.each(['loses its replies', 'pauses Redis'])('a second outage that %s charges nothing twice', async (fault) => {
    const { server, proxy, client, limiter, observer } = await setUp(library, 'fixedWindow', ROOMY);
    const keys = Array.from({ length: 600 }, (_, index) => `k${index}`);
    await proxy.cut();
    await times(keys.length, (index) => limiter.consume(keys[index], 3));
    const method = library === 'ioredis' ? 'evalsha' : 'evalSha';
    const send = client[method].bind(client);
    const interrupted = new Promise((resolve) => {
      let commands = 0;
      client[method] = (...args: unknown[]) => {
        if (++commands === 20)
          resolve(fault === 'pauses Redis' ? server.pause() : Object.assign(proxy, { dropsReplies: true }));
        return send(...args);
      };
    });
    await proxy.mend();
    await interrupted;
    await sleep(400);
    server.resume();
    proxy.dropsReplies = false;
    await expectCharged(observer, Object.fromEntries(keys.map((key) => [key, 3])));
  });
});

describe.skipIf(!hasRedis)('arrears', () => {
  it.each(KINDS)('of a %s are dropped once they would no longer count', async (kind) => {
    const { proxy, limiter, observer } = await setUp(
      'ioredis',
      kind,
      { limit: 100, window: '400ms' },
      { instances: 1 },
    );
    await proxy.cut();
    expect((await limiter.consume('k', 100)).allowed).toBe(true);
    await sleep(450);
    await proxy.mend();
    await recovery(limiter, 'k');
    expect(await used(observer, 'k')).toBe(0);
  });

  it.each(['slidingLog', 'slidingWindow'] as const)(
    'of a %s end at their own time, behind later charges',
    async (kind) => {
      const { proxy, limiter, observer } = await setUp('ioredis', kind, {
        limit: 100,
        window: '20s',
        ...(kind === 'slidingWindow' && { segments: 200 }),
      });
      await observer.consume('k', 1);
      await sleep(300);
      await proxy.cut();
      await limiter.consume('k', 20);
      await sleep(1000);
      await observer.consume('k', 70);
      await proxy.mend();
      await expectCharged(observer, { k: 91 });
      const [first, owed, last] = await times(
        3,
        async (index) => (await observer.peek('k', [10, 30, 100][index])).retryAfterMs,
      );
      expect([owed - first > 100, last - owed > 700]).toEqual([true, true]);
    },
  );

  it("go before the key's next call, and not past a reset", async () => {
    const { proxy, limiter, observer } = await setUp(
      'ioredis',
      'fixedWindow',
      { ...ROOMY, limit: 10 },
      { instances: 1 },
    );
    await proxy.cut();
    await limiter.consume('opens the outage');
    await times(2, (index) => limiter.consume(['k', 'reset'][index], 10));
    await proxy.mend();
    await recovery(limiter);
    await limiter.reset('reset');
    expect(await limiter.consume('k')).toEqual(expect.not.objectContaining({ allowed: true }));
    await expectCharged(observer, { k: 10, reset: 0 });
  });

  it('are sent by close, which warns of those that it cannot send', async () => {
    for (const isBack of [true, false]) {
      const { proxy, limiter, observer, warnings } = await setUp('ioredis', 'fixedWindow', ROOMY);
      await proxy.cut();
      await limiter.consume('k', 5);
      if (isBack) await proxy.mend().then(() => recovery(limiter));
      await limiter.close();
      expect([await used(observer, 'k'), warnings.some((text) => /closed with 1 /.test(text))]).toEqual([
        isBack ? 5 : 0,
        !isBack,
      ]);
    }
  });

  it('are bounded: past 100,000 the fallback refuses new keys, and goes on with the others', async () => {
    const { proxy, limiter, warnings } = await setUp('ioredis', 'fixedWindow', { ...ROOMY, maxKeys: 200_000 } as never);
    await proxy.cut();
    let admitted = 0;
    for (let from = 0; from < 101_000; from += 1000)
      admitted += countAllowed(await times(1000, (key) => limiter.consume(from + key)));
    expect([admitted, (await limiter.consume(0)).allowed]).toEqual([100_000, true]);
    expect(warnings.filter((text) => /keeps 100000 charges/.test(text))).toHaveLength(1);
  });
});
