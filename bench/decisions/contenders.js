// Each contender takes a workload and returns `run(keys)`, which decides on every key and returns how many passed.
// Limits are set so that a key passes and its state has to be kept, unless the workload says otherwise.
import { performance } from 'node:perf_hooks';
import LocalStore from '@fastify/rate-limit/store/LocalStore.js';
import { MemoryStore } from 'express-rate-limit';
import { TokenBucket } from 'limiter';
import { RateLimiterMemory } from 'rate-limiter-flexible';
import { fixedWindow, leakyBucket, slidingLog, slidingWindow, tokenBucket } from 'weirgate';

const HOUR_MS = 3_600_000;
const PLENTY = 1e9;
const factories = { tokenBucket, leakyBucket, fixedWindow, slidingWindow, slidingLog };
export const ALGORITHMS = Object.keys(factories);

function ruleFor({ rests, windowMs = HOUR_MS, limit = PLENTY }) {
  return { limit, windowMs, refill: rests ? limit : 1 };
}

function eachKey(decide) {
  return (keys) => {
    let passed = 0;
    for (let index = 0; index < keys.length; index++) if (decide(keys[index])) passed++;
    return passed;
  };
}

export function createLimiter(algorithm, workload, options) {
  const { limit, windowMs, refill } = ruleFor(workload);
  const { population, maxKeys = Math.max(100_000, population) } = workload;
  const rules = {
    tokenBucket: { limit: refill, burst: limit, window: windowMs },
    leakyBucket: { limit: refill, capacity: limit, window: windowMs },
    // A log of 100 cannot admit a key for long. A short window keeps it well filled and still admitting.
    slidingLog: { limit: 100, window: population > 10_000 ? windowMs : 50 },
  };
  return factories[algorithm]({ ...(rules[algorithm] ?? { limit, window: windowMs }), maxKeys, ...options });
}

export const calls = {
  tryAcquire: (limiter) => eachKey((key) => limiter.tryAcquire(key)),
  consume: (limiter) => {
    const kept = { decision: undefined };
    return eachKey((key) => {
      kept.decision = limiter.consume(key);
      return kept.decision.allowed;
    });
  },
  tryAcquireMany: (limiter) => {
    let verdicts;
    return (keys) => {
      if (verdicts?.length !== keys.length) verdicts = new Uint8Array(keys.length);
      limiter.tryAcquireMany(keys, verdicts);
      let passed = 0;
      for (let index = 0; index < verdicts.length; index++) passed += verdicts[index];
      return passed;
    };
  },
};

/** An application has several limiters, so the JIT must not get to specialise on one. */
export function useOtherLimiters(call, keys, options) {
  for (const algorithm of ALGORITHMS.slice(0, 4)) {
    const run = calls[call](createLimiter(algorithm, { population: keys.length }, options));
    for (let round = 0; round < 20; round++) run(keys);
  }
}

function ours(algorithm, options = {}, call = 'tryAcquire') {
  function create(workload, sampleKeys) {
    useOtherLimiters(call, sampleKeys, options);
    const limiter = createLimiter(algorithm, workload, options);
    return Object.assign(calls[call](limiter), { sharedBytes: limiter.stats().bytes });
  }
  return { group: 'weirgate', algorithm, options, call, create };
}

function peer(create) {
  return { group: 'peer', create: (workload) => create(ruleFor(workload), workload) };
}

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

function mapBucket({ limit, windowMs, refill }, workload) {
  const perMs = refill / windowMs;
  return perKey(
    workload,
    () => ({ tokens: limit, atMs: performance.now() }),
    (bucket) => {
      const nowMs = performance.now();
      bucket.tokens = Math.min(limit, bucket.tokens + (nowMs - bucket.atMs) * perMs);
      bucket.atMs = nowMs;
      if (bucket.tokens < 1) return false;
      bucket.tokens -= 1;
      return true;
    },
  );
}

function limiterPackage({ limit, windowMs, refill }, workload) {
  const options = { bucketSize: limit, tokensPerInterval: refill, interval: windowMs };
  // Its buckets start empty.
  const create = () => Object.assign(new TokenBucket(options), { content: limit });
  return perKey(workload, create, (bucket) => bucket.tryRemoveTokens(1));
}

function fastifyStore({ limit, windowMs }, { population, maxKeys = Math.max(100_000, population) }) {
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

function expressStore({ limit, windowMs }) {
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

function flexible({ limit, windowMs }) {
  const limiter = new RateLimiterMemory({ points: limit, duration: windowMs / 1000 });
  return async (keys) => {
    // It rejects on a denial, which no workload given to it has.
    for (let index = 0; index < keys.length; index++) await limiter.consume(keys[index] ?? 'all');
    return keys.length;
  };
}

export const contenders = {
  ...Object.fromEntries(ALGORITHMS.map((algorithm) => [algorithm, ours(algorithm)])),
  'tokenBucket, coarse clock': ours('tokenBucket', { clock: 'coarse' }),
  'tokenBucket, consume': ours('tokenBucket', {}, 'consume'),
  'tokenBucket, batches': ours('tokenBucket', {}, 'tryAcquireMany'),
  ...Object.fromEntries(ALGORITHMS.map((algorithm) => [`${algorithm}, JS engine`, ours(algorithm, { engine: 'js' })])),
  '@fastify/rate-limit': peer(fastifyStore),
  limiter: peer(limiterPackage),
  'express-rate-limit': peer(expressStore),
  'rate-limiter-flexible': peer(flexible),
  'hand-written Map bucket': { ...peer(mapBucket), group: 'reference' },
  'performance.now() alone': { group: 'reference', create: () => eachKey(() => performance.now() > 0) },
};
