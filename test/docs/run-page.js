// Runs the examples of one page, in a folder of its own, and sends a request to each app that they set up.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { Server } from 'node:net';
import { pathToFileURL } from 'node:url';
import { MessageChannel } from 'node:worker_threads';
import { createAdaptorServer } from '@hono/node-server';
import { ThrottlerModule } from '@nestjs/throttler';
import { metrics } from '@opentelemetry/api';
import express from 'express';
import Fastify from 'fastify';
import { Hono } from 'hono';
import { Redis } from 'ioredis';
import Koa from 'koa';
import { register } from 'prom-client';
import * as weirgate from 'weirgate';
import { limitedFetch } from 'weirgate/fetch';
import { host } from 'weirgate/host';
import { rateLimit } from 'weirgate/http';
import { loadPolicy } from 'weirgate/policy';
import { withRedis } from 'weirgate/redis';
import { isolateHosts } from 'weirgate/testing';
import { blocksIn, runBlock } from './blocks.js';

const [page] = process.argv.slice(2);
isolateHosts();
process.on('warning', (warning) => assert.notEqual(warning.name, 'LimiterWarning', warning.message));

// Whatever an example asks for, it listens on loopback and a free port.
const { listen } = Server.prototype;
Server.prototype.listen = function () {
  return listen.call(this, 0, '127.0.0.1');
};

async function urlOf(server) {
  if (!server.listening) await once(server.listen(), 'listening');
  return `http://127.0.0.1:${server.address().port}`;
}

const answer = JSON.stringify({ usedTokens: 5, usage: { total_tokens: 5 } });
const url = await urlOf(
  createServer((_, response) => response.setHeader('Content-Type', 'application/json').end(answer)),
);
Object.assign(process.env, { OPENAI_BASE_URL: url, OPENAI_API_KEY: 'test' });
writeFileSync(
  'limits.yaml',
  blocksIn(page, 'yaml')[0] ?? readFileSync(new URL('../../examples/recipes/nginx/limits.yaml', import.meta.url)),
);
writeFileSync('worker.js', "import './limits.js';");

const rate = (name) => weirgate.tokenBucket({ name, limit: 5000, window: '1s' });
const org = { id: 'acme', plan: 'pro', weight: 2, dailyCalls: 9, rpm: 9, burst: 9 };
const row = { ...org, tokensPerMinute: 900, requestsPerMinute: 9, callsInFlight: 1, callsPerMonth: 9 };
const { port1, port2 } = new MessageChannel();
const servers = [];
const fail = () => assert.fail('The example was refused.');
const ok = () => 'ok';

const scope = {
  ...{ ...weirgate, host, rateLimit, limitedFetch, loadPolicy, withRedis },
  ...{ readFileSync, writeFileSync, ThrottlerModule, metrics, register, url, org, log: console },
  ...{ perIp: rate('per-ip'), perUser: rate('per-user'), logins: rate('logins'), tokens: rate('tokens') },
  ...{
    limiter: rate('any'),
    localTotal: rate('total'),
    inFlight: weirgate.concurrency({ name: 'in-flight', limit: 9 }),
  },
  ...{ rules: [{ limiter: rate('rule') }], claims: [{ limiter: rate('claim') }], worker: port1, parentPort: port2 },
  ...{ limit: 9, window: '1s', burst: 9, capacity: 9, align: 'clock', calendar: 'day', timeZone: 'UTC', segments: 5 },
  ...{ maxLimit: 9, adaptive: true, signal: undefined, priority: 1, maxTokens: 100, ip: '192.0.2.1', password: 'p' },
  ...{
    id: 'k',
    key: 'k',
    user: 'k',
    userId: 'k',
    account: 'k',
    sql: '',
    db: { query: ok },
    task: ok,
    health: ok,
    login: ok,
  },
  ...{ plan: { calls: 9 }, subscription: { periodEnd: Date.now() + 1e6 }, refuse: fail, tooManyRequests: fail },
  ...{ isPassword: ok, callModel: () => ({ usedTokens: 5 }), handle: (_, response) => response.end() },
  cors: () => (_request, _response, next) => next(),
  createServer: (handler) => servers[servers.push(createServer(handler)) - 1],
  server: createServer(),
};

/** An app of the framework that the block is for, and a way to serve it once the block has set it up. */
function appFor(code) {
  if (code.includes('weirgate/fastify')) {
    const app = Fastify();
    return [app, async () => (await app.get('/', ok).ready()).server];
  }
  if (code.includes('weirgate/hono')) {
    const app = new Hono();
    return [
      app,
      () => createAdaptorServer({ fetch: app.get('/', (c) => c.text('ok')).fetch, overrideGlobalObjects: false }),
    ];
  }
  if (code.includes('weirgate/koa')) {
    const app = new Koa();
    return [app, () => createServer(app.use((ctx) => Object.assign(ctx, { body: 'ok' })).callback())];
  }
  const app = express().use((request, _response, next) => Object.assign(request, { org, user: org }) && next());
  return [app, () => createServer(app.use((_request, response) => response.end()))];
}

const load = (specifier) => import(specifier.startsWith('.') ? pathToFileURL(specifier) : specifier);

let count = 0;
for (const code of blocksIn(page)) {
  const [app, serve] = /\bapp\.(use|register)\(/.test(code) ? appFor(code) : [];
  const file = /^\/\/ (\w+\.js)/.exec(code)?.[1];
  if (file) writeFileSync(file, code);
  if (app) scope.app = app;
  scope.tenant = code.includes('tenant.') ? row : 'acme';
  scope.host = code.includes('host(') ? host : 'example.com';
  // The page's first example ends by closing its client.
  if (code.includes('{ client,')) scope.client = new Redis(process.env.REDIS_URL);
  if (code.includes('reserveAllAsync')) scope.perUser = withRedis(rate('per-user'), { client: scope.client });
  await runBlock(code, scope, load);
  if (app) servers.push(await serve());
  const headers = page.includes('recipes') ? { 'x-original-method': 'GET', 'x-original-uri': '/' } : {};
  for (const server of servers.splice(0)) assert.ok((await fetch(await urlOf(server), { headers })).ok, code);
  if (code.includes('POST ='))
    assert.ok((await scope.POST(new Request(url, { headers: { 'x-forwarded-for': scope.ip } }))).ok);
  count++;
}
setTimeout(() => process.stdout.write(`${count}`, () => process.exit()), 200);
