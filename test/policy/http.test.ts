// A policy behind every adapter, and on every store.
import { readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import express from 'express';
import { describe, expect, test, vi } from 'vitest';
import { host } from 'weirgate/host';
import { grantOf, rateLimit } from 'weirgate/http';
import { reserveAllAsync } from 'weirgate/redis';
import { createGuard } from '../../examples/recipes/nginx/guard.js';
import { hasHost, machine } from '../host/machine.js';
import { eventually, get, items, perMinute, statuses } from '../http/client.js';
import { serve } from '../http/core.js';
import { FRAMEWORKS, header, listen, start } from '../http/frameworks.js';
import { hasNginx, startNginx } from '../http/nginx.js';
import { hasRedis } from '../redis/server.js';
import { PATIENT, useRedis } from '../redis/setup.js';
import { FACTS, hourly, open, SAMPLE } from './files.js';

const POLICY = `limits:
  pages: { algorithm: slidingLog, limit: 1, window: 1h, per: ip, when: { method: GET, path: /page/:id } }
  calls: { algorithm: fixedWindow, limit: 2, window: 1h, per: tenant }
  trial: { algorithm: fixedWindow, limit: 1, window: 1h, per: tenant, shadow: true }
  open: { algorithm: concurrency, limit: 1, per: all }
plans: { free: {}, pro: { calls: 3 } }
`;
const facts = async (request) => ({
  tenant: header('x-tenant')(request) ?? null,
  plan: header('x-plan')(request) ?? null,
});

describe.each(FRAMEWORKS)('%s', (framework) => {
  test('supplies the address, method and path', async () => {
    const app = await start(framework, { policy: open(POLICY).policy, facts });
    const seen = [];
    for (const path of ['/page/1', '/other', '/PAGE/%32/?a=b']) seen.push((await get(app, {}, path)).status);
    expect(seen).toEqual([200, 200, 429]);
  });

  test('charges nothing if onDenied fails on a limit in shadow', async () => {
    const { policy } = open(POLICY);
    const app = await start(framework, { policy, facts, onDenied: () => Promise.reject(new Error('no log')) });
    expect(await statuses(app, Array(3).fill({ 'x-tenant': 't' }))).toEqual([200, 500, 500]);
    expect([policy.limiter('open').inFlight('all'), policy.limiter('calls').peek('t').remaining]).toEqual([0, 1]);
  });

  test('holds a plan, beside rules, and tells only onDenied of a limit in shadow', async () => {
    const onDenied = vi.fn();
    const app = await start(framework, {
      policy: open(POLICY).policy,
      facts,
      rules: [{ limiter: perMinute(9) }],
      onDenied,
    });
    const pro = { 'x-tenant': 't', 'x-plan': 'pro' };
    expect(items((await get(app, pro)).headers.ratelimit).map(([name]) => name)).toEqual(['calls', 'open', 'minute']);
    expect(await statuses(app, [pro, pro, pro, { 'x-plan': 'gold' }])).toEqual([200, 200, 429, 500]);
    expect(onDenied.mock.calls.map(([, { allowed, deniedBy }]) => `${allowed} ${deniedBy}`)).toEqual([
      'true trial',
      'true trial',
      'false calls',
    ]);
  });
});

test('a mounted app goes by the whole path, and a handler can settle any name', async () => {
  const { policy } = open(hourly({ a: 9 }, ', cost: 5, when: { path: /v1/chat }'));
  const router = express.Router().use(rateLimit({ policy, facts: () => ({ tenant: 't' }) }), (request, response) => {
    grantOf(request).settle('a', 2);
    response.end();
  });
  const port = await listen(createServer(express().use('/v1', router)));
  expect([(await get({ port }, {}, '/v1/chat')).status, (await get({ port }, {}, '/v1/other')).status]).toEqual([
    200, 200,
  ]);
  expect(policy.limiter('a').peek('t').remaining).toBe(7);
});

test('requests wait for a policy in fair shares, and a limit on all is a 503', async () => {
  const { policy } = open('limits: { open: { algorithm: concurrency, limit: 1, per: all } }');
  const permit = policy.limiter('open').tryAcquire('all');
  expect((await serve({ policy })()).status).toBe(503);
  const [send, order] = [serve({ policy, wait: '20s', tenant: ({ name }) => name }), []];
  const all = [...'aaab'].map((name) => send({ name }).then(() => order.push(name)));
  permit.release();
  await Promise.all(all);
  expect(order.join('')).toBe('abaa');
});

test('facts need a policy', () => {
  expect(() => rateLimit({ rules: [], facts } as never)).toThrow('loadPolicy');
  expect(() => rateLimit({ policy: 'limits.yaml' } as never)).toThrow('loadPolicy');
});

describe.skipIf(!hasRedis)('on Redis', () => {
  const redis = useRedis();

  test.each([false, true].slice(0, hasHost ? 2 : 1))(
    'two machines share each limit, with a host: %s',
    async (isHosted) => {
      const options = { client: redis.client, prefix: `${isHosted}`, timeout: PATIENT, permitTtl: '1 min' };
      const [first, second] = [0, 1].map(() =>
        open(SAMPLE, { redis: options, ...(isHosted && { host: host('app', { directory: machine().directory }) }) }),
      );
      const facts = { ...FACTS, tokens: 1000, path: '/export/1' };
      const grants = await Promise.all(
        Array.from({ length: 14 }, (_, index) => reserveAllAsync([first, second][index % 2].policy.claims(facts))),
      );
      expect(grants.filter(({ allowed }) => allowed).length).toBe(10);
      expect(await first.policy.limiter('upstream').inFlight('all')).toBe(10);
      second.edit(SAMPLE.replace('limit: 10000', 'limit: 11000'));
      const more = [
        await reserveAllAsync(second.policy.claims(facts)),
        await reserveAllAsync(second.policy.claims(facts)),
      ];
      expect(more.map(({ deniedBy }) => deniedBy)).toEqual([[], ['tokens']]);
      await eventually(
        () => first.policy.limiter('exports').stats().denied + second.policy.limiter('exports').stats().denied,
        8,
      );
    },
  );
});

test.skipIf(!hasNginx)('the recipe for nginx limits a service behind it', async () => {
  const folder = new URL('../../examples/recipes/nginx/', import.meta.url);
  const guardPort = await listen(createGuard(open(readFileSync(new URL('limits.yaml', folder), 'utf8')).policy));
  const servicePort = await listen(
    createServer((request, response) => response.writeHead(request.url === '/secret' ? 403 : 200).end('service')),
  );
  const locations = readFileSync(new URL('locations.conf', folder), 'utf8');
  const nginx = await startNginx(locations.replace(':3000', `:${guardPort}`).replace(':8080', `:${servicePort}`));
  const spoofing = (last: number) => ({ 'x-forwarded-for': `192.0.2.${last}`, 'x-original-uri': '/' });
  expect(await statuses(nginx, [1, 2, 3].map(spoofing), '/search?q=1')).toEqual([200, 200, 200]);
  const [refused, other, secret] = [
    await get(nginx, spoofing(4), '/Search/'),
    await get(nginx),
    await get(nginx, {}, '/secret'),
  ];
  expect([refused.status, Number(refused.headers['retry-after']) > 0, secret.status]).toEqual([429, true, 403]);
  expect([other.body, items(other.headers.ratelimit)[0][0]]).toEqual(['service', 'per-ip']);
});
