// A host limiter as the local limiter of `withRedis`: the processes of a machine stand in for Redis as one.
import { describe, expect, it, vi } from 'vitest';
import { fixedWindow } from 'weirgate';
import { host } from 'weirgate/host';
import { withRedis } from 'weirgate/redis';
import { moveToRedis } from '../../examples/recipes/host-to-redis.js';
import { KINDS, optionsFor } from '../conformance/backend.js';
import { hasRedis } from '../redis/server.js';
import { connect, ownServer, PATIENT } from '../redis/setup.js';
import { hasHost, machine, type Process } from './machine.js';

/** Two processes of one machine. Their clients fail at once when the server is gone, so nothing waits for a timeout. */
async function setUp(rule: object, options: object = {}) {
  const server = await ownServer();
  const { start } = machine();
  const processes = [start(), start()];
  const connect = (each: Process) =>
    each.run(
      async ({ load, open, kept }, input) => {
        const [{ Redis }, { withRedis }] = await Promise.all([load('ioredis'), load('weirgate/redis')]);
        const client = new Redis(input.url, { retryStrategy: () => null }).on('error', () => {});
        kept.remote = withRedis(open(input.rule), { client, ...input.options });
      },
      { url: server.url, rule: { maxKeys: 100, ...rule }, options: { timeout: PATIENT, ...options } },
    );
  await Promise.all(processes.map(connect));

  /** Of a hundred calls at once in each process. */
  async function admitted(key: string) {
    const ask = (each: Process) =>
      each.run(({ kept }, key) => Promise.all(Array.from({ length: 100 }, () => kept.remote.consume(key))), key);
    const passed = (await Promise.all(processes.map(ask))).flat().filter(({ allowed }) => allowed);
    return { passed: passed.length, degraded: passed.filter(({ degraded }) => degraded).length };
  }
  return { server, processes, admitted };
}

describe.runIf(hasHost && hasRedis)('withRedis over a host limiter', () => {
  it.each([...KINDS.map((kind) => [kind, undefined] as const), ['tokenBucket', 5] as const])(
    "a %s (lease %s) follows either process's update, and in an outage admits the machine's share once",
    async (kind, lease) => {
      const room = kind === 'slidingLog' && { maxLimit: 40 };
      const rule = { kind, window: '1d', ...room, ...optionsFor(kind, { limit: 30 }) };
      const { server, processes, admitted } = await setUp(rule, { instances: 2, lease });
      expect(await admitted('first')).toEqual({ passed: 30, degraded: 0 });
      await processes[0].run(({ open }, numbers) => open().update(numbers), optionsFor(kind, { limit: 40 }));
      expect(await admitted('second')).toEqual({ passed: 40, degraded: 0 });
      await server.kill();
      expect(await admitted('second')).toEqual({ passed: 0, degraded: 0 });
      expect(await admitted('third')).toEqual({ passed: 20, degraded: 20 });
    },
  );

  it("in an outage the permits are the machine's, and a killed process's go to a waiter in another", async () => {
    const { server, processes } = await setUp({ kind: 'concurrency', limit: 2 }, { instances: 1 });
    const [holder, waiter] = processes;
    await server.kill();
    await holder.run(async ({ kept }) => {
      kept.permit = await kept.remote.acquire('db', { cost: 2 });
    });
    await waiter.run(({ kept }) => {
      kept.remote.acquire('db').then(({ degraded }) => Object.assign(kept, { served: { degraded } }));
    });
    const tryNow = waiter.run(({ kept }) => kept.remote.acquire('db', { timeout: 50 }).then(() => 'served'));
    await expect(tryNow).rejects.toMatchObject({ code: 'ERR_TIMEOUT' });
    await holder.kill();
    await vi.waitFor(
      async () => expect(await waiter.run(({ kept }) => kept.served)).toEqual({ degraded: true }),
      10_000,
    );
  });
});

describe.skipIf(!hasHost || !hasRedis)('the recipe that moves use to Redis', () => {
  it("adds each machine's use there, once", async () => {
    const client = connect('ioredis', (await ownServer()).url);
    const create = () => fixedWindow({ name: 'monthly', limit: 1000, calendar: 'month' });
    const onRedis = withRedis(create(), { client, timeout: PATIENT });
    const tenants = [{ id: 'acme' }, { id: 'globex', periodEnd: Date.now() + 5e8 }, { id: 'idle' }];
    for (const { directory } of [machine(), machine()]) {
      const onHost = host('app', { directory }).shared('monthly', create);
      onHost.consume('acme', 100);
      onHost.with({ limit: 5000, resetAt: tenants[1].periodEnd }).consume('globex', 2000);
      for (const _ of [1, 2]) await moveToRedis(onHost, onRedis, tenants);
    }
    const states = await Promise.all(tenants.map(({ id }) => onRedis.with({ limit: 5000 }).peek(id)));
    expect(states.map(({ remaining }) => remaining)).toEqual([4800, 1000, 5000]);
    expect(states[1].resetAfterMs / 1e8).toBeCloseTo(5, 2);
  });
});
