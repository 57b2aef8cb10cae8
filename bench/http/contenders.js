// Each contender is the same one-route application. Every limiter is a fixed window for each client address, and
// "3 headers" is X-RateLimit-Limit, -Remaining and -Reset, the default of those peers. "2 headers" is
// RateLimit-Policy and RateLimit.
import { createServer } from 'node:http';
import { fixedWindow, shared } from 'weirgate';
import { WeirgateStore } from 'weirgate/express-rate-limit';
import { hasRelease, importRelease } from '../../scripts/build-release.js';

const WINDOW_MS = 600_000;
const BODY = 'ok';

const limiterOf = (limit) => shared(`bench-${limit}`, () => fixedWindow({ name: 'bench', limit, window: WINDOW_MS }));
const newStore = () => new WeirgateStore({ name: 'bench', windowMs: WINDOW_MS });

/** For the main thread, before it starts workers. */
export function shareFreshCounts(limit) {
  limiterOf(limit).clear();
  newStore().resetAll();
}

/** Each takes what a contender plugs in, if anything, and gives a server that is not yet listening. */
const FRAMEWORKS = {
  async 'node:http'(limit) {
    if (!limit) return createServer((_request, response) => response.end(BODY));
    return createServer((request, response) => limit(request, response, () => response.end(BODY)));
  },
  async Fastify(plugin) {
    const app = (await import('fastify')).default();
    if (plugin) await app.register(...plugin);
    await app.get('/', (_request, reply) => void reply.send(BODY)).ready();
    return app.server;
  },
  async Express(middleware) {
    const app = (await import('express')).default();
    if (middleware) app.use(middleware);
    return createServer(app.get('/', (_request, response) => void response.send(BODY)));
  },
  async Hono(middleware) {
    const app = new (await import('hono')).Hono();
    if (middleware) app.use(middleware);
    return (await import('@hono/node-server')).createAdaptorServer(app.get('/', (c) => c.text(BODY)));
  },
};

const weirgate = (entry, headers) => async (limit) => {
  const { rateLimit } = await import(`weirgate/${entry}`);
  const options = { rules: [{ limiter: limiterOf(limit) }], headers };
  return entry === 'fastify' ? [rateLimit, options] : rateLimit(options);
};

const expressRateLimit = (makeStore) => async (limit) =>
  (await import('express-rate-limit')).rateLimit({ limit, windowMs: WINDOW_MS, store: makeStore?.() });

const fastifyRateLimit = async (max) => [(await import('@fastify/rate-limit')).default, { max, timeWindow: WINDOW_MS }];

async function honoRateLimiter(limit) {
  const { getConnInfo } = await import('@hono/node-server/conninfo');
  const keyGenerator = (c) => getConnInfo(c).remote.address;
  const { rateLimiter } = await import('hono-rate-limiter');
  return rateLimiter({ limit, windowMs: WINDOW_MS, standardHeaders: 'draft-7', keyGenerator });
}

async function released(limit) {
  const [core, http] = [await importRelease('.'), await importRelease('./http')];
  return http.rateLimit({ rules: [{ limiter: core.fixedWindow({ name: 'bench', limit, window: WINDOW_MS }) }] });
}

function constantHeaders(_request, response, next) {
  response.setHeader('RateLimit-Policy', '"bench";q=1000000000;w=600');
  response.setHeader('RateLimit', '"bench";r=999999999;t=600');
  next();
}

export const OWN_COST_BASELINE = 'the 2 IETF headers as constants';

/** The first of each framework is its baseline. */
export const CONTENDERS = [
  { framework: 'node:http', name: 'no limiter' },
  { framework: 'node:http', name: 'no limiter again (noise)' },
  { framework: 'node:http', name: 'weirgate, no headers', plug: weirgate('http', false) },
  { framework: 'node:http', name: OWN_COST_BASELINE, plug: () => constantHeaders },
  { framework: 'node:http', name: 'weirgate, IETF headers', plug: weirgate('http', 'draft-11') },
  ...(hasRelease() ? [{ framework: 'node:http', name: 'the last release, IETF headers', plug: released }] : []),
  { framework: 'Fastify', name: 'no limiter' },
  { framework: 'Fastify', name: 'weirgate, no headers', plug: weirgate('fastify', false) },
  { framework: 'Fastify', name: 'weirgate, 3 headers', plug: weirgate('fastify', 'legacy'), inThreads: true },
  { framework: 'Fastify', name: '@fastify/rate-limit, 3 headers', plug: fastifyRateLimit, inThreads: true },
  { framework: 'Express', name: 'no limiter' },
  { framework: 'Express', name: 'weirgate, no headers', plug: weirgate('http', false) },
  { framework: 'Express', name: 'weirgate, 3 headers', plug: weirgate('http', 'legacy'), inThreads: true },
  { framework: 'Express', name: 'express-rate-limit, 3 headers', plug: expressRateLimit(), inThreads: true },
  { framework: 'Express', name: 'the same with WeirgateStore', plug: expressRateLimit(newStore), inThreads: true },
  { framework: 'Hono', name: 'no limiter' },
  { framework: 'Hono', name: 'an empty middleware', plug: () => async (_c, next) => void (await next()) },
  { framework: 'Hono', name: 'weirgate, no headers', plug: weirgate('hono', false) },
  { framework: 'Hono', name: 'weirgate, 2 headers', plug: weirgate('hono', 'draft-11'), inThreads: true },
  { framework: 'Hono', name: 'hono-rate-limiter, 2 headers', plug: honoRateLimiter, inThreads: true },
];

export async function createContender(index, limit) {
  const { framework, plug } = CONTENDERS[index];
  return FRAMEWORKS[framework](await plug?.(limit));
}
