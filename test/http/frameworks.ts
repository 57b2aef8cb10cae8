// The same small application on each real framework, on loopback.
//   /       answers 'ok'
//   /hold   sends a first chunk, and ends when the test says so
//   /work   answers only when the test says so, with the status that the test gives
//   /late   reaches the limiter only once its connection has closed
//   errors  become a 500 with the error's message
import { once } from 'node:events';
import { createServer as createHttp1 } from 'node:http';
import { createServer as createHttp2 } from 'node:http2';
import type { AddressInfo, Server, Socket } from 'node:net';
import { PassThrough, type Readable } from 'node:stream';
import { createAdaptorServer } from '@hono/node-server';
import express from 'express';
import Fastify from 'fastify';
import { Hono } from 'hono';
import Koa from 'koa';
import { onTestFinished } from 'vitest';
import { rateLimit as fastifyRateLimit } from 'weirgate/fastify';
import { withRateLimit } from 'weirgate/fetch';
import { rateLimit as honoRateLimit } from 'weirgate/hono';
import { rateLimit } from 'weirgate/http';
import { rateLimit as koaRateLimit } from 'weirgate/koa';

// biome-ignore lint/suspicious/noExplicitAny: one suite passes each framework's own request, response and options
export type Native = any;

export class App {
  /** Requests that reached a handler. */
  handled = 0;
  /** Requests to /late that have arrived, and not yet been through the limiter. */
  waiting = 0;
  closedConnections = 0;
  holds: PassThrough[] = [];
  /** Each ends one handler of /work. */
  working: ((status?: number) => void)[] = [];
  /** The framework's request or context, for each that reached a handler. */
  requests: Native[] = [];
  port = 0;

  /** Gives the status. */
  async handle(request: Native, path: string): Promise<number> {
    this.handled++;
    this.requests.push(request);
    return path === '/work' ? new Promise((resolve) => this.working.push((status = 200) => resolve(status))) : 200;
  }

  body(path: string): Readable {
    const body = new PassThrough();
    body.write('ok');
    if (path === '/hold') this.holds.push(body);
    else body.end();
    return body;
  }

  async beforeLimiter(request: Native): Promise<void> {
    if (request.url !== '/late') return;
    this.waiting++;
    await new Promise((resolve) => request.socket.once('close', resolve));
    setImmediate(() => this.waiting--);
  }
}

/** Each of `optionSets` makes one middleware. */
type Build = (app: App, optionSets: Native[], http2: boolean) => Promise<Server>;

async function answer(app: App, request: Native, response: Native): Promise<void> {
  response.statusCode = await app.handle(request, request.url);
  app.body(request.url).pipe(response);
}

const builders: Record<string, Build> = {
  async node(app, optionSets, http2) {
    const limits = optionSets.map((options) => rateLimit(options));
    return (http2 ? createHttp2 : (createHttp1 as Native))(async (request: Native, response: Native) => {
      await app.beforeLimiter(request);
      for (const limit of limits) {
        const error: Native = await new Promise((next) => limit(request, response, next));
        if (error) return response.writeHead(500).end(error.message);
      }
      await answer(app, request, response);
    });
  },
  async express(app, optionSets) {
    const server = express();
    server.use((request, _response, next) => app.beforeLimiter(request).then(next));
    for (const options of optionSets) server.use(rateLimit(options));
    server.use((request, response) => answer(app, request, response));
    server.use((error: Error, _: Native, response: Native, _next: Native) => response.status(500).end(error.message));
    return createHttp1(server);
  },
  async fastify(app, optionSets, http2) {
    const server = Fastify({ http2 } as Native);
    server.setErrorHandler((error: Error, _request, reply) => reply.code(500).send(error.message));
    server.addHook('onRequest', (request) => app.beforeLimiter(request.raw));
    for (const options of optionSets) server.register(fastifyRateLimit, options);
    server.get('/*', async (request, reply) =>
      reply.code(await app.handle(request, request.url)).send(app.body(request.url)),
    );
    await server.ready();
    return server.server;
  },
  async hono(app, optionSets, http2) {
    const server = new Hono<Native>();
    server.onError((error, c) => c.text(error.message, 500));
    server.use((c, next) => app.beforeLimiter(c.env.incoming).then(next));
    for (const options of optionSets) server.use(honoRateLimit(options));
    server.get('*', async (c) => {
      const status = await app.handle(c, c.req.path);
      return new Response((ReadableStream as Native).from(app.body(c.req.path)), { status });
    });
    return createAdaptorServer({ fetch: server.fetch, createServer: http2 ? createHttp2 : createHttp1 } as Native);
  },
  async fetch(app, optionSets, http2) {
    const limited = optionSets.reduceRight(
      (handler, options) => withRateLimit(options, handler),
      async (request: Request) => {
        const { pathname } = new URL(request.url);
        const status = await app.handle(request, pathname);
        return new Response((ReadableStream as Native).from(app.body(pathname)), { status });
      },
    );
    const fetch = async ({ url, headers }: Request, env: Native) => {
      // The server's own signal misses a request that is pipelined.
      const leaving = new AbortController();
      (env.outgoing.stream ?? env.incoming.socket).setMaxListeners(0).once('close', () => leaving.abort());
      const request = new Request(url, { headers, signal: leaving.signal });
      await app.beforeLimiter(env.incoming);
      return limited(request, env).catch((error: Error) => new Response(error.message, { status: 500 }));
    };
    return createAdaptorServer({ fetch, createServer: http2 ? createHttp2 : createHttp1 } as Native);
  },
  async koa(app, optionSets, http2) {
    const server = new Koa();
    server.silent = true;
    server.use((ctx, next) => next().catch((error) => Object.assign(ctx, { status: 500, body: error.message })));
    server.use((ctx, next) => app.beforeLimiter(ctx.req).then(next));
    for (const options of optionSets) server.use(koaRateLimit(options));
    server.use(async (ctx) => {
      ctx.status = await app.handle(ctx, ctx.path);
      ctx.body = app.body(ctx.path);
    });
    return (http2 ? createHttp2 : (createHttp1 as Native))(server.callback());
  },
};

export const FRAMEWORKS = Object.keys(builders);

/** Listens until the test ends, on a free port or on the Unix socket given. */
export async function listen(server: Server, socketPath?: string): Promise<number> {
  const sockets = new Set<Socket>();
  server.on('connection', (socket) => sockets.add(socket));
  onTestFinished(() => {
    server.close();
    for (const socket of sockets) socket.destroy();
  });
  await once(server.listen(socketPath ? { path: socketPath } : { host: '127.0.0.1', port: 0 }), 'listening');
  return (server.address() as AddressInfo).port;
}

export async function start(
  framework: string,
  options: Native,
  { http2 = false, socketPath = undefined as string | undefined } = {},
): Promise<App> {
  const app = new App();
  const server = await builders[framework](app, [options].flat(), http2);
  server.on('connection', (socket) => socket.on('close', () => app.closedConnections++));
  app.port = await listen(server, socketPath);
  return app;
}

/** A rule callback that reads a request header, on any framework. */
export function header(name: string): (request: Native) => string | undefined {
  return ({ headers, req }) => (headers ? (headers.get?.(name) ?? headers[name]) : req.header(name));
}
