// What a gateway gets with no option set.
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { connect as connectHttp2 } from 'node:http2';
import express from 'express';
import Fastify from 'fastify';
import Koa from 'koa';
import { describe, expect, onTestFinished, test } from 'vitest';
import { concurrency } from 'weirgate';
import { rateLimit as fastifyRateLimit } from 'weirgate/fastify';
import { rateLimit } from 'weirgate/http';
import { rateLimit as koaRateLimit } from 'weirgate/koa';
import { monotonicMs } from '../../src/clock/precise.js';
import { HoldTimes } from '../../src/http/hold-times.js';
import { hasHost, machine } from '../host/machine.js';
import { hasRedis } from '../redis/server.js';
import { ownServer } from '../redis/setup.js';
import { eventually, forwardedFor, get, openConnection, perMinute, statuses } from './client.js';
import { FRAMEWORKS, listen, type Native, start } from './frameworks.js';

const cap = (limit: number) => concurrency({ limit, maxKeys: 10 });

async function serve(options: Native, handle: Native) {
  const limit = rateLimit(options);
  const server = createServer((request, response) => limit(request, response, () => handle(request, response)));
  return { server, port: await listen(server) };
}

describe.each(FRAMEWORKS)('%s', (framework) => {
  test('clients that hang up run no more handlers than the cap', async () => {
    const startedAtMs = performance.now();
    const limiter = cap(2);
    const app = await start(framework, { rules: [{ limiter, key: 'all' }] });
    for (let sent = 1; sent <= 100; sent++) {
      const { socket, send } = openConnection(app);
      send('/work');
      await eventually(() => app.handled + limiter.stats().denied, sent);
      socket.destroy();
      await eventually(() => app.closedConnections, sent);
    }
    // A hold lasts a second, and this is far quicker unless the machine is busy.
    expect(app.handled).toBeLessThanOrEqual(2 * Math.ceil((performance.now() - startedAtMs) / 1000));
    for (const end of app.working) end();
    await eventually(() => limiter.inFlight('all'), 0);
  });

  test.each([
    [503, 'all'],
    [503, () => 'all'],
    [429, (_: Native, client: string) => client],
  ])('a full cap answers %i under the key %s', async (status, key) => {
    const app = await start(framework, { rules: [{ limiter: cap(1), key }] });
    get(app, {}, '/work').catch(() => {});
    await eventually(() => app.handled, 1);
    expect((await get(app)).status).toBe(status);
  });

  test.each([
    ['the status', (_request: Native, _response: Native, status: number) => (status === 401 ? 1 : 0)],
    ['the response', (_request: Native, response: Native) => (response.statusCode === 401 ? 1 : 0)],
  ])('a rule that reads %s counts only 401s', async (_, settle) => {
    const app = await start(framework, { rules: [{ limiter: perMinute(1), settle }] });
    expect(await statuses(app, 3)).toEqual([200, 200, 200]);
    const failing = get(app, {}, '/work');
    await eventually(() => app.working.length, 1);
    app.working[0](401);
    expect([(await failing).status, (await get(app)).status]).toEqual([401, 429]);
  });
});

test.each(['node', 'fastify', 'hono', 'fetch', 'koa'])(
  '%s settles an HTTP/2 request that was cancelled',
  async (framework) => {
    const limiter = perMinute(10_000);
    const app = await start(framework, { rules: [{ limiter, key: 'k', settle: () => 5000 }] }, { http2: true });
    const session = connectHttp2(`http://127.0.0.1:${app.port}`).on('error', () => {});
    onTestFinished(() => session.destroy());
    const stream = session.request({ ':path': '/work' }).on('error', () => {});
    await eventually(() => app.handled, 1);
    stream.destroy();
    await new Promise((resolve) => session.ping(resolve));
    app.working[0]();
    await eventually(() => limiter.peek('k').remaining, 5000);
  },
);

describe('the permit of a client that has left', () => {
  test('is kept for as long as the slowest recent answer took, from 1 s to 30 s', () => {
    const times = new HoldTimes(undefined);
    const holdAfterAnswerOf = (ms: number) => {
      times.noteAnswer(monotonicMs() - ms);
      return Math.round(times.endsAtMs(0, 0) / 1000);
    };
    expect([5, 8000, 5, 50_000].map(holdAfterAnswerOf)).toEqual([1, 8, 8, 30]);
  });

  test.each([
    [0, 0],
    [undefined, 1],
  ])('with holdAfterClose: %s, %i is held once the connection has closed', async (holdAfterClose, held) => {
    const limiter = cap(1);
    const inFlight = await new Promise((resolve) => {
      const hangUp = (request: Native) => request.socket.destroy().on('close', () => resolve(limiter.inFlight('all')));
      serve({ rules: [{ limiter, key: 'all' }], holdAfterClose }, hangUp).then((app) => get(app).catch(() => {}));
    });
    expect(inFlight).toBe(held);
  });

  test('returns by itself if the handler gives up without a word', async () => {
    const limiter = cap(1);
    const app = await serve({ rules: [{ limiter, key: 'all' }] }, (request: Native) => request.socket.destroy());
    await get(app).catch(() => {});
    await eventually(() => limiter.inFlight('all'), 0);
    expect(limiter.stats().allowed).toBe(1);
  });

  test('returns if its upgrade was never answered', async () => {
    const limiter = cap(1);
    const limit = rateLimit({ rules: [{ limiter, key: 'all' }] });
    const server = createServer().on('upgrade', (request, socket) => limit.upgrade(request, socket, () => {}));
    const { socket, send } = openConnection({ port: await listen(server) });
    send('/', 1, 'Connection: Upgrade\r\nUpgrade: echo\r\n');
    await eventually(() => limiter.inFlight('all'), 1);
    socket.destroy();
    await eventually(() => limiter.inFlight('all'), 0);
  });
});

