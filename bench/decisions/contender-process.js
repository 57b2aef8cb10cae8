// One contender on one workload, in a process of its own. It runs a round whenever its parent asks.
import { once } from 'node:events';
import { performance } from 'node:perf_hooks';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { getHeapStatistics } from 'node:v8';
import { Worker } from 'node:worker_threads';
import { contenders, createLimiter } from './contenders.js';
import { keyMakers, randomIndexes } from './keys.js';
import { BATCH_KEYS, timeRound } from './timing.js';
import { workloads } from './workloads.js';

const workload = workloads[process.argv[2]];
const contender = contenders[process.argv[3]];
const makeKey = keyMakers[workload.keys];
const nextIndex = randomIndexes(workload.population, 1);
const isTyped = workload.keys === 'integer' && contender.call === 'tryAcquireMany';

function makeKeys(indexOf) {
  const keys = isTyped ? new Uint32Array(BATCH_KEYS) : new Array(BATCH_KEYS);
  for (let at = 0; at < BATCH_KEYS; at++) keys[at] = makeKey(indexOf(at));
  return keys;
}

function heapBytes() {
  return getHeapStatistics().used_heap_size;
}

async function prepare() {
  const run = contender.create(workload, makeKeys(nextIndex));
  const prefill = workload.prefill ?? workload.population;
  globalThis.gc();
  const emptyBytes = heapBytes();
  for (let first = 0; first < prefill; first += BATCH_KEYS) await run(makeKeys((at) => (first + at) % prefill));
  globalThis.gc();
  return { run, bytesPerKey: (run.sharedBytes ?? heapBytes() - emptyBytes) / prefill };
}

/** Heap growth over one batch, less what taking the two readings allocates. The median leaves out collections. */
async function garbagePerCall(run) {
  async function medianGrowth(work) {
    const growths = [];
    for (let sample = 0; sample < 15; sample++) {
      const keys = makeKeys(nextIndex);
      const before = heapBytes();
      await work(keys);
      growths.push(heapBytes() - before);
    }
    return growths.sort((a, b) => a - b)[7];
  }
  return Math.max(0, (await medianGrowth(run)) - (await medianGrowth(() => 0))) / BATCH_KEYS;
}

const measures = {
  async speed() {
    const { run, bytesPerKey } = await prepare();
    return async (roundMs) => ({
      ...(await timeRound(run, () => makeKeys(nextIndex), roundMs)),
      bytesPerKey,
      garbageBytes: await garbagePerCall(run),
    });
  },

  /** Every key is new, and each call is timed alone. The event loop turns between batches, so that timers expire keys. */
  async latency() {
    const { run } = await prepare();
    let unusedIndex = 0;
    return async (roundMs) => {
      const timesMs = new Float64Array(roundMs * 2000);
      const one = [''];
      for (let call = 0; call < timesMs.length; call++) {
        one[0] = makeKey(unusedIndex++);
        const startMs = performance.now();
        const pending = run(one);
        if (typeof pending !== 'number') await pending;
        timesMs[call] = performance.now() - startMs;
        if (call % BATCH_KEYS === 0) await nextTurn();
      }
      timesMs.sort();
      const nsAt = (share) => timesMs[Math.ceil(share * timesMs.length) - 1] * 1e6;
      return { ns: nsAt(0.5), p999Ns: nsAt(0.999), worstNs: nsAt(1) };
    };
  },

  async scaling() {
    const { algorithm, options } = contender;
    const first = createLimiter(algorithm, workload, options);
    const limiters = [first, workload.shares === false ? createLimiter(algorithm, workload, options) : first];
    const threads = limiters.map((limiter, seed) => {
      const workerData = { handle: limiter.share(), workload, options, seed };
      return new Worker(new URL('./scaling-thread.js', import.meta.url), { workerData, execArgv: [] });
    });
    await Promise.all(threads.map((thread) => once(thread, 'message')));
    async function nsTogether(running, roundMs) {
      for (const thread of running) thread.postMessage(roundMs);
      const rounds = await Promise.all(running.map((thread) => once(thread, 'message')));
      return 1 / rounds.reduce((perNs, [round]) => perNs + 1 / round.ns, 0);
    }
    return async (roundMs) => ({
      oneThreadNs: await nsTogether(threads.slice(0, 1), roundMs),
      ns: await nsTogether(threads, roundMs),
    });
  },
};

const round = await measures[workload.measure ?? 'speed']();
process.on('message', async (roundMs) => process.send(await round(roundMs)));
process.on('disconnect', () => process.exit());
process.send('ready');
