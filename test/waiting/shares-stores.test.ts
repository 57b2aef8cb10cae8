// Fair shares on the stores that run on real time. These judge the order of a backlog, which no speed changes.
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { concurrency, tokenBucket } from 'weirgate';
import { host } from 'weirgate/host';
import { withRedis } from 'weirgate/redis';
import { hasHost, machine } from '../host/machine.js';
import { hasRedis } from '../redis/server.js';
import { PATIENT, useRedis } from '../redis/setup.js';

const RULES = {
  concurrency: (name) => concurrency({ name, limit: 8, maxKeys: 2 }),
  tokenBucket: (name) => tokenBucket({ name, limit: 500, window: '1s', burst: 4, maxKeys: 2 }),
};

function backlogTests(open) {
  /** The tenants in the order in which they pass. All come while none can. */
  async function orderOf(kind: string, tenants: string[], weights = {}): Promise<string[]> {
    const [limiter, order] = [open(() => RULES[kind](`${Math.random()}`)), [] as string[]];
    const permits = await (kind === 'concurrency' ? limiter.acquire('all', { cost: 8 }) : limiter.block('all', '1h'));
    const all = tenants.map(async (tenant) => {
      const held = await limiter.acquire('all', { tenant, weight: weights[tenant] });
      order.push(tenant);
      await sleep(5);
      await held.release?.();
    });
    await sleep(100);
    await (kind === 'concurrency' ? permits.release() : limiter.reset('all'));
    await Promise.all(all);
    return order;
  }

  test.each(Object.keys(RULES))('quiet tenants overtake a flood on a %s', async (kind) => {
    const order = await orderOf(kind, [...Array(150).fill('flood'), ...'abcdefghi']);
    expect(order.findLastIndex((tenant) => tenant !== 'flood')).toBeLessThan(25);
  });

  test.each(Object.keys(RULES))('two floods split a %s by weight', async (kind) => {
    const order = await orderOf(kind, [...Array(200).fill('light'), ...Array(200).fill('heavy')], { heavy: 3 });
    const heavy = order.slice(0, 240).filter((tenant) => tenant === 'heavy').length;
    expect(Math.abs(heavy / 180 - 1)).toBeLessThan(0.1);
  });
}

describe.skipIf(!hasRedis)('on Redis', () => {
  const redis = useRedis();
  backlogTests((create) => withRedis(create(), { client: redis.client, timeout: PATIENT }));
});

describe.skipIf(!hasHost)('on a host', () => {
  backlogTests((create) => host('app', { directory: machine().directory }).shared('limit', create));

  test('a quiet tenant does not wait out the backlog of a flood in another process', async () => {
    const { start } = machine();
    const [flooded, quiet] = [start(), start()];
    const rule = { kind: 'concurrency', limit: 4 };
    await quiet.run(({ open }, rule) => void open(rule), rule);
    await flooded.run(({ open }, rule) => {
      globalThis.started = 0;
      const work = () => ++globalThis.started && new Promise((resolve) => setTimeout(resolve, 20));
      for (let call = 0; call < 5000; call++) open(rule).run('all', work, { tenant: `flood ${call % 7}` });
    }, rule);
    await quiet.run(
      ({ open }, rule) => Promise.all([...'abc'].map((tenant) => open(rule).run('all', () => {}, { tenant }))),
      rule,
    );
    expect(await flooded.run(() => globalThis.started)).toBeLessThan(2500);
  });
});
