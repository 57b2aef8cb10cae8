// What is particular to each framework.
import { once } from 'node:events';
import { createServer, request as send } from 'node:http';
import express from 'express';
import Fastify, { type FastifyInstance } from 'fastify';
import { Hono } from 'hono';
import Koa from 'koa';
import { describe, expect, test } from 'vitest';
import { concurrency } from 'weirgate';
import { rateLimit as fastifyRateLimit } from 'weirgate/fastify';
import { rateLimit as honoRateLimit } from 'weirgate/hono';
import { clientKey, rateLimit } from 'weirgate/http';
import { rateLimit as koaRateLimit } from 'weirgate/koa';
import { eventually, forwardedFor, get, items, perMinute, statuses } from './client.js';
import { listen, type Native } from './frameworks.js';

const only = (limit: number, name?: string) => ({ rules: [{ limiter: perMinute(limit, name) }] });
const ok = () => 'ok';

describe('Express', () => {
  async function serve(...middleware: Native[]) {
    const app = express().set('trust proxy', 1);
    return { port: await listen(createServer(app.use(...middleware, (_: Native, res: Native) => res.end()))) };
  }

  test("the application's trust proxy decides, unless trustProxy is given", async () => {
    const requests = forwardedFor('192.0.2.1', '192.0.2.2', '192.0.2.1');
    expect(await statuses(await serve(rateLimit(only(1))), requests)).toEqual([200, 200, 429]);
    expect(await statuses(await serve(rateLimit({ ...only(1), trustProxy: false })), requests)).toEqual([
      200, 429, 429,
    ]);
  });

  test("clients that share a proxy's connection keep their own keys", async () => {
    const ports = new Set();
    const notePort = (request: Native, _: Native, next: Native) => next(void ports.add(request.socket.remotePort));
    const { port } = await serve(notePort, rateLimit(only(1)));
    const seen = [];
    for (const headers of forwardedFor('192.0.2.1', '192.0.2.2', '192.0.2.3', '192.0.2.4', '192.0.2.1')) {
      const response = await fetch(`http://127.0.0.1:${port}/`, { headers });
      await response.text();
      seen.push(response.status);
    }
    expect(seen).toEqual([200, 200, 200, 200, 429]);
    expect(ports.size).toBeLessThan(4);
  });

  test('stacked middleware add to the lists and keep the tighter single values', async () => {
    const headers = ['draft-11', 'legacy'] as const;
    const app = await serve(rateLimit({ ...only(3, 'outer'), headers }), rateLimit({ ...only(9, 'inner'), headers }));
    const response = await get(app);
    expect(items(response.headers.ratelimit).map(([name]) => name)).toEqual(['outer', 'inner']);
    expect(response.headers['x-ratelimit-remaining']).toBe('2');
  });

  test('a request whose body was abandoned, and so has no socket, is counted by its address and returns its permit', async () => {
    const limiter = concurrency({ limit: 1, maxKeys: 1 });
    const abandonBody = async (request: Native, _: Native, next: Native) => {
      for await (const _chunk of request) break;
      next(request.socket === null ? undefined : new Error('The socket is still there'));
    };
    const perIp = perMinute(5);
    const { port } = await serve(abandonBody, rateLimit({ rules: [{ limiter, key: 'all' }, { limiter: perIp }] }));
    const headers = { 'x-forwarded-for': '192.0.2.1' };
    const upload = send({ host: '127.0.0.1', port, method: 'POST', headers, agent: false }).on('error', () => {});
    upload.write('half');
    expect((await once(upload, 'response'))[0].statusCode).toBe(200);
    await eventually(() => limiter.stats().keys, 0);
    expect([limiter.stats().allowed, perIp.peek(clientKey('192.0.2.1')).remaining]).toEqual([1, 4]);
  });

  test('a response that has already ended takes no headers and keeps no permit', async () => {
    const limiter = concurrency({ limit: 1, maxKeys: 1 });
    const answerFirst = (_: Native, response: Native, next: Native) => response.end('early', next);
    const app = await serve(answerFirst, rateLimit({ rules: [{ limiter, key: ok }] }));
    expect((await get(app)).body).toBe('early');
    await eventually(() => limiter.stats().allowed, 1);
    expect(limiter.inFlight(ok())).toBe(0);
  });
});

