// Failovers under load, counted against the bounds in docs/redis.md. They are slow, so `npm run test:failover` runs them.
import { setTimeout as sleep } from 'node:timers/promises';
import { Redis } from 'ioredis';
import OldestRedis from 'ioredis-oldest';
import { createSentinel } from 'redis';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { withRedis } from 'weirgate/redis';
import { HOST, hasRedis, startCluster, startSentinel } from './server.js';
import {
  ALL_CLIENTS,
  CLIENTS,
  catchWarnings,
  connect,
  connectToCluster,
  type Library,
  local,
  ownProxy,
  ownServer,
  PATIENT,
  recovery,
  type Server,
  times,
} from './setup.js';

const LIMIT = 400;
const MACHINES = 2;
const LEASE = 10;
const SYNCS_AT_ONCE = ['--repl-diskless-sync-delay', '0'];
const until = (condition: () => unknown) => vi.waitUntil(condition, { timeout: 40_000, interval: 50 });
const admin = (server: Server) => connect('ioredis', server.url) as Redis;

type Client = Parameters<typeof withRedis>[1]['client'];

/** Two machines on one rule, with a key that is used up and one that is in steady use. */
async function startLoad(label: string, client: Client, lease: number | undefined) {
  // The hash tag puts all keys on the one node that fails.
  const options = { client, lease, instances: MACHINES, prefix: '{app}', timeout: 300 };
  const machines = Array.from({ length: MACHINES }, () =>
    withRedis(local('fixedWindow', { name: label, limit: LIMIT }), options),
  );
  await recovery(machines[0]);
  for (const machine of machines) await times(LIMIT + 1, () => machine.consume('spent'));
  const counts = { label, byRedis: 0, byFallback: 0, ofSpentKey: 0 };
  async function decide(machine: (typeof machines)[0]) {
    const [steady, spent] = await Promise.all([machine.consume('steady'), machine.consume('spent')]);
    if (steady.allowed) counts[steady.degraded ? 'byFallback' : 'byRedis']++;
    if (spent.allowed) counts.ofSpentKey++;
    return steady;
  }
  let isOver = false;
  const lanes = times(MACHINES, async (index) => {
    for (; !isOver; await sleep(10)) await decide(machines[index]);
  });
  async function finish() {
    await until(async () =>
      (await times(MACHINES, (index) => decide(machines[index]))).every((each) => !each.degraded),
    );
    isOver = true;
    await lanes;
    // A client may reconnect once more, when it hears of the failover that it has already followed.
    await until(async () => {
      const decisions = await times(LIMIT, (index) => decide(machines[index % MACHINES]));
      return decisions.every(({ allowed, degraded }) => !allowed && !degraded) && machines[0].stats().available;
    });
  }
  onTestFinished(() => {
    isOver = true;
  });
  return { counts, finish, lease };
}

/** `secure` makes what Redis has now survive. What it admits from then until `fail` has ended may be forgotten. */
async function failOver(clients: [string, Client][], secure: () => unknown, fail: () => unknown, mend = () => {}) {
  catchWarnings();
  const loads = await Promise.all(
    clients.flatMap(([name, client]) =>
      [undefined, LEASE].map((lease) => startLoad(`${name}, lease ${lease}`, client, lease)),
    ),
  );
  await sleep(200);
  const secured = loads.map(({ counts }) => counts.byRedis);
  await secure();
  await fail();
  await until(() => loads.every(({ counts }) => counts.byFallback > 0));
  const forgettable = loads.map(({ counts }, index) => counts.byRedis - secured[index]);
  await mend();
  await Promise.all(loads.map(({ finish }) => finish()));
  for (const [index, { counts, lease = 0 }] of loads.entries()) {
    const { label, byRedis, byFallback, ofSpentKey } = counts;
    expect(ofSpentKey, label).toBe(0);
    expect(byFallback, label).toBeLessThanOrEqual(MACHINES * Math.ceil(LIMIT / MACHINES));
    expect(byRedis, label).toBeLessThanOrEqual(LIMIT + forgettable[index]);
    // Redis is told what the fallback admitted, and counts it once. A lease may not find its way back.
    expect(byRedis + byFallback, label).toBeGreaterThanOrEqual(LIMIT - MACHINES * (1 + 2 * lease));
  }
}

async function connectToSentinel(library: Library, { host, port }: Server): Promise<Client> {
  if (library.startsWith('ioredis')) {
    const Client = library === 'ioredis' ? Redis : OldestRedis;
    const options = { sentinels: [{ host, port }], name: 'main', failoverDetector: true, retryStrategy: () => 50 };
    const client = new Client(options).on('error', () => {});
    // ioredis ends for good if it hears of the failover while it is reconnecting.
    client.on('end', () => client.connect().catch(() => {}));
    onTestFinished(() => client.removeAllListeners('end').disconnect());
    return client;
  }
  const client = createSentinel({ name: 'main', sentinelRootNodes: [{ host, port }] }).on('error', () => {});
  onTestFinished(() => client.destroy());
  return client.connect();
}

