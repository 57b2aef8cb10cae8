// The first of a workload's contenders is the one that the others are compared with.
import { BASELINE, released } from './contenders.js';

// The limit is the most that a sliding log takes.
const MANY_KEYS = { limit: 100_000, windowSeconds: 60, passes: true, keys: 10_000 };
const DIRECT = ['fixedWindow', 'tokenBucket'];
const SLIDING = ['slidingWindow', 'slidingLog'];
const LEASED = DIRECT.map((name) => `${name}, lease 100`);

const atLeast = (names, least) => Object.fromEntries(names.map((name) => [name, least]));

/** `leads` is the least speed over the first contender's, and `overRelease` over the same in the last release. */
export const workloads = {
  '10,000 keys, 64 calls in flight': {
    ...MANY_KEYS,
    inFlight: 64,
    names: [BASELINE, `${BASELINE}, auto-pipelining`, ...DIRECT, ...SLIDING, ...DIRECT.map(released)],
    leads: { ...atLeast(DIRECT, 1.7), ...atLeast(SLIDING, 1) },
  },
  '10,000 keys, 1 call in flight': {
    ...MANY_KEYS,
    inFlight: 1,
    names: [BASELINE, ...DIRECT, ...SLIDING, ...DIRECT.map(released)],
    leads: atLeast(DIRECT, 0.9),
  },
  'Three rules, 1 request in flight': {
    ...MANY_KEYS,
    inFlight: 1,
    names: [`${BASELINE}, RateLimiterUnion`, 'reserveAllAsync'],
    leads: { reserveAllAsync: 0.9 },
  },
  'Three rules, 64 requests in flight': {
    ...MANY_KEYS,
    inFlight: 64,
    names: [`${BASELINE}, RateLimiterUnion`, 'reserveAllAsync'],
    leads: { reserveAllAsync: 1.6 },
  },
  '16 busy keys, 64 calls in flight': {
    ...MANY_KEYS,
    limit: 1e9,
    keys: 16,
    inFlight: 64,
    names: [BASELINE, ...DIRECT, ...LEASED.flatMap((name) => [name, released(name)])],
    overRelease: atLeast(LEASED, 1),
  },
  '16 denied keys, 64 calls in flight': {
    limit: 1,
    windowSeconds: 3600,
    passes: false,
    keys: 16,
    inFlight: 64,
    names: [
      BASELINE,
      `${BASELINE}, inMemoryBlockOnConsumed`,
      'fixedWindow',
      ...LEASED.flatMap((name) => [name, released(name)]),
    ],
    leads: { fixedWindow: 5 },
    overRelease: atLeast(LEASED, 1),
  },
};
