// One contender on one workload, in a process of its own. It runs a round whenever its parent asks.
import { once } from 'node:events';
import { performance } from 'node:perf_hooks';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { getHeapStatistics } from 'node:v8';
import { Worker } from 'node:worker_threads';
import { calls, eachKey } from './calls.js';
import { contenders, loadPackage, planLimiter, useOtherLimiters } from './contenders.js';
import { keyMakers, randomIndexes } from './keys.js';
import { BATCH_KEYS, median, timeRound } from './timing.js';
import { workloads } from './workloads.js';

/** Few enough that most samples meet no collection. */
const GARBAGE_CALLS = 128;
const GATEWAY_WARM_UP_MS = 1000;

const [workloadName, name] = process.argv.slice(2);
const contender = contenders[name];
const workload = { ...workloads[workloadName], ...contender.workload };
const weirgate = await loadPackage(contender);
const http = workload.isGateway && (await loadPackage(contender, './http'));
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

/** Returns a function that makes the contender anew, as `run(keys)`. */
function load() {
  if (weirgate === undefined) return () => contender.create(workload);
  useOtherLimiters(weirgate, contender, makeKeys(nextIndex));
  if (contender.create !== undefined) return () => contender.create(weirgate, http);
  const options = planLimiter(weirgate, contender, workload);
  return () => {
    const limiter = weirgate[contender.algorithm](options);
    return Object.assign(calls[contender.call](limiter), { limiter, options });
  };
}

/** Asks once for each key. */
async function fill(run) {
  const count = workload.prefill ?? workload.population;
  for (let first = 0; first < count; first += BATCH_KEYS) {
    await run(makeKeys((at) => first + at).slice(0, count - first));
  }
  return run;
}

/** Heap growth over some calls, less what taking the two readings allocates. The median leaves out collections. */
async function garbagePerCall(run) {
  async function medianGrowth(work) {
    const growths = [];
    for (let sample = 0; sample < 15; sample++) {
      const keys = makeKeys(nextIndex).slice(0, GARBAGE_CALLS);
      const before = heapBytes();
      await work(keys);
      growths.push(heapBytes() - before);
    }
    return median(growths);
  }
  return Math.max(0, (await medianGrowth(run)) - (await medianGrowth(() => 0))) / GARBAGE_CALLS;
}

const measures = {
  async speed() {
    const run = await fill(await load()());
    // A longer path takes the compiler longer to finish with. A forced collection would make V8 put requests in the old heap.
    if (workload.isGateway) await timeRound(run, () => makeKeys(nextIndex), GATEWAY_WARM_UP_MS);
    else globalThis.gc();
    return async (roundMs) => ({
      ...(await timeRound(run, () => makeKeys(nextIndex), roundMs)),
      ...(workload.countsGarbage && { garbageBytes: await garbagePerCall(run) }),
    });
  },

  /** One key, asked every millisecond of a manual clock, so that each call drops one entry and adds one. */
  async fullLog() {
    const { limit } = workload;
    const keys = Array(BATCH_KEYS / 8).fill('key');
    useOtherLimiters(weirgate, contender, makeKeys(nextIndex));
    const [run, runClockAlone] = [true, false].map((decides) => {
      const clock = weirgate.manualClock();
      const limiter = weirgate[contender.algorithm]({ limit, window: limit, maxKeys: 1, clock });
      return eachKey((key) => {
        clock.advance(1);
        return decides && limiter.tryAcquire(key);
      });
    });
    for (let entries = 0; entries < limit; entries += keys.length) run(keys);
    return async (roundMs) => {
      const { ns, admitted } = await timeRound(run, () => keys, roundMs);
      return { ns: ns - (await timeRound(runClockAlone, () => keys, roundMs / 2)).ns, admitted };
    };
  },

  /** Growth of the process's resident set. Several copies of a small limiter lift it above the noise. */
  async resident() {
    const create = load();
    const { copies = 1, callsEach = 1, population } = workload;
    // Making the keys grows the young heap, which is none of the limiter's doing.
    for (let pass = 0; pass < copies; pass++) await fill(() => 0);
    globalThis.gc();
    const emptyBytes = process.memoryUsage.rss();
    const runs = [];
    for (let copy = 0; copy < copies; copy++) runs.push(await fill(create()));
    for (let call = 1; call < callsEach; call++) await fill(runs[0]);
    globalThis.gc();
    const residentBytes = (process.memoryUsage.rss() - emptyBytes) / copies;
    return () => {
      const [{ limiter, options }] = runs;
      const table = limiter && { keysKept: limiter.stats().keys, maxKeysGiven: options.maxKeys };
      return { residentBytes, bytesPerKey: residentBytes / population, ...table };
    };
  },

  /** Every key is new, and each call is timed alone. The event loop turns between batches, so that timers expire keys. */
  async latency() {
    const run = load()();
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
    const create = load();
    const first = create().limiter;
    const limiters = [first, workload.shares === false ? create().limiter : first];
    const threads = limiters.map((limiter, seed) => {
      const workerData = { handle: limiter.share(), workload, name, seed };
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
