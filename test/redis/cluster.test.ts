import { Cluster, type Redis } from 'ioredis';
import { afterAll, beforeAll, describe, expect, it, onTestFinished } from 'vitest';
import { reserveAllAsync, withRedis } from 'weirgate/redis';
import { KINDS } from '../conformance/backend.js';
import { HOST, hasRedis, startCluster } from './server.js';
import {
  ALL_CLIENTS,
  CLIENTS,
  catchWarnings,
  connect,
  connectToCluster,
  countAllowed,
  countDegraded,
  local,
  ownProxy,
  PATIENT,
  recovery,
  scriptCalls,
  times,
  used,
} from './setup.js';

const TAGGED_KEYS = Array.from({ length: 30 }, (_, index) => `{same}${index}`);

describe.skipIf(!hasRedis)('Redis Cluster', () => {
  let cluster: Awaited<ReturnType<typeof startCluster>>;
  beforeAll(async () => {
    cluster = await startCluster();
  });
  afterAll(() => cluster.stop());

  const keysOn = (node: number, name: string) =>
    connect('ioredis', cluster.nodes[node].url).keys(`weirgate:v1:${name}:*`);

  const admins = () => cluster.nodes.map(({ url }) => connect('ioredis', url) as Redis);

  describe.each(ALL_CLIENTS)('on %s', (library) => {
    it.each(KINDS)('gives each key of a %s its limit', async (kind) => {
      const options = {
        client: await connectToCluster(library, cluster.nodes),
        timeout: PATIENT,
        onFailure: 'deny',
      } as const;
      const limiter = withRedis(local(kind, { limit: 3 }), options);
      const keys = ['a{b}c', '{}', '}x', '', '{b}', undefined];
      const admitted = await times(keys.length, (index) => times(5, () => limiter.consume(keys[index])));
      expect(admitted.map(countAllowed)).toEqual(keys.map(() => 3));
    });

    it('charges claims in different slots all or not at all', async () => {
      const options = {
        client: await connectToCluster(library, cluster.nodes),
        timeout: PATIENT,
        onFailure: 'deny',
      } as const;
      const [perUser, total] = [1, 10].map((limit) => withRedis(local('fixedWindow', { limit }), options));
      const grants = await times(30, (key) => reserveAllAsync([{ limiter: perUser, key }, { limiter: total }]));
      expect(countAllowed(grants)).toBe(10);
      const charged = await times(30, async (key) => (await perUser.peek(key)).remaining === 0);
      expect(charged).toEqual(grants.map(({ allowed }) => allowed));
    });
  });

  describe.each(CLIENTS)('on %s', (library) => {
    it('makes claims one command if their prefix has a hash tag', async () => {
      const options = { client: await connectToCluster(library, cluster.nodes), timeout: PATIENT, prefix: '{app}' };
      const claims = KINDS.map((kind) => ({ limiter: withRedis(local(kind, { limit: 5 }), options), key: kind }));
      const nodes = admins();
      const commands = async () => (await Promise.all(nodes.map(scriptCalls))).reduce((a, b) => a + b);
      await reserveAllAsync(claims);
      const before = await commands();
      const { reservations } = await reserveAllAsync(claims);
      expect([reservations.map(({ remaining }) => remaining), (await commands()) - before]).toEqual([
        [3, 3, 3, 3, 3],
        1,
      ]);
    });

    it.each(KINDS)('keeps the block of a %s whose slot is migrating, and can lift it', async (kind) => {
      const rule = local(kind, { limit: 3 });
      const limiter = withRedis(rule, {
        client: await connectToCluster(library, cluster.nodes),
        timeout: PATIENT,
        onFailure: 'deny',
      });
      await limiter.block('k', '1h');
      const nodes = admins();
      const stored = await times(3, (node) => keysOn(node, rule.name));
      const owner = stored.findIndex((keys) => keys.length > 0);
      const [source, target] = [nodes[owner], nodes[(owner + 1) % 3]];
      const slot = await source.cluster('KEYSLOT', stored[owner][0]);
      await target.cluster('SETSLOT', slot, 'IMPORTING', await source.cluster('MYID'));
      await source.cluster('SETSLOT', slot, 'MIGRATING', await target.cluster('MYID'));
      try {
        await limiter.block('k', '2h');
        expect((await limiter.consume('k')).retryAfterMs).toBeGreaterThan(7_000_000);
        const [, decision] = await Promise.all([limiter.reset('k'), limiter.peek('k')]);
        expect(decision).toMatchObject({ allowed: true, remaining: 3 });
      } finally {
        for (const node of [source, target]) await node.cluster('SETSLOT', slot, 'STABLE');
      }
    });

    it.each(['{app}', 'plain'])(
      'is exact, and degrades nothing, while the slots of %s move under load',
      async (prefix) => {
        const options = { client: await connectToCluster(library, cluster.nodes), prefix: `${prefix}${library}` };
        const limiters = (['tokenBucket', 'fixedWindow', 'slidingLog'] as const).map((kind) =>
          withRedis(local(kind, { limit: 1000, window: '366d' }), options),
        );
        const [first, second, bystander] = limiters;
        const round = async () => {
          const [grant, decision] = await Promise.all([
            reserveAllAsync([{ limiter: first, cost: 3 }, { limiter: second }]),
            bystander.consume(),
          ]);
          await grant.reservations[0].settle(1);
          expect([grant.allowed, countDegraded([...grant.reservations, decision]), first.stats().available]).toEqual([
            true,
            0,
            true,
          ]);
        };
        await round();
        const nodes = admins();
        const stored = await times(3, (node) => nodes[node].keys(`${options.prefix}:*`));
        const owner = stored.findIndex((keys) => keys.some((key) => key.includes(first.name)));
        const [source, target] = [nodes[owner], nodes[(owner + 1) % 3]];
        const slot = await source.cluster('KEYSLOT', stored[owner].find((key) => key.includes(first.name)) as string);
        await target.cluster('SETSLOT', slot, 'IMPORTING', await source.cluster('MYID'));
        await source.cluster('SETSLOT', slot, 'MIGRATING', await target.cluster('MYID'));
        let rounds = 1;
        for (; (await source.cluster('COUNTKEYSINSLOT', slot)) > 0; rounds++) {
          const [key] = await source.cluster('GETKEYSINSLOT', slot, 1);
          await source.migrate(HOST, target.options.port as number, key, 0, 5000);
          await round();
        }
        for (const node of [target, ...nodes])
          await node.cluster('SETSLOT', slot, 'NODE', await target.cluster('MYID'));
        await round();
        const remaining = await times(3, async (index) => (await limiters[index].peek()).remaining);
        expect(remaining).toEqual(Array(3).fill(1000 - rounds - 1));
      },
    );

    it('spreads keys over the nodes, and degrades only those of a node that is silent', async () => {
      const rule = local('fixedWindow', { name: `spread-${library}`, limit: 100 });
      const client = await connectToCluster(library, cluster.nodes);
      await times(30, (index) => withRedis(rule, { client, timeout: PATIENT }).consume(TAGGED_KEYS[index]));
      const stored = await times(3, (node) => keysOn(node, rule.name));
      expect(Math.min(...stored.map((keys) => keys.length))).toBeGreaterThan(0);

      const limiter = withRedis(rule, { client, timeout: 500 });
      const onSilentNode = TAGGED_KEYS.filter((_, index) => stored[1].some((key) => key.endsWith(`%007d${index}`)));
      cluster.nodes[1].pause();
      onTestFinished(() => void cluster.nodes[1].resume());
      await limiter.consume(onSilentNode[0]);
      const decisions = await times(30, (index) => limiter.consume(TAGGED_KEYS[index]));
      expect(TAGGED_KEYS.filter((_, index) => decisions[index].degraded)).toEqual(onSilentNode);
      cluster.nodes[1].resume();
      await recovery(limiter, onSilentNode[0]);
    });
  });

  it('charges once when a node that ioredis reconnects to has lost a reply', async () => {
    const single = await startCluster(1, ['--cluster-announce-ip', HOST]);
    onTestFinished(async () => void (await single.stop()));
    const [node] = single.nodes;
    const proxy = await ownProxy(node);
    const client = new Cluster([{ host: HOST, port: proxy.port }], {
      natMap: () => ({ host: HOST, port: proxy.port }),
      clusterNodeRetryStrategy() {
        proxy.dropsReplies = false;
        return 20;
      },
    }).on('error', () => {});
    onTestFinished(() => client.disconnect());
    const limiter = withRedis(local('fixedWindow', { limit: 100 }), { client, timeout: PATIENT });
    catchWarnings();
    await recovery(limiter);
    proxy.dropsReplies = true;
    await limiter.consume('k', 10);
    expect(await used(limiter, 'k')).toBe(10);
  });

  it('stops mixing keys when a plain client meets a sharded server', async () => {
    const single = await startCluster(1);
    onTestFinished(async () => void (await single.stop()));
    const client = connect('ioredis', single.nodes[0].url);
    const limiter = withRedis(local('tokenBucket', { limit: 2 }), { client, timeout: PATIENT, onFailure: 'deny' });
    const claims = (index: number) => [10, 11].map((key) => ({ limiter, key: key + 2 * index }));
    expect(countAllowed(await times(9, (index) => reserveAllAsync(claims(index % 3))))).toBe(6);
    expect(countAllowed(await times(30, (index) => limiter.consume(index % 10)))).toBe(20);
  });
});
