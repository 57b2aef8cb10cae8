import { createServer } from 'node:http';
import express from 'express';
import Fastify from 'fastify';
import { Hono } from 'hono';
import { describe, expect, test } from 'vitest';
import { concurrency } from 'weirgate';
import { rateLimit as fastifyRateLimit } from 'weirgate/fastify';
import { rateLimit as honoRateLimit } from 'weirgate/hono';
import { rateLimit } from 'weirgate/http';
import { rateLimit as koaRateLimit } from 'weirgate/koa';
import { get, perMinute } from './client.js';
import { listen, type Native } from './frameworks.js';

const limiter = perMinute(1);
const rules = [{ limiter }];
const permits = concurrency({ limit: 1 });

describe.each([
  ['http', async (options: Native) => rateLimit(options)],
  ['hono', async (options: Native) => honoRateLimit(options)],
  ['koa', async (options: Native) => koaRateLimit(options)],
  ['fastify', async (options: Native) => void (await Fastify().register(fastifyRateLimit, options))],
])('%s refuses at set-up', (_, setUp) => {
  test.each([
    ["option name for rateLimit: 'max'", { rules, max: 5 }],
    ['not the bare limiter', { rules: [limiter] }],
    ['options of a rule: undefined', { rules: Array(1) }],
    ['limiter of a rule: 5', { rules: [{ limiter: 5 }] }],
    ['key of a rule: a value of type object', { rules: [{ limiter, key: { secret: 1 } }] }],
    ["key: 'all' for one cap on all requests, or key: (req, client) => client", { rules: [{ limiter: permits }] }],
    ['cost of a rule: 0.5', { rules: [{ limiter, cost: 0.5 }] }],
    ["trustProxy: 'yes'", { rules, trustProxy: 'yes' }],
    ['trustProxy: -1', { rules, trustProxy: -1 }],
    ['trustProxy: null', { rules, trustProxy: null }],
    ['ipv6Subnet: 129', { rules, ipv6Subnet: 129 }],
    ["headers: 'draft-8'", { rules, headers: 'draft-8' }],
    ['headers: true', { rules, headers: true }],
    ["shadow: 'no'", { rules, shadow: 'no' }],
    ['skip: true', { rules, skip: true }],
    ["respond: 'slow down'", { rules, respond: 'slow down' }],
    ["wait: '20'", { rules, wait: '20' }],
    ['wait: true', { rules, wait: true }],
    ['priority: 1', { rules, priority: 1 }],
    ['holdAfterClose: -1', { rules, holdAfterClose: -1 }],
    ['maxLoopDelay: 0', { rules, maxLoopDelay: 0 }],
    ['settle of a rule: 0', { rules: [{ limiter, settle: 0 }] }],
    ['none on a concurrency limiter', { rules: [{ limiter: permits, key: 'all', settle: () => 0 }] }],
    ['hook', { rules, hook: 'onSend' }],
  ])('%s', async (message, options) => {
    const expected = { name: 'LimiterError', code: 'ERR_INVALID_OPTION', message: expect.stringContaining(message) };
    await expect(setUp(options)).rejects.toMatchObject(expected);
  });
});

test.each([rateLimit, honoRateLimit, koaRateLimit])('middleware with nothing to do is refused', (create: Native) => {
  expect(() => create({})).toThrow('rules: undefined');
  expect(create({ maxLoopDelay: '50ms' })).toBeTypeOf('function');
});

describe('the wrong adapter, or the right one uncalled, is named', () => {
  const failure = (app: Hono) => app.onError((error, c) => c.text(error.message));

  test('weirgate/http as a Fastify plugin', () => {
    expect(() => rateLimit(Fastify() as Native)).toThrow("with 'weirgate/fastify'");
  });

  test.each([
    ["import 'weirgate/hono'", rateLimit({ rules })],
    ['app.use(rateLimit({ rules }))', honoRateLimit],
  ])('in Hono: %s', async (advice, middleware: Native) => {
    const response = await failure(new Hono().use(middleware)).request('/');
    expect(await response.text()).toContain(advice);
  });

  test.each([
    ["import 'weirgate/http'", honoRateLimit({ rules })],
    ["import 'weirgate/http'", koaRateLimit({ rules })],
    ['app.use(rateLimit({ rules }))', rateLimit],
  ])('in Express: %s', async (advice, middleware: Native) => {
    const onError = (error: Error, _: Native, response: Native, _next: Native) => response.end(error.message);
    const port = await listen(createServer(express().use(middleware, onError)));
    expect((await get({ port })).body).toContain(advice);
  });
});