async function ownSentinel(port: number, downAfterMs?: number): Promise<Server> {
  const sentinel = await startSentinel(port, downAfterMs);
  onTestFinished(() => sentinel.stop());
  return sentinel;
}

function untilSynced(replica: Server): Promise<unknown> {
  const client = admin(replica);
  return until(async () => (await client.info('replication')).includes('master_link_status:up'));
}

/** `WAIT` covers only its own connection's writes, and with them all that came before. */
async function replicate(primary: Redis): Promise<void> {
  await primary.set('{app}:marker', 1);
  expect(await primary.wait(1, 10_000)).toBe(1);
}

describe.skipIf(!hasRedis)('the limit holds within its bound', () => {
  it('when a plain Redis is killed, and restarts from its log', async () => {
    const server = await ownServer(['--appendonly', 'yes']);
    const clients = ALL_CLIENTS.map((library): [string, Client] => [library, connect(library, server.url)]);
    await failOver(clients, () => {}, server.kill, server.restart);
  });

  // node-redis 4 has no Sentinel client.
  it.each(['kill', 'pause'] as const)('when Sentinel replaces a primary after a %s', async (mishap) => {
    const primary = await ownServer(SYNCS_AT_ONCE);
    await untilSynced(await ownServer(['--replicaof', HOST, `${primary.port}`]));
    const sentinel = await ownSentinel(primary.port, 1000);
    const watcher = admin(sentinel);
    await until(async () => `${await watcher.call('SENTINEL', 'REPLICAS', 'main')}`.includes('master-link-status,ok'));
    const libraries = [...CLIENTS, 'ioredis 5.0.0'] as const;
    const clients = await times(
      3,
      async (index): Promise<[string, Client]> => [
        libraries[index],
        await connectToSentinel(libraries[index], sentinel),
      ],
    );
    await failOver(clients, () => replicate(admin(primary)), primary[mishap]);
  });

  // node-redis 4.0.0 asks for the slots again only after a redirection, and so never leaves a dead master.
  it('when a Cluster replaces a master that was killed', async () => {
    const settings = [...SYNCS_AT_ONCE, '--cluster-node-timeout', '1000'];
    const cluster = await startCluster(3, settings);
    onTestFinished(async () => void (await cluster.stop()));
    const slot = await admin(cluster.nodes[0]).cluster('KEYSLOT', '{app}');
    const master = cluster.nodes[Math.floor((slot * 3) / 16_384)];
    const replica = await ownServer(settings, true);
    const [masterId, replicaAdmin] = [await admin(master).cluster('MYID'), admin(replica)];
    for (const { port, busPort } of cluster.nodes) await replicaAdmin.call('CLUSTER', 'MEET', HOST, port, busPort);
    await until(() => replicaAdmin.cluster('REPLICATE', masterId).catch(() => false));
    await untilSynced(replica);
    for (const node of cluster.nodes.map(admin))
      await until(async () => `${await node.cluster('NODES')}`.includes('slave'));
    const libraries = [...CLIENTS, 'ioredis 5.0.0'] as const;
    const clients = await times(
      3,
      async (index): Promise<[string, Client]> => [
        libraries[index],
        await connectToCluster(libraries[index], cluster.nodes),
      ],
    );
    await failOver(clients, () => replicate(admin(master)), master.kill);
  });
});

describe.skipIf(!hasRedis).each(CLIENTS)('a Sentinel client of %s', (library) => {
  it('charges once for a call that it sends again after a lost reply', async () => {
    const server = await ownServer();
    const proxy = await ownProxy(server);
    const sentinel = await ownSentinel(Number(new URL(proxy.url).port), 30_000);
    const rule = local('fixedWindow', { limit: 10 });
    const limiter = withRedis(rule, { client: await connectToSentinel(library, sentinel), timeout: PATIENT });
    const direct = withRedis(rule, { client: admin(server), timeout: PATIENT });
    catchWarnings();
    await recovery(limiter);
    proxy.dropsReplies = true;
    const decision = limiter.consume('k');
    await until(async () => (await direct.peek('k')).remaining < 10);
    proxy.dropsReplies = false;
    // A client that sends it again gets the first reply.
    const { allowed, degraded } = await decision;
    expect(allowed).toBe(!degraded);
    await recovery(limiter);
    expect((await direct.peek('k')).remaining).toBe(9);
  });
});
