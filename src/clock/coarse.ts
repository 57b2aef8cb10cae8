// A background thread writes the time into a shared word about every millisecond, and rests when nobody reads it.
// Whenever it is not running (resting, starting, or unable to start), readers read the real clock.
import { getEnvironmentData, isMainThread, setEnvironmentData, Worker } from 'node:worker_threads';
import type { Clock, ClockHandle } from '../model/clock.js';
import { onFirstWorker } from '../model/first-worker.js';
import { RUNTIME } from '../model/runtime.js';
import { monotonicMs, realAlarm } from './precise.js';

// The time is the first eight bytes. These are indexes of the integers after it.
const STATE = 2;
const WAKE = 3;
const NAP = 4;
const WANTED = 5;
const STARTED = 6;

const RESTING = 0;
/** Ticking, but not read since the ticker last asked. */
const UNREAD = 1;
const IN_USE = 2;

const TICKS_BETWEEN_ASKING = 100;
const ENVIRONMENT_KEY = 'weirgate:ticker:1';

// Text, so that it survives bundling.
const TICKER_SOURCE = `
  const { workerData } = process.getBuiltinModule('node:worker_threads');
  const time = new Float64Array(workerData);
  const ints = new Int32Array(workerData);
  const tick = () => { time[0] = Number(process.hrtime.bigint()) * 1e-6; };
  const step = (from, to) => Atomics.compareExchange(ints, ${STATE}, from, to) === from;
  while (true) {
    Atomics.wait(ints, ${WAKE}, 0);
    tick();
    Atomics.store(ints, ${STATE}, ${IN_USE});
    do {
      for (let ticks = 0; ticks < ${TICKS_BETWEEN_ASKING}; ticks++) {
        Atomics.wait(ints, ${NAP}, 0, 1);
        tick();
      }
    } while (step(${IN_USE}, ${UNREAD}) || !step(${UNREAD}, ${RESTING}));
    Atomics.store(ints, ${WAKE}, 0);
  }`;

export const tickerBuffer =
  (getEnvironmentData(ENVIRONMENT_KEY) as SharedArrayBuffer | undefined) ?? new SharedArrayBuffer(64);
setEnvironmentData(ENVIRONMENT_KEY, tickerBuffer);

/** Only the main thread starts the ticker. A worker's would die with it, and leave the time standing. */
function startTicker(buffer: SharedArrayBuffer): void {
  const ints = new Int32Array(buffer);
  if (Atomics.exchange(ints, STARTED, 1) === 1) return;
  const giveUp = () => Atomics.store(ints, STATE, RESTING);
  try {
    const options = { eval: true, workerData: buffer, execArgv: [], env: {}, name: 'weirgate clock' };
    new Worker(TICKER_SOURCE, options).on('error', giveUp).on('exit', giveUp).unref();
  } catch {
    // The permission model can forbid workers.
    giveUp();
  }
}

function startTickerWhenWanted(): void {
  const { value } = Atomics.waitAsync(new Int32Array(tickerBuffer), WANTED, 0);
  Promise.resolve(value).then(() => startTicker(tickerBuffer));
}

if (isMainThread && RUNTIME === 'Node') onFirstWorker(startTickerWhenWanted);

export class CoarseClock implements Clock {
  readonly canGoBack = false;
  readonly handle: ClockHandle & { kind: 'coarse' };
  readonly #time: Float64Array;
  readonly #ints: Int32Array;
  readonly #originMs: Float64Array;

  constructor(handle: ClockHandle & { kind: 'coarse' }, originMs: Float64Array) {
    this.handle = handle;
    this.#time = new Float64Array(handle.buffer);
    this.#ints = new Int32Array(handle.buffer);
    this.#originMs = originMs;
    if (isMainThread) startTicker(handle.buffer);
    else if (Atomics.exchange(this.#ints, WANTED, 1) === 0) Atomics.notify(this.#ints, WANTED);
  }

  nowMs(): number {
    return (this.#ints[STATE] === IN_USE ? this.#time[0] : this.#readAndWakeTicker()) + this.#originMs[0];
  }

  #readAndWakeTicker(): number {
    const isResting = Atomics.compareExchange(this.#ints, STATE, UNREAD, IN_USE) === RESTING;
    if (isResting && Atomics.exchange(this.#ints, WAKE, 1) === 0) Atomics.notify(this.#ints, WAKE);
    return monotonicMs();
  }

  readInto(ms: Float64Array): void {
    // From array to array. A time that comes back from a call is boxed whenever V8 does not inline that call.
    if (this.#ints[STATE] === IN_USE) ms[0] = this.#time[0] + this.#originMs[0];
    else ms[0] = this.nowMs();
  }

  alarm(dueMs: number, ring: () => void): () => void {
    return realAlarm(dueMs - this.#originMs[0], ring);
  }
}
