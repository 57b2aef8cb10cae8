import { ALGORITHMS, contenders } from './contenders.js';

const CLOCK = 'performance.now() alone';
const all = Object.keys(contenders).filter((name) => name !== CLOCK);
const others = all.filter((name) => contenders[name].group !== 'weirgate');
const bucketAndOthers = ['tokenBucket', ...others];
const addresses = { keys: 'address', population: 10_000 };

/** `measure` names a function of contender-process.js. */
export const workloads = {
  'no key': { keys: 'none', population: 1, contenders: [...all, CLOCK] },
  '10,000 keys': { ...addresses, contenders: all },
  '1,000,000 keys': { ...addresses, population: 1_000_000, contenders: all },
  '10,000 keys that rest between calls': { ...addresses, rests: true, contenders: bucketAndOthers },
  '10,000 keys, maxKeys 10,000': { ...addresses, maxKeys: 10_000, contenders: bucketAndOthers },
  '10,000 integer keys': { ...addresses, keys: 'integer', contenders: ['tokenBucket, batches', ...bucketAndOthers] },
  '10,000 keys of 36 characters': { ...addresses, keys: 'api36', contenders: bucketAndOthers },
  '10,000 keys of 64 characters': { ...addresses, keys: 'api64', contenders: bucketAndOthers },
  '100,000 keys': { ...addresses, population: 100_000, contenders: ['tokenBucket'] },
  'new keys at a full table': {
    ...addresses,
    population: 2 ** 31,
    maxKeys: 100_000,
    prefill: 400_000,
    contenders: ['tokenBucket', '@fastify/rate-limit'],
  },
  churn: {
    ...addresses,
    measure: 'latency',
    population: 2 ** 31,
    maxKeys: 1_000_000,
    prefill: 0,
    windowMs: 1000,
    contenders: bucketAndOthers,
  },
  'two threads, 10,000 keys': {
    ...addresses,
    measure: 'scaling',
    contenders: [...ALGORITHMS, 'tokenBucket, JS engine'],
  },
  'two threads, 1,000,000 keys': {
    ...addresses,
    measure: 'scaling',
    population: 1_000_000,
    contenders: ['tokenBucket'],
  },
  'two threads, one key admitted': { ...addresses, measure: 'scaling', population: 1, contenders: ['tokenBucket'] },
  'two threads, one key denied': {
    ...addresses,
    measure: 'scaling',
    population: 1,
    limit: 1,
    contenders: ['tokenBucket'],
  },
  'two threads, nothing shared': { ...addresses, measure: 'scaling', shares: false, contenders: ['tokenBucket'] },
};
