// The command with a policy, on a host and on Redis.
import { mkdirSync, symlinkSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { Cluster, Redis } from 'ioredis';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { reserveAll } from 'weirgate';
import { host } from 'weirgate/host';
import { reserveAllAsync } from 'weirgate/redis';
import { hasHost, machine } from '../host/machine.js';
import { runCommand, service } from '../ops/command.js';
import { HOST, hasRedis, startCluster, startRedis } from '../redis/server.js';
import { PATIENT } from '../redis/setup.js';
import { FACTS, fileWith, open, SAMPLE } from './files.js';

const squeezed = (text: string) => text.replace(/ +/g, ' ');
const PASSWORD = 'pass@word/1';

test('check prints the limits of each plan, or the place of a mistake', async () => {
  const { code, stdout } = await runCommand(['check', fileWith(SAMPLE)]);
  expect(code).toBe(0);
  expect(squeezed(stdout)).toContain('requests tokenBucket 1h tenant 60 60 600 (1,000 at once)\n');
  expect(squeezed(stdout)).toContain('monthly fixedWindow month tenant 1,000 1,000 unlimited\n');
  const typo = await runCommand(['check', fileWith(SAMPLE.replace('tenant: acme', 'tenat: acme'))]);
  expect([typo.stdout, typo.stderr]).toEqual(
    [/periodEnd, plan, tenant, tenat, tokens/, /typo: tenant and tenat\./].map((text) => expect.stringMatching(text)),
  );
  const wrong = await runCommand(['check', fileWith(SAMPLE.replace('burst', '"\\e[2J"'))]);
  expect([wrong.code, wrong.stderr]).toEqual([2, expect.stringMatching(/limits.yaml:2:60: "\\u001b\[2J" is not/)]);
});

describe.skipIf(!hasHost)('on a host', () => {
  test("usage shows what a tenant's plan and override allow, and update points to the file", async () => {
    const { directory } = machine();
    const { policy, path } = open(SAMPLE, { host: host('app', { directory }) });
    for (const _ of '123') reserveAll(policy.claims({ ...FACTS, tenant: 'acme', plan: 'pro' }));
    const weirgate = (...args: string[]) => runCommand(['--directory', directory, '--policy', path, ...args]);
    const { stdout, stderr } = await weirgate('usage', 'tenant=acme', 'plan=pro', '--json');
    expect(JSON.parse(stdout).map(({ name, used, limit }) => [name, used, limit])).toEqual([
      ['requests', expect.toBeOneOf([0, 1, 2, 3]), 2000],
      ['tokens', 30, 200_000],
      ['monthly', undefined, null],
      ['upstream', 3, 200],
    ]);
    expect([stderr, (await weirgate('usage', 'tenant=acme')).stderr]).toEqual([
      '',
      expect.stringContaining('plan=NAME'),
    ]);
    expect(await weirgate('usage', 'tenat=acme')).toMatchObject({
      code: 2,
      stderr: expect.stringContaining('"tenant"?'),
    });
    expect(await weirgate('usage', 'plan=gold')).toMatchObject({ code: 2, stderr: expect.stringContaining('no plan') });
    expect(await weirgate('update', 'tokens', '--limit', '5')).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('in its file'),
    });
  });

  test('update says that callers with a view keep their numbers', async () => {
    const { app, weirgate } = await service();
    expect((await weirgate('update', 'api', '--limit', '5')).stderr).toBe('');
    await app.run(({ kept }) => kept.api.with({ limit: 9 }).tryAcquire('k'));
    expect((await weirgate('update', 'api', '--limit', '6')).stderr).toContain('no effect on callers that bring');
  });

  test('an app on Redis that has stopped gets no block in its host file, and no figures from it', async () => {
    const { app, weirgate, json, start } = await service();
    await app.run(
      async ({ kept, load }) =>
        void (await load('weirgate/redis')).withRedis(kept.api, { client: { evalsha() {}, on() {} } }),
    );
    await app.kill();
    expect(await weirgate('block', 'api', 'k', '1h')).toMatchObject({
      code: 1,
      stdout: '',
      stderr: expect.stringContaining('--redis'),
    });
    expect(await json('list')).toMatchObject([{ allowed: null, denied: null, backsRedis: true }]);
    await start().run(({ open }) => void open({ as: 'api', limit: 2, window: '1h', maxKeys: 5000, track: true }));
    expect((await weirgate('block', 'api', 'k', '1h')).code).toBe(0);
  });
});

