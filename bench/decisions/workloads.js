import { ALGORITHMS, contendersOf, FLOOR, LOG_SIZES, logOf, released } from './contenders.js';
import { GATEWAY_CALLS } from './gateway.js';
import { PEERS } from './peers.js';

/** The algorithms that have targets for speed. */
export const HEADLINE = ['tokenBucket', 'fixedWindow'];

export const VIEW = 'tokenBucket, a view a call';

const withRelease = (names) => names.flatMap((name) => [name, released(name)]);
const variants = (names, variant) => names.map((name) => `${name}, ${variant}`);
const peers = Object.keys(PEERS);
const synchronousPeers = ['@sapphire/ratelimits', '@joint-ops/hitlimit', '@fastify/rate-limit', 'limiter'];
const MAP = 'hand-written Map bucket';
const headline = withRelease(HEADLINE);
const bucket = withRelease(['tokenBucket']);
const allButLog = withRelease(ALGORITHMS.filter((algorithm) => algorithm !== 'slidingLog'));

const addresses = { keys: 'address', population: 10_000 };
const newKeys = { ...addresses, population: 2 ** 31, limit: 1000 };
const twoThreads = { ...addresses, measure: 'scaling' };
const resident = { ...addresses, measure: 'resident' };
const lightClients = { ...resident, usesDefaults: true, contenders: withRelease(['slidingLog']) };
const withViews = { ...resident, population: 100_000, copies: 4, contenders: [VIEW] };
const longKeys = { ...addresses, contenders: [...bucket, 'tokenBucket, 64 characters', ...synchronousPeers] };

/** `measure` names a function of contender-process.js, by default `speed`. */
export const workloads = {
  'no key': { keys: 'none', population: 1, contenders: [...headline, ...peers, MAP, 'performance.now() alone'] },
  '10,000 keys': {
    ...addresses,
    countsGarbage: true,
    contenders: [
      ...peers,
      MAP,
      FLOOR,
      ...withRelease([
        ...HEADLINE.flatMap((name) => [name, `${name}, consume`]),
        ...ALGORITHMS.filter((name) => !HEADLINE.includes(name)),
        'tokenBucket, coarse clock',
        ...variants(ALGORITHMS, 'JS engine'),
      ]),
    ],
  },
  '100,000 keys': {
    ...addresses,
    population: 100_000,
    contenders: [...peers, ...headline, ...withRelease(['slidingWindow', 'slidingLog']), VIEW],
  },
  '1,000,000 keys': { ...addresses, population: 1_000_000, contenders: [...peers, MAP, ...allButLog] },
  '36 characters': { ...addresses, keys: 'api36', contenders: [...headline, ...peers, MAP] },
  '64 characters': { ...addresses, keys: 'api64', contenders: [...headline, ...peers, MAP] },
  '300 characters': { ...longKeys, keys: 'api300' },
  '2,000 characters': { ...longKeys, keys: 'api2000' },
  'integer keys': {
    ...addresses,
    keys: 'integer',
    contenders: [...withRelease(variants(HEADLINE, 'batches')), ...bucket, ...synchronousPeers, MAP],
  },
  'keys that rest between calls': { ...addresses, limit: 1e6, windowMs: 1000, contenders: [...bucket, 'limiter', MAP] },
  'a burst of 10^9': { ...addresses, limit: 24, burst: 1e9, contenders: [...bucket, 'limiter', MAP] },
  'new keys at a full table': {
    ...newKeys,
    maxKeys: 100_000,
    prefill: 400_000,
    // The only peer whose memory is bounded.
    contenders: [...headline, '@fastify/rate-limit'],
  },
  ...Object.fromEntries(
    Object.keys(GATEWAY_CALLS).map((row) => [
      row,
      { ...addresses, countsGarbage: true, isGateway: true, contenders: contendersOf(row).map(([name]) => name) },
    ]),
  ),
  'full logs': { ...addresses, measure: 'fullLog', contenders: withRelease(LOG_SIZES.map(logOf)) },
  churn: { ...newKeys, measure: 'latency', maxKeys: 1_000_000, windowMs: 1000, contenders: [...bucket, ...peers] },
  'two threads, 10,000 keys': { ...twoThreads, contenders: withRelease(ALGORITHMS) },
  'two threads, one key': { ...twoThreads, population: 1, contenders: bucket },
  'two threads, nothing shared': { ...twoThreads, shares: false, contenders: ['tokenBucket'] },
  'resident, 1,000,000 keys at their limit': {
    ...resident,
    population: 1_000_000,
    limit: 1,
    contenders: [...allButLog, ...peers],
  },
  'resident, 1,000,000 keys with three calls each': {
    ...resident,
    population: 1_000_000,
    callsEach: 3,
    contenders: withRelease(['slidingWindow']),
  },
  'resident, 10,000,000 keys': { ...resident, population: 10_000_000, limit: 1, contenders: HEADLINE },
  'resident, 100,000 keys with views': withViews,
  'resident, 100,000 keys with views, maxKeys 100,000': { ...withViews, maxKeys: 100_000 },
  'resident, 3,000 keys': { ...resident, population: 3000, limit: 100, copies: 16, contenders: allButLog },
  'resident, 5,000 light keys on a log of 10,000': { ...lightClients, population: 5000, limit: 10_000, copies: 4 },
  'resident, 50,000 light keys on a log of 100,000': { ...lightClients, population: 50_000, limit: 100_000 },
};