describe('Fastify', () => {
  async function inject(app: FastifyInstance, ...urls: string[]) {
    const seen = [];
    for (const url of urls) seen.push((await app.inject(url)).statusCode);
    return seen;
  }

  test('it covers the scope that registers it and those within, and no other', async () => {
    const app = Fastify().get('/outside', ok);
    app.register(async (scope) => {
      scope.register(fastifyRateLimit, only(1)).get('/own', ok);
      scope.register(async (child) => void child.get('/child', ok));
    });
    expect(await inject(app, '/outside', '/own', '/own', '/child', '/outside')).toEqual([200, 200, 429, 429, 200]);
  });

  test("it takes Fastify's own options of register", async () => {
    const options = { ...only(1), logLevel: 'warn', logSerializers: {}, prefix: '/v1' } as const;
    expect(await inject(Fastify().register(fastifyRateLimit, options), '/', '/')).toEqual([404, 429]);
  });

  test('a Response that respond returns is no 200', async () => {
    const app = Fastify().register(fastifyRateLimit, { ...only(0), respond: () => new Response('slow down') });
    expect(await inject(app, '/')).toEqual([429]);
  });

  test('at the root it covers unknown paths too', async () => {
    expect(await inject(Fastify().register(fastifyRateLimit, only(1)), '/a', '/b')).toEqual([404, 429]);
  });

  test('a route is exempt, or adds rules to the one decision', async () => {
    const app = Fastify().register(fastifyRateLimit, only(2)).get('/', ok);
    app.get('/health', { config: { rateLimit: false } }, ok).get('/login', { config: { rateLimit: only(1) } }, ok);
    expect(await inject(app, '/login', '/login', '/', '/', '/health')).toEqual([200, 429, 200, 429, 200]);
  });

  test("registered twice, it charges a route's rules once, after authentication", async () => {
    const app = Fastify().register(fastifyRateLimit, { ...only(9, 'plan'), hook: 'preHandler' });
    app.register(fastifyRateLimit, only(9, 'ip'));
    const rules = [{ limiter: perMinute(2, 'route'), key: (request: Native) => request.user.id }];
    const onRequest = async (request: Native) => {
      request.user = { id: 7 };
    };
    app.get('/', { onRequest, config: { rateLimit: { rules } } }, ok);
    expect(items((await app.inject('/')).headers.ratelimit).map(([name]) => name)).toEqual(['ip', 'plan', 'route']);
    expect(await inject(app, '/', '/')).toEqual([200, 429]);
  });

  test('a bad route config fails at start-up, or else at the request', async () => {
    const config = { rateLimit: { max: 5 } } as Native;
    const loaded = await Fastify().register(fastifyRateLimit, only(1));
    expect(() => loaded.get('/', { config }, ok)).toThrow(/config.rateLimit: 'max'/);
    const early = Fastify().register(fastifyRateLimit, only(1)).get('/', { config }, ok);
    expect((await early.inject('/')).json()).toMatchObject({ statusCode: 500, code: 'ERR_INVALID_OPTION' });
  });

  test("Fastify's own trustProxy decides, and permits return under inject", async () => {
    const limiter = concurrency({ limit: 1, maxKeys: 1 });
    const rules = [...only(1).rules, { limiter, key: ok }];
    const app = Fastify({ trustProxy: true }).register(fastifyRateLimit, { rules }).get('/', ok);
    const seen = [];
    for (const headers of forwardedFor('192.0.2.1', '192.0.2.2', '192.0.2.1')) {
      seen.push((await app.inject({ url: '/', headers })).statusCode);
    }
    expect(seen).toEqual([200, 200, 429]);
  });
});

describe('Koa', () => {
  async function serve(options: Native, handler: Native = (ctx: Native) => Object.assign(ctx, { body: 'ok' })) {
    const app = Object.assign(new Koa(), { proxy: true }).use(koaRateLimit(options)).use(handler);
    return { port: await listen(createServer(app.callback())) };
  }

  test("the application's proxy setting decides", async () => {
    const requests = forwardedFor('192.0.2.1', '192.0.2.2', '192.0.2.1');
    expect(await statuses(await serve(only(1)), requests)).toEqual([200, 200, 429]);
  });

  test.each([null, new Response('no')])('a refusal whose body is %o keeps its status', async (body) => {
    const respond = (ctx: Native) => void Object.assign(ctx, { body });
    expect(await statuses(await serve({ ...only(0), respond }), 1)).toEqual([429]);
  });

  test('settle sees the status of a thrown error', async () => {
    const limiter = perMinute(9);
    const rules = [{ limiter, key: ok, settle: (ctx: Native) => (ctx.status === 401 ? 5 : 0) }];
    await get(await serve({ rules }, (ctx: Native) => ctx.throw(401)));
    await eventually(() => limiter.peek(ok()).remaining, 4);
  });
});

