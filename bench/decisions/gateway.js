// The calls that a gateway makes. Each of ours takes a build of the package, and all return `run(keys)`.
import { newQueue } from '@henrygd/queue';
import { Sema } from 'async-sema';
import fastq from 'fastq';
import pLimit from 'p-limit';
import { RateLimiterMemory } from 'rate-limiter-flexible';
import { eachKey } from './calls.js';
import { behind, eachRequest } from './requests.js';

/** Enough that every call passes. */
const PLAN = { requests: 100_000, tokens: 1e9, calls: 10, monthly: 1e8 };
const [ESTIMATE, USED] = [1000, 650];
const PERMITS = 10;
const task = async () => 1;

function tenantRecipe({ concurrency, fixedWindow, reserveAll, slidingWindow, tokenBucket }) {
  const requests = tokenBucket({ name: 'requests', limit: 60, window: '1 min' });
  const tokens = slidingWindow({ name: 'tokens', limit: 10_000, window: '1 min' });
  const calls = concurrency({ name: 'calls', limit: 2 });
  const monthly = fixedWindow({ name: 'monthly', limit: 1000, calendar: 'month' });
  return eachKey((key) => {
    const grant = reserveAll([
      { limiter: tokens.with({ limit: PLAN.tokens }), key, cost: ESTIMATE },
      { limiter: requests.with({ limit: PLAN.requests }), key },
      { limiter: calls.with({ limit: PLAN.calls }), key },
      { limiter: monthly.with({ limit: PLAN.monthly }), key },
    ]);
    // Each release as its own recipe has it.
    if (grant.settle) grant.settle('tokens', USED);
    else grant.reservations[0].settle(USED);
    grant.release();
    return grant.allowed;
  });
}

/** It does less: nothing is given back if a later limit refuses. */
function flexibleRecipe() {
  // Its timers hold 24 days at most.
  const seconds = { requests: 60, tokens: 60, monthly: 24 * 86_400 };
  const [requests, tokens, monthly] = Object.entries(seconds).map(
    ([name, duration]) => new RateLimiterMemory({ keyPrefix: name, points: PLAN[name], duration }),
  );
  const semaphores = new Map();
  return async (keys) => {
    for (const key of keys) {
      const calls = semaphores.get(key) ?? semaphores.set(key, new Sema(PLAN.calls)).get(key);
      await tokens.consume(key, ESTIMATE);
      await requests.consume(key);
      await monthly.consume(key);
      calls.tryAcquire();
      await tokens.reward(key, ESTIMATE - USED);
      calls.release();
    }
    return keys.length;
  };
}

function threeRules({ concurrency, fixedWindow, tokenBucket }, { rateLimit }) {
  const monthly = fixedWindow({ name: 'monthly', limit: 1000, calendar: 'month' });
  const limit = rateLimit({
    rules: [
      { limiter: tokenBucket({ name: 'per-ip', limit: PLAN.requests, window: '1 min' }) },
      { limiter: () => monthly.with({ limit: PLAN.monthly }), key: (request) => request.headers['x-api-key'] },
      { limiter: concurrency({ name: 'in-flight', limit: 200 }), key: () => 'all' },
    ],
  });
  return eachRequest((request, response) => limit(request, response, () => response.end()));
}

const inTurn = (run) => async (keys) => {
  for (let index = 0; index < keys.length; index++) await run(task);
  return keys.length;
};
const atOnce = (run) => async (keys) => (await Promise.all(keys.map(() => run(task)))).length;

const QUEUES = {
  'p-limit': () => pLimit(PERMITS),
  '@henrygd/queue': () => newQueue(PERMITS).add,
  fastq: () => fastq.promise((given) => given(), PERMITS).push,
};

function tasks(schedule) {
  const ours = ({ concurrency }) => {
    const limiter = concurrency({ limit: PERMITS });
    return schedule((given) => limiter.run(undefined, given));
  };
  const peers = Object.entries(QUEUES).map(([name, create]) => [name, () => schedule(create())]);
  return { ours, peers: Object.fromEntries(peers) };
}

/** Beside the framework's own limiter, on the same headers. */
function framework(name, ours, peer) {
  return {
    ours: behind(name, ours),
    peers: { [peer]: behind(name, peer) },
    references: { [BARE_REQUEST]: behind(name, 'no limiter') },
    rival: peer,
    skipsRelease: true,
  };
}

export const THREE_RULES = 'node:http, three rules';
export const BARE_REQUEST = 'the bare request';

/** By workload. `overRelease` is the least speed over the release's, and `rival` a peer that it must be ahead of. */
export const GATEWAY_CALLS = {
  'the tenant recipe': { ours: tenantRecipe, peers: { 'rate-limiter-flexible': flexibleRecipe }, overRelease: 2 },
  [THREE_RULES]: {
    ours: threeRules,
    references: { [BARE_REQUEST]: () => eachRequest((_request, response) => response.end()) },
    overRelease: 1.7,
  },
  'run, one after another': { ...tasks(inTurn), overRelease: 2, rival: 'p-limit' },
  'run, 1,000 at once': { ...tasks(atOnce), rival: 'p-limit' },
  'with().reserve().settle()': {
    ours({ slidingWindow }) {
      const tokens = slidingWindow({ limit: 10_000, window: '1 min' });
      return eachKey((key) => {
        const reservation = tokens.with({ limit: PLAN.tokens }).reserve(key, ESTIMATE);
        reservation.settle(USED);
        return reservation.allowed;
      });
    },
    overRelease: 1.4,
  },
  'with().consume': {
    ours({ tokenBucket }) {
      const requests = tokenBucket({ limit: 60, window: '1 min' });
      return eachKey((key) => requests.with({ limit: PLAN.requests }).consume(key).allowed);
    },
    overRelease: 1.1,
  },
  'a permit, taken and released': {
    ours({ concurrency }) {
      const calls = concurrency({ limit: PERMITS });
      return eachKey((key) => calls.tryAcquire(key).release() === undefined);
    },
    overRelease: 1.6,
  },
  'behind Fastify': framework('Fastify', 'weirgate, 3 headers', '@fastify/rate-limit, 3 headers'),
  'behind Hono': framework('Hono', 'weirgate, 2 headers', 'hono-rate-limiter, 2 headers'),
  WeirgateStore: framework('Express', 'the same with WeirgateStore', 'express-rate-limit, 3 headers'),
};
