import { ThrottlerModule } from '@nestjs/throttler';
import express from 'express';
import { rateLimit as expressRateLimit } from 'express-rate-limit';
import Fastify from 'fastify';
import { Hono } from 'hono';
import { Redis } from 'ioredis';
import Koa from 'koa';
import { createClient } from 'redis';
import { type RateLimiter, reserveAll, tokenBucket } from 'weirgate';
import { WeirgateStore } from 'weirgate/express-rate-limit';
import { rateLimit as fastifyPlugin } from 'weirgate/fastify';
import { limitedFetch, withRateLimit } from 'weirgate/fetch';
import { rateLimit as honoMiddleware } from 'weirgate/hono';
import { grantOf, type Rule, rateLimit } from 'weirgate/http';
import { rateLimit as koaMiddleware } from 'weirgate/koa';
import { WeirgateThrottlerStorage } from 'weirgate/nest';
import { loadPolicy } from 'weirgate/policy';
import { reserveAllAsync, withRedis } from 'weirgate/redis';

const limiter = tokenBucket({ name: 'api', limit: 10, window: '1s' });
const remote = withRedis(limiter, { client: new Redis() });
// Exported, so that the consumer's own declarations must be able to name its type.
export const reservation = withRedis(limiter, { client: createClient() }).reserve('key');

express().use(rateLimit({ rules: [{ limiter }, { limiter: remote, key: (request) => request.url }] }));
express().use(expressRateLimit({ store: new WeirgateStore({ name: 'store', windowMs: 1000 }) }));
Fastify().register(fastifyPlugin, { rules: [{ limiter, key: (request) => request.ip }] });
new Hono().use(honoMiddleware({ rules: [{ limiter, key: (context) => context.req.header('x-api-key') }] }));
new Koa().use(koaMiddleware({ rules: [{ limiter, key: (ctx) => ctx.get('x-api-key'), settle: (ctx) => ctx.status }] }));
ThrottlerModule.forRoot({ throttlers: [{ ttl: 1000, limit: 10 }], storage: new WeirgateThrottlerStorage() });

export const GET = withRateLimit({ rules: [{ limiter, key: (request) => request.url }] }, (_request, id: string) =>
  Response.json(id),
);
export const send: typeof fetch = limitedFetch({ rules: [{ limiter, settle: (_request, { status }) => status }] });

export const policy = loadPolicy('limits.yaml');
policy.limiter<RateLimiter>('api').reset(reserveAll(policy.claims({ tenant: 't' })).deniedBy[0]);
reserveAllAsync(loadPolicy('limits.yaml', { redis: { client: new Redis(), timeout: '2s' } }).claims({}));
express().use(
  rateLimit<express.Request>({ policy, facts: (request) => ({ tenant: request.get('x-tenant') ?? null }) }),
);

const rule: Rule<express.Request, express.Response> = {
  limiter: async (request) => limiter.with({ limit: request.get('x-limit') }),
  key: (request, client) => `${client} ${request.path}`,
  settle: (_request, response) => response.locals.tokens,
};
express().use(rateLimit({ rules: [rule], wait: '1s', priority: (request) => (request.secure ? 1 : undefined) }));
export const limit = rateLimit({ rules: [{ limiter: remote.with({ limit: 5 }) }] });
export const grant = grantOf({});

// @ts-expect-error: a promise is truthy, so a remote limiter has no tryAcquire
remote.tryAcquire();
