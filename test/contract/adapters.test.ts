// The HTTP and Redis entry points, as a program written against release f6488bd uses them.
import Fastify from 'fastify';
import { describe, expect, it, vi } from 'vitest';
import { concurrency } from 'weirgate';
import { WeirgateStore } from 'weirgate/express-rate-limit';
import { rateLimit as fastifyRateLimit } from 'weirgate/fastify';
import { clientKey } from 'weirgate/http';
import { withRedis } from 'weirgate/redis';
import { forwardedFor, get, perMinute, statuses } from '../http/client.js';
import { FRAMEWORKS, header, type Native, start } from '../http/frameworks.js';
import { hasRedis } from '../redis/server.js';
import { CLIENTS, connect, local, PATIENT, useRedis } from '../redis/setup.js';

describe.each(FRAMEWORKS)('rateLimit on %s', (framework) => {
  it('answers with headers and a problem document', async () => {
    const limiter = perMinute(5);
    const onDenied = vi.fn();
    const app = await start(framework, {
      rules: [{ limiter: () => limiter, key: header('x-user'), cost: () => 3 }],
      headers: ['draft-11', 'draft-6', 'legacy'],
      skip: (request: Native) => header('x-skip')(request) !== undefined,
      onDenied,
    });
    expect(await statuses(app, [{ 'x-user': 'a' }, { 'x-user': 'a', 'x-skip': '1' }, {}])).toEqual([200, 200, 200]);
    const { status, headers, body } = await get(app, { 'x-user': 'a' });
    expect({ status, ...headers }).toMatchObject({
      status: 429,
      'content-type': expect.stringContaining('application/problem+json'),
      'retry-after': '60',
      'ratelimit-policy': '"minute";q=5;w=60',
      ratelimit: '"minute";r=2;t=60',
      'ratelimit-limit': '5',
      'ratelimit-remaining': '2',
      'ratelimit-reset': '60',
      'x-ratelimit-limit': '5',
      'x-ratelimit-remaining': '2',
      'x-ratelimit-reset': expect.stringMatching(/^\d{10}$/),
    });
    expect(JSON.parse(body)).toEqual({
      type: 'https://iana.org/assignments/http-problem-types#quota-exceeded',
      title: 'Too Many Requests',
      status: 429,
      'violated-policies': ['minute'],
    });
    expect(onDenied.mock.calls).toMatchObject([[{}, { deniedBy: ['minute'], retryAfterMs: 60_000 }]]);
  });

  it('counts clients by address', async () => {
    const limiter = perMinute(2);
    limiter.block(clientKey('192.0.2.1'), '1h');
    const app = await start(framework, { rules: [{ limiter, cost: 2 }], trustProxy: 'loopback', ipv6Subnet: 64 });
    const clients = forwardedFor('192.0.2.1', '2001:db8::1', '2001:db8::2', '2001:db8:0:1::1');
    expect(await statuses(app, clients)).toEqual([429, 200, 429, 200]);
    expect(limiter.peek(clientKey('2001:db8::3', 64)).allowed).toBe(false);
  });

  it('refuses nothing in shadow mode, and lets respond write a refusal', async () => {
    const rules = [{ limiter: concurrency({ name: 'jobs', limit: 0 }), key: () => 'all' }];
    expect(await statuses(await start(framework, { rules, shadow: true }), 1)).toEqual([200]);
    const respond = {
      hono: (c: Native, grant: Native) => c.text(grant.deniedBy[0]),
      fetch: (_request: Native, grant: Native) => new Response(grant.deniedBy[0]),
      koa: (_ctx: Native, grant: Native) => grant.deniedBy[0],
      fastify: (_request: Native, _reply: Native, grant: Native) => grant.deniedBy[0],
    }[framework];
    const end = (_request: Native, response: Native, grant: Native) => response.end(grant.deniedBy[0]);
    const answer = await get(await start(framework, { rules, headers: false, respond: respond ?? end }));
    expect([answer.status, answer.body, answer.headers.ratelimit]).toEqual([503, 'jobs', undefined]);
  });
});

it('the Fastify plugin takes a hook, and rules for each route', async () => {
  const app = Fastify();
  await app.register(fastifyRateLimit, { rules: [{ limiter: perMinute(1) }], hook: 'preHandler' });
  app.get('/', () => 'ok');
  app.get('/free', { config: { rateLimit: false } }, () => 'ok');
  app.get('/shut', { config: { rateLimit: { rules: [{ limiter: perMinute(0) }] } } }, () => 'ok');
  const seen = [];
  for (const url of ['/shut', '/', '/', '/free']) seen.push((await app.inject(url)).statusCode);
  expect(seen).toEqual([429, 200, 429, 200]);
});

it('clientKey spells an address as Redis keys hold it', () => {
  expect(clientKey('::ffff:192.0.2.1')).toBe('<ip:192.0.2.1>');
});

it('WeirgateStore counts hits', () => {
  const store = new WeirgateStore({ name: 'contract', windowMs: '1h', maxKeys: 100, ifMissing: 'create' });
  store.init({ windowMs: 3_600_000 });
  expect([store.prefix, store.localKeys]).toEqual(['"contract":', false]);
  for (const key of ['a', 'b', 'c']) store.increment(key);
  expect(store.increment('a')).toEqual({ totalHits: 2, resetTime: expect.any(Date) });
  store.decrement('a');
  store.resetKey('b');
  expect([store.get('a')?.totalHits, store.get('b')]).toEqual([1, undefined]);
  store.resetAll();
  expect(store.get('c')).toBeUndefined();
});

describe.skipIf(!hasRedis).each(CLIENTS)('withRedis on %s', (library) => {
  const redis = useRedis();

  it.each([undefined, 2])('decides, with a lease of %s', async (lease) => {
    const client = connect(library, redis.server.url);
    const rule = local('fixedWindow', { name: 'api', limit: 10 });
    const limiter = withRedis(rule, { client, prefix: `app${lease}`, timeout: PATIENT, lease });
    expect(await limiter.consume('k', 3)).toMatchObject({ allowed: true, capacity: 10, remaining: 7, retryAfterMs: 0 });
    expect([limiter.name, await redis.client.exists(`app${lease}:v1:api:fw3600000:k`)]).toEqual(['api', 1]);
    await (await limiter.reserve('k', 3)).settle(4);
    await (await limiter.acquire('k', { cost: 3, timeout: '1s' })).settle(3);
    expect((await limiter.peek('k')).allowed).toBe(false);
    await limiter.reset('k');
    expect((await limiter.peek('k')).remaining).toBe(10);
    await limiter.block('k', '1h');
    expect((await limiter.consume('k')).allowed).toBe(false);
  });
});

it.each([
  ['local', [true, false]],
  ['allow', [true, true]],
  ['deny', [false, false]],
] as const)('onFailure %s decides when Redis fails', async (onFailure, allowed) => {
  const fail = () => Promise.reject(new Error('down'));
  const client = { on() {}, evalsha: fail, eval: fail };
  const limiter = withRedis(local('fixedWindow', { limit: 1 }), { client, onFailure });
  const decisions = [await limiter.consume(), await limiter.consume()];
  expect(decisions).toMatchObject(allowed.map((each) => ({ allowed: each, degraded: true })));
  await expect(limiter.reset()).rejects.toMatchObject({ code: 'ERR_STORE_UNAVAILABLE', cause: { message: 'down' } });
});
