import express from 'express';
import { rateLimit as expressRateLimit } from 'express-rate-limit';
import Fastify from 'fastify';
import { Hono } from 'hono';
import { Redis } from 'ioredis';
import { createClient } from 'redis';
import { tokenBucket } from 'weirgate';
import { WeirgateStore } from 'weirgate/express-rate-limit';
import { rateLimit as fastifyPlugin } from 'weirgate/fastify';
import { rateLimit as honoMiddleware } from 'weirgate/hono';
import { rateLimit } from 'weirgate/http';
import { withRedis } from 'weirgate/redis';

const limiter = tokenBucket({ name: 'api', limit: 10, window: '1s' });
const remote = withRedis(limiter, { client: new Redis() });
// Exported, so that the consumer's own declarations must be able to name its type.
export const reservation = withRedis(limiter, { client: createClient() }).reserve('key');

express().use(rateLimit({ rules: [{ limiter }, { limiter: remote, key: (request) => request.url }] }));
express().use(expressRateLimit({ store: new WeirgateStore({ name: 'store', windowMs: 1000 }) }));
Fastify().register(fastifyPlugin, { rules: [{ limiter, key: (request) => request.ip }] });
new Hono().use(honoMiddleware({ rules: [{ limiter, key: (context) => context.req.header('x-api-key') }] }));

// @ts-expect-error: a promise is truthy, so a remote limiter has no tryAcquire
remote.tryAcquire();
