// A cluster worker. It holds every contender, and times the one that the primary names. Times are of the machine's clock.
import { RateLimiterCluster } from 'rate-limiter-flexible';
import { concurrency, fixedWindow, shared } from 'weirgate';
import { host } from 'weirgate/host';
import { calls, eachKey, ruleFor } from '../decisions/calls.js';
import { keyMakers, randomIndexes } from '../decisions/keys.js';
import { BATCH_KEYS, timeRound } from '../decisions/timing.js';

const POPULATION = 10_000;
const MESSAGES_A_BATCH = 128;
const { limit, windowMs } = ruleFor({ population: POPULATION });

const app = host('bench', { directory: process.env.BENCH_DIRECTORY, stateDirectory: false });
const createRate = () => fixedWindow({ limit, window: windowMs });
const createPermits = () => concurrency({ limit: 10 });
const perProcess = { perProcess: true };
const plain = { rate: shared('rate', createRate, perProcess), permits: shared('permits', createPermits, perProcess) };
const hosted = { rate: app.shared('rate', createRate), permits: app.shared('permits', createPermits) };
const peer = new RateLimiterCluster({ keyPrefix: 'bench', points: limit, duration: windowMs / 1000, timeoutMs: 3000 });
const turn = app.shared('turn', () => concurrency({ limit: 1 }));

function takeAndRelease(limiter) {
  return eachKey((key) => {
    const permit = limiter.tryAcquire(key);
    permit?.release();
    return permit !== null;
  });
}

const contenders = {
  'shared tryAcquire': calls.tryAcquire(plain.rate),
  'host tryAcquire': calls.tryAcquire(hosted.rate),
  'shared consume': calls.consume(plain.rate),
  'host consume': calls.consume(hosted.rate),
  'shared permit': takeAndRelease(plain.permits),
  'host permit': takeAndRelease(hosted.permits),
  // A denial would reject, and end the run.
  'peer in turn': async (keys) => {
    for (const key of keys) await peer.consume(key);
    return keys.length;
  },
  'peer at once': async (keys) => (await Promise.all(keys.map((key) => peer.consume(key)))).length,
};

// Keys are made beforehand, so that two processes never stop contending.
const nextIndex = randomIndexes(POPULATION, Number(process.env.BENCH_SEED));
const makeBatches = (size) =>
  Array.from({ length: Math.ceil((4 * POPULATION) / size) }, () =>
    Array.from({ length: size }, () => keyMakers.address(nextIndex())),
  );
const [longBatches, shortBatches] = [BATCH_KEYS, MESSAGES_A_BATCH].map(makeBatches);
let batchesUsed = 0;

const nowMs = () => Number(process.hrtime.bigint()) / 1e6;
const answer = (value) => process.send({ answer: value });
let held;

const jobs = {
  time({ contender, roundMs }) {
    const batches = contender.startsWith('peer') ? shortBatches : longBatches;
    return timeRound(contenders[contender], () => batches[batchesUsed++ % batches.length], roundMs);
  },
  async hold() {
    held = await turn.acquire();
    return 'held';
  },
  release() {
    const releasedAtMs = nowMs();
    held.release();
    return releasedAtMs;
  },
  async wait() {
    const pending = turn.acquire();
    answer('waiting');
    const permit = await pending;
    const wokenAtMs = nowMs();
    permit.release();
    return wokenAtMs;
  },
};

// The peer's messages come over the same channel.
process.on('message', async ({ job, input }) => job && answer(await jobs[job](input)));
answer('ready');
