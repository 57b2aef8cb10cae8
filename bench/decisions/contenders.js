import { importRelease } from '../../scripts/build-release.js';
import { calls, ruleFor } from './calls.js';
import { GATEWAY_CALLS } from './gateway.js';
import { PEERS, REFERENCES } from './peers.js';

export const ALGORITHMS = ['tokenBucket', 'fixedWindow', 'leakyBucket', 'slidingWindow', 'slidingLog'];
export const LOG_SIZES = [100, 1000, 10_000, 100_000];

export const FLOOR = 'the clock, the key and the hash alone';

export const released = (name) => `${name}, release`;
export const logOf = (size) => `slidingLog of ${size.toLocaleString('en-US')}`;

export function loadPackage({ group }, entry = '.') {
  if (group === 'release') return importRelease(entry);
  return group === 'weirgate' ? import(`weirgate${entry.slice(1)}`) : undefined;
}

/** The options for the contender's factory. `maxKeys` is left out wherever the default has room. */
export function planLimiter(weirgate, { algorithm, options }, workload) {
  const { limit, burst, windowMs } = ruleFor(workload);
  const particular = {
    tokenBucket: { burst },
    leakyBucket: { capacity: burst },
    // A log of 100 cannot admit a key for long. A short window keeps it well filled and still admitting.
    slidingLog: workload.limit === undefined && { limit: 100, window: workload.population > 10_000 ? windowMs : 50 },
  };
  const plan = { limit, window: windowMs, ...particular[algorithm], ...options };
  // The peer whose memory is bounded evicts too.
  if (workload.maxKeys !== undefined) return { ...plan, maxKeys: workload.maxKeys, whenFull: 'evict' };
  if (workload.usesDefaults) return plan;
  const hasRoom = weirgate[algorithm](plan).stats().maxKeys >= workload.population;
  return hasRoom ? plan : { ...plan, maxKeys: workload.population };
}

/** An application has several limiters, so the JIT must not get to specialise on one. */
export function useOtherLimiters(weirgate, { call, options }, keys) {
  for (const algorithm of ALGORITHMS.slice(0, 4)) {
    const plan = planLimiter(weirgate, { algorithm, options }, { population: keys.length, maxKeys: keys.length });
    const run = calls[call](weirgate[algorithm](plan));
    for (let round = 0; round < 20; round++) run(keys);
  }
}

/** `workload` overrides the race's own, so that two sizes can be compared round by round. */
function ours(name, algorithm, { call = 'tryAcquire', options, workload } = {}) {
  const contender = { algorithm, call, options, workload };
  return [
    [name, { ...contender, group: 'weirgate' }],
    [released(name), { ...contender, group: 'release' }],
  ];
}

function others(group, creators) {
  return Object.entries(creators).map(([name, create]) => [name, { group, create }]);
}

/** The contenders of a row of gateway.js. Ours has the row's name. */
export function contendersOf(row) {
  const { ours: create, peers = {}, references = {}, skipsRelease } = GATEWAY_CALLS[row];
  const inRow = (group, creators) => others(group, creators).map(([name, each]) => [`${row}: ${name}`, each]);
  return [
    [row, { group: 'weirgate', create, call: 'consume' }],
    ...(skipsRelease ? [] : [[released(row), { group: 'release', create, call: 'consume' }]]),
    ...inRow('peer', peers),
    ...inRow('reference', references),
  ];
}

export const contenders = Object.fromEntries([
  ...ALGORITHMS.flatMap((algorithm) => [
    ...ours(algorithm, algorithm),
    ...ours(`${algorithm}, consume`, algorithm, { call: 'consume' }),
    ...ours(`${algorithm}, batches`, algorithm, { call: 'tryAcquireMany' }),
    ...ours(`${algorithm}, JS engine`, algorithm, { options: { engine: 'js' } }),
  ]),
  ...ours('tokenBucket, a view a call', 'tokenBucket', { call: 'with' }),
  ...ours('tokenBucket, coarse clock', 'tokenBucket', { options: { clock: 'coarse' } }),
  ...ours('tokenBucket, 64 characters', 'tokenBucket', { workload: { keys: 'api64' } }),
  ...LOG_SIZES.flatMap((limit) => ours(logOf(limit), 'slidingLog', { workload: { limit } })),
  [FLOOR, { group: 'weirgate', algorithm: 'tokenBucket', call: 'floor' }],
  ...Object.keys(GATEWAY_CALLS).flatMap(contendersOf),
  ...others('peer', PEERS),
  ...others('reference', REFERENCES),
]);