describe('Hono without a Node server', () => {
  function holding(handler: Native) {
    const limiter = concurrency({ limit: 1, maxKeys: 1 });
    const app = new Hono().use(honoRateLimit({ rules: [{ limiter, key: ok }] })).get('/', handler);
    return { app: app.onError((_, c) => c.text('failed', 500)), inFlight: () => limiter.inFlight(ok()) };
  }

  test('there is one common key, or the forwarded address if trusted', async () => {
    for (const [trustProxy, second] of [
      [undefined, 429],
      [1, 404],
      ['10.0.0.0/8', 404],
      [[], 429],
    ]) {
      const app = new Hono().use(honoRateLimit({ ...only(1), trustProxy }));
      const seen = [];
      for (const headers of forwardedFor('192.0.2.1', '192.0.2.2'))
        seen.push((await app.request('/', { headers })).status);
      expect(seen).toEqual([404, second]);
    }
  });

  test.each([
    ['Deno', (address: string) => ({ remoteAddr: { hostname: address } })],
    ['Bun', (address: string) => ({ requestIP: () => ({ address }) })],
  ])("the peer that %s's server names is the client, unless it is a trusted proxy", async (_, envOf) => {
    const app = new Hono().use(honoRateLimit({ ...only(1), trustProxy: '10.0.0.0/8' }));
    const from = async (peer: string, claimed: string) =>
      (await app.request('/', { headers: { 'x-forwarded-for': claimed } }, envOf(peer))).status;
    const direct = [await from('192.0.2.1', '192.0.2.8'), await from('192.0.2.1', '192.0.2.9')];
    const proxied = [await from('10.0.0.1', '192.0.2.8'), await from('10.0.0.1', '192.0.2.9')];
    expect([direct, proxied]).toEqual([
      [404, 429],
      [404, 404],
    ]);
  });

  test("a handler's response from fetch keeps the upstream's headers, and gets the limiter's", async () => {
    const upstream = createServer((_, response) => response.setHeader('RateLimit', '"upstream";r=7').end('ok'));
    const port = await listen(upstream);
    const app = new Hono().use(honoRateLimit(only(2))).get('/', () => fetch(`http://127.0.0.1:${port}/`));
    const response = await app.request('/');
    expect([await response.text(), response.headers.get('ratelimit')]).toEqual([
      'ok',
      '"upstream";r=7, "minute";r=1;t=60',
    ]);
  });

  test.each([
    ['text that nobody reads', (c: Native) => c.text('ok'), 200],
    ['a redirect, whose headers are immutable', () => Response.redirect('http://localhost/'), 302],
    ['an error', () => Promise.reject(new Error('boom')), 500],
  ])('the permit returns after %s', async (_, handler, status) => {
    const { app, inFlight } = holding(handler);
    const response = await app.request('/');
    expect([response.status, response.headers.get('ratelimit'), inFlight()]).toEqual([status, '"default";r=0', 0]);
  });

  test.each(['ends', 'fails', 'is cancelled', 'is aborted'])('a stream holds its permit until it %s', async (end) => {
    let source: Native;
    const start = (controller: Native) => {
      source = controller;
    };
    const { app, inFlight } = holding(() => new Response(new ReadableStream({ start })));
    const aborter = new AbortController();
    const request = new Request('http://localhost/', { signal: aborter.signal });
    const reader = (await app.request(request)).body?.getReader() as Native;
    source.enqueue(Uint8Array.of(7));
    expect([(await reader.read()).value[0], inFlight()]).toEqual([7, 1]);
    if (end === 'ends') source.close();
    else if (end === 'fails') source.error(new Error('boom'));
    else if (end === 'is cancelled') await reader.cancel();
    else aborter.abort();
    await eventually(inFlight, 0);
    expect(request.signal.aborted).toBe(end === 'is aborted');
  });

  test('the permit returns after HEAD, whose endless body nobody reads', async () => {
    const { app, inFlight } = holding(() => new Response(new ReadableStream()));
    expect([(await app.request('/', { method: 'HEAD' })).status, inFlight()]).toEqual([200, 0]);
  });

  test('a Response that respond makes itself gets the headers, and one it forgets is an error', async () => {
    const serve = (respond: Native) =>
      new Hono().use(honoRateLimit({ ...only(0), respond })).onError((error, c) => c.text(error.message, 500));
    const own = await serve(() => new Response('no', { status: 403 })).request('/');
    expect([own.status, own.headers.get('ratelimit')]).toEqual([403, '"minute";r=0;t=0']);
    expect((await serve(() => new Response('slow down')).request('/')).status).toBe(429);
    expect((await serve((c: Native) => c.json({}, { headers: { a: 'b' } })).request('/')).status).toBe(429);
    expect((await serve((c: Native) => c.json({ errors: [] }, 200)).request('/')).status).toBe(200);
    expect(await (await serve(() => {}).request('/')).text()).toMatch(/result of respond: undefined/);
  });
});
