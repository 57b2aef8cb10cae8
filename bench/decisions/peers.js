// Each takes a workload and returns `run(keys)`, which decides on every key and returns how many passed.
import { performance } from 'node:perf_hooks';
import LocalStore from '@fastify/rate-limit/store/LocalStore.js';
import { memoryStore } from '@joint-ops/hitlimit/stores/memory';
import { RateLimitManager } from '@sapphire/ratelimits';
import { MemoryStore } from 'express-rate-limit';
import { TokenBucket } from 'limiter';
import { RateLimiterMemory } from 'rate-limiter-flexible';
import { eachKey, ruleFor } from './calls.js';

/** For the peers that keep no keys themselves. With no key there is no lookup. */
function perKey({ keys }, create, decide) {
  if (keys === 'none') {
    const only = create();
    return eachKey(() => decide(only));
  }
  const states = new Map();
  return eachKey((key) => {
    let state = states.get(key);
    if (state === undefined) {
      state = create();
      states.set(key, state);
    }
    return decide(state);
  });
}

function mapBucket(workload) {
  const { burst, limit, windowMs } = ruleFor(workload);
  const perMs = limit / windowMs;
  return perKey(
    workload,
    () => ({ tokens: burst, atMs: performance.now() }),
    (bucket) => {
      const nowMs = performance.now();
      bucket.tokens = Math.min(burst, bucket.tokens + (nowMs - bucket.atMs) * perMs);
      bucket.atMs = nowMs;
      if (bucket.tokens < 1) return false;
      bucket.tokens -= 1;
      return true;
    },
  );
}

function limiterPackage(workload) {
  const { burst, limit, windowMs } = ruleFor(workload);
  const options = { bucketSize: burst, tokensPerInterval: limit, interval: windowMs };
  // Its buckets start empty.
  const create = () => Object.assign(new TokenBucket(options), { content: burst });
  return perKey(workload, create, (bucket) => bucket.tryRemoveTokens(1));
}

function fastifyStore(workload) {
  const { limit, windowMs } = ruleFor(workload);
  const { population, maxKeys = Math.max(100_000, population) } = workload;
  const store = new LocalStore(false, false, maxKeys);
  let hits = 0;
  const onCount = (_error, result) => {
    hits = result.current;
  };
  return eachKey((key = 'all') => {
    store.incr(key, onCount, windowMs, limit);
    return hits <= limit;
  });
}

function sapphire(workload) {
  const { limit, windowMs } = ruleFor(workload);
  const manager = new RateLimitManager(windowMs, limit);
  return eachKey((key = 'all') => {
    const entry = manager.acquire(key);
    return !entry.limited && entry.consume();
  });
}

function hitlimitStore(workload) {
  const { limit, windowMs } = ruleFor(workload);
  const store = memoryStore();
  return eachKey((key = 'all') => store.hit(key, windowMs, limit).count <= limit);
}

function expressStore(workload) {
  const { limit, windowMs } = ruleFor(workload);
  const store = new MemoryStore();
  store.init({ windowMs });
  return async (keys) => {
    let passed = 0;
    for (let index = 0; index < keys.length; index++) {
      if ((await store.increment(keys[index] ?? 'all')).totalHits <= limit) passed++;
    }
    return passed;
  };
}

function flexible(workload) {
  const { limit, windowMs } = ruleFor(workload);
  const limiter = new RateLimiterMemory({ points: limit, duration: windowMs / 1000 });
  return async (keys) => {
    // It rejects on a denial, which no workload given to it has.
    for (let index = 0; index < keys.length; index++) await limiter.consume(keys[index] ?? 'all');
    return keys.length;
  };
}

export const PEERS = {
  '@sapphire/ratelimits': sapphire,
  '@joint-ops/hitlimit': hitlimitStore,
  '@fastify/rate-limit': fastifyStore,
  limiter: limiterPackage,
  'express-rate-limit': expressStore,
  'rate-limiter-flexible': flexible,
};

/** Floors for plain JavaScript, which do not count as peers. */
export const REFERENCES = {
  'hand-written Map bucket': mapBucket,
  'performance.now() alone': () => eachKey(() => performance.now() > 0),
};