describe.skipIf(!hasRedis).each(['a server', 'a Cluster'])('on %s', (kind) => {
  let servers: Awaited<ReturnType<typeof startCluster>>;
  beforeAll(async () => {
    const single = kind === 'a server' && (await startRedis());
    servers = single ? { nodes: [single], stop: single.stop } : await startCluster();
    for (const { port } of servers.nodes) {
      const admin = new Redis(port, HOST);
      await admin.call('CONFIG', 'SET', 'requirepass', PASSWORD).finally(() => admin.disconnect());
    }
  });
  afterAll(() => servers.stop());

  /** A project that has only this client. */
  function projectWith(client: string): string {
    const folder = dirname(fileWith(''));
    mkdirSync(join(folder, 'node_modules'));
    symlinkSync(resolve('node_modules', client), join(folder, 'node_modules', client));
    return folder;
  }

  test.each(['ioredis', 'redis'])('with %s it looks and steers, and shows no password', async (library) => {
    const [{ port }] = servers.nodes;
    const client =
      kind === 'a server'
        ? new Redis(port, HOST, { password: PASSWORD })
        : new Cluster([{ host: HOST, port }], { redisOptions: { password: PASSWORD } });
    onTestFinished(() => client.disconnect());
    const prefix = `[${library}]`;
    const { policy, path } = open(SAMPLE, { redis: { client, prefix, timeout: PATIENT } });
    const call = async (tenant: string, tokens = 10) =>
      (await reserveAllAsync(policy.claims({ ...FACTS, tenant, tokens }))).deniedBy;
    for (const [tokens, tenant] of [...'abcdefg', '{x}%'].entries()) await call(tenant, 1 + tokens);

    const url = `redis://:${encodeURIComponent(PASSWORD)}@${HOST}:${port}`;
    const options = { cwd: projectWith(library), env: { REDIS_URL: url } };
    const run = (...args: string[]) => runCommand(['--policy', path, '--prefix', prefix, ...args], options);
    const json = async (...args: string[]) => JSON.parse((await run('--json', ...args)).stdout);
    expect((await json('list')).find(({ name }) => name === 'tokens')).toMatchObject({ limit: 10_000, keys: 8 });
    expect(await json('top', 'tokens', '--count', '2')).toMatchObject([
      { key: '{x}%', used: 8 },
      { key: 'g', used: 7 },
    ]);
    expect((await json('usage', 'tenant=c', 'plan=pro'))[1]).toMatchObject({
      name: 'tokens',
      used: 3,
      capacity: 200_000,
    });
    expect((await run('block', 'per-ip', FACTS.ip, '1h')).stdout).toBe('<ip:192.0.2.1> is blocked for 1h.\n');
    expect([await call('a'), (await json('peek', 'per-ip', FACTS.ip)).cause]).toEqual([['per-ip'], 'blocked']);
    expect(await json('reset', 'per-ip', FACTS.ip)).toMatchObject({ wasBlocked: true });
    await expect.poll(() => call('a')).toEqual([]);

    if (kind === 'a Cluster') return;
    const wrongUrls = [url.replace('word', 'wrong'), `redis://:${PASSWORD}@${HOST}:${port}`.replace('@', '/')];
    const failures = await Promise.all([...wrongUrls.map((each) => run('list', '--redis', each)), run('list', url)]);
    expect(failures.map(({ code, stderr }) => [code, /pass(%40|.word)/.test(stderr)])).toEqual([
      [1, false],
      [2, false],
      [2, false],
    ]);
  });
});