test('a client that pipelines and never reads holds no permit whose handler has ended', async () => {
  const limiter = cap(200);
  const body = Buffer.alloc(1 << 20);
  const app = await serve({ rules: [{ limiter, key: 'all' }] }, (_: Native, response: Native) => response.end(body));
  const { socket, send } = openConnection(app);
  socket.pause();
  send('/', 200);
  await eventually(() => limiter.stats().allowed > 20, true);
  expect(limiter.inFlight('all')).toBe(0);
});

test.each([...(hasHost ? ['the host tier'] : []), ...(hasRedis ? ['Redis'] : [])])(
  'a client that sends each request when the last has ended always passes, across processes on %s',
  async (store) => {
    const where = store === 'Redis' ? { redisPort: (await ownServer()).port } : { directory: machine().directory };
    const ports = await Promise.all(
      [1, 2, 3].map(async () => {
        const child = fork(new URL('one-of-several.js', import.meta.url), [JSON.stringify(where)], { execArgv: [] });
        onTestFinished(() => void child.kill());
        return (await once(child, 'message'))[0];
      }),
    );
    const seen = new Set();
    for (let sent = 0; sent < 300; sent++) seen.add((await get({ port: ports[sent % 3] })).status);
    expect([...seen]).toEqual([200]);
  },
);

describe('the headers are sent', () => {
  test('on Koa, when the handler or respond throws', async () => {
    const app = new Koa();
    app.silent = true;
    app.use(koaRateLimit({ rules: [{ limiter: perMinute(1) }], respond: (ctx) => ctx.throw(429) }));
    app.use((ctx) => ctx.throw(404));
    const port = await listen(createServer(app.callback()));
    const limit = '"minute";r=0;t=60';
    expect(await get({ port })).toMatchObject({ status: 404, headers: { ratelimit: limit } });
    expect(await get({ port })).toMatchObject({ status: 429, headers: { ratelimit: limit, 'retry-after': '60' } });
  });

  test('on Fastify, after reply.hijack()', async () => {
    const app = Fastify();
    await app.register(fastifyRateLimit, { rules: [{ limiter: perMinute(2) }] });
    app.get('/', (_request, reply) => void reply.hijack().raw.end());
    await app.ready();
    expect((await get({ port: await listen(app.server) })).headers.ratelimit).toBe('"minute";r=1;t=60');
  });
});

describe('a proxy setting that looks wrong is named once, and trust stays as it is', () => {
  function warnings(): string[] {
    const messages: string[] = [];
    const listener = ({ code, message }: Native) => code === 'WEIRGATE_TRUST_PROXY' && messages.push(message);
    process.on('warning', listener);
    onTestFinished(() => void process.off('warning', listener));
    return messages;
  }

  test.each([
    ['node', "rateLimit's trustProxy"],
    ['fastify', "Fastify's trustProxy"],
    ['koa', "Koa's app.proxy"],
  ])('X-Forwarded-For on %s, unless the owner has said that there is no proxy', async (framework, setting) => {
    const messages = warnings();
    const headers = [{}, ...forwardedFor('192.0.2.1', '192.0.2.2')];
    await statuses(await start(framework, { rules: [{ limiter: perMinute(1) }], trustProxy: false }), headers);
    expect(messages).toEqual([]);
    const app = await start(framework, { rules: [{ limiter: perMinute(1) }] });
    expect(await statuses(app, headers)).toEqual([200, 429, 429]);
    expect(messages).toEqual([expect.stringContaining(setting)]);
  });

  test("Express's trust proxy: true", async () => {
    const messages = warnings();
    const app = express().set('trust proxy', true);
    app.use(rateLimit({ rules: [{ limiter: perMinute(1) }] }), (_, response) => void response.end());
    const port = await listen(createServer(app));
    expect(await statuses({ port }, forwardedFor('192.0.2.1', '192.0.2.2'))).toEqual([200, 200]);
    expect(messages).toEqual([expect.stringContaining("Express's 'trust proxy' is true")]);
  });
});
