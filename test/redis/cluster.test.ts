import { Cluster } from 'ioredis';
import { createCluster } from 'redis';
import { afterAll, beforeAll, describe, expect, it, onTestFinished } from 'vitest';
import { withRedis } from 'weirgate/redis';
import { KINDS } from '../conformance/backend.js';
import { hasRedis, startCluster } from './server.js';
import { CLIENTS, connect, countAllowed, local, PATIENT, recovery, times } from './setup.js';

const TAGGED_KEYS = Array.from({ length: 30 }, (_, index) => `{same}${index}`);

describe.skipIf(!hasRedis)('Redis Cluster', () => {
  let cluster: Awaited<ReturnType<typeof startCluster>>;
  beforeAll(async () => {
    cluster = await startCluster();
  });
  afterAll(() => cluster.stop());

  async function connectToCluster(library: (typeof CLIENTS)[number]) {
    const { host, port, url } = cluster.nodes[0];
    if (library === 'ioredis') {
      const client = new Cluster([{ host, port }]);
      onTestFinished(() => client.disconnect());
      await client.ping();
      return client;
    }
    const client = await createCluster({ rootNodes: [{ url }] }).connect();
    onTestFinished(() => client.destroy());
    return client;
  }

  const keysOn = (node: number, name: string) =>
    connect('ioredis', cluster.nodes[node].url).keys(`weirgate:v1:${name}:*`);

  describe.each(CLIENTS)('on %s', (library) => {
    it.each(KINDS)('gives each key of a %s its limit', async (kind) => {
      const options = { client: await connectToCluster(library), timeout: PATIENT, onFailure: 'deny' } as const;
      const limiter = withRedis(local(kind, { limit: 3 }), options);
      const keys = ['a{b}c', '{}', '}x', '', '{b}', undefined];
      const admitted = await times(keys.length, (index) => times(5, () => limiter.consume(keys[index])));
      expect(admitted.map(countAllowed)).toEqual(keys.map(() => 3));
    });

    it('spreads keys over the nodes, and degrades only those of a node that is silent', async () => {
      const rule = local('fixedWindow', { name: `spread-${library}`, limit: 100 });
      const client = await connectToCluster(library);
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

  it('stops mixing keys when a plain client meets a sharded server', async () => {
    const single = await startCluster(1);
    onTestFinished(async () => void (await single.stop()));
    const client = connect('ioredis', single.nodes[0].url);
    const limiter = withRedis(local('tokenBucket', { limit: 2 }), { client, timeout: PATIENT, onFailure: 'deny' });
    expect(countAllowed(await times(30, (index) => limiter.consume(index % 10)))).toBe(20);
  });
});
