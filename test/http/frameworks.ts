// The same small application on each real framework, on loopback.
//   /       answers 'ok'
//   /hold   sends a first chunk, and ends when the test says so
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
import { onTestFinished } from 'vitest';
import { rateLimit as fastifyRateLimit } from 'weirgate/fastify';
import { rateLimit as honoRateLimit } from 'weirgate/hono';
import { rateLimit } from 'weirgate/http';

// biome-ignore lint/suspicious/noExplicitAny: one suite passes each framework's own request, response and options
export type Native = any;

export class App {
  /** Requests that reached a handler. */
  handled = 0;
  /** Requests to /late that have arrived. */
  waiting = 0;
  closedConnections = 0;
  holds: PassThrough[] = [];
  port = 0;

  body(path: string): Readable {
    this.handled++;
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
  }
}

type Build = (app: App, options: Native, http2: boolean) => Promise<Server>;

const builders: Record<string, Build> = {
  async node(app, options, http2) {
    const limit = rateLimit(options);
    return (http2 ? createHttp2 : (createHttp1 as Native))(async (request: Native, response: Native) => {
      await app.beforeLimiter(request);
      limit(request, response, (error: Native) => {
        if (error) response.writeHead(500).end(error.message);
        else app.body(request.url).pipe(response);
      });
    });
  },
  async express(app, options) {
    const server = express();
    server.use((request, _response, next) => app.beforeLimiter(request).then(next));
    server.use(rateLimit(options));
    server.use((request, response) => void app.body(request.url).pipe(response));
    server.use((error: Error, _: Native, response: Native, _next: Native) => response.status(500).end(error.message));
    return createHttp1(server);
  },
  async fastify(app, options, http2) {
    const server = Fastify({ http2 } as Native);
    server.setErrorHandler((error: Error, _request, reply) => reply.code(500).send(error.message));
    server.addHook('onRequest', (request) => app.beforeLimiter(request.raw));
    server.register(fastifyRateLimit, options);
    server.get('/*', (request, reply) => reply.send(app.body(request.url)));
    await server.ready();
    return server.server;
  },
  async hono(app, options, http2) {
    const server = new Hono<Native>();
    server.onError((error, c) => c.text(error.message, 500));
    server.use((c, next) => app.beforeLimiter(c.env.incoming).then(next));
    server.use(honoRateLimit(options));
    server.get('*', (c) => new Response((ReadableStream as Native).from(app.body(c.req.path))));
    return createAdaptorServer({ fetch: server.fetch, createServer: http2 ? createHttp2 : createHttp1 } as Native);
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
  const server = await builders[framework](app, options, http2);
  server.on('connection', (socket) => socket.on('close', () => app.closedConnections++));
  app.port = await listen(server, socketPath);
  return app;
}

/** A rule callback that reads a request header, on any framework. */
export function header(name: string): (request: Native) => string | undefined {
  return (request) => (request.req ? request.req.header(name) : request.headers[name]);
}
