// Runs a scenario's callers in one thread, one shared access at a time. A caller is preempted by throwing out of its
// call, and resumed by making the call again, with the accesses it has made already served from a log.
import * as layout from '../../assembly/layout.js';
import { type Router, routedBy } from './bus.js';
import { type Call, perform } from './calls.js';
import type { World } from './world.js';

const { ALLOWED_COUNT, BLANK, EVICTED_COUNT, NOW, SEAT_BYTES, SEAT_OWNERS, SEATS, SETTINGS_BUFFERS, SLOTS, SPARE } =
  layout;
const SETTINGS_BUFFERS_END = SETTINGS_BUFFERS + 2 * layout.SETTINGS_BUFFER_BYTES;
/** In the unused first KiB. A repeated access goes here, and finds what it found the first time. */
const SCRATCH = 64;
/** Many times what the longest call needs. */
const MAX_ACCESSES_ALONE = 50_000;
const PREEMPTED = Symbol('preempted');

export const NOBODY = -1;
/** The address given for the step that begins a call. */
export const CALL_START = -1;

/** Before this step, `to` takes over. With `stops`, the caller that was running never runs again. */
export interface Switch {
  step: number;
  to: number;
  stops: boolean;
}

/** A step that is about to be taken. `running` is NOBODY after a caller has finished. */
export interface Point {
  step: number;
  running: number;
  /** A bit for each caller that could take over. */
  others: number;
  at: number;
  bytes: number;
  writes: boolean;
}

export type Scheduler = (point: Point) => Switch | undefined;

export interface CallRecord {
  threadId: number;
  call: Call;
  /** Positions among the starts and ends of all calls. */
  start: number;
  end: number;
  /** Undefined if the caller was stopped. */
  answer: string | undefined;
  committed: boolean;
  evictions: number;
  preemptions: number;
}

interface Thread {
  calls: Call[];
  done: number;
  open?: { record: CallRecord; readingMs: number; seat: Int32Array; log: number[] };
}

/** Does another thread ever use this address while its value matters? */
function isShared(at: number, ownSeatAt: number): boolean {
  if (at >= SLOTS) return true;
  if (at < SEATS) return at >= SEAT_OWNERS || (at >= NOW && at < BLANK);
  const offset = (at - SEATS) % SEAT_BYTES;
  if (offset >= ALLOWED_COUNT && offset <= EVICTED_COUNT) return false;
  // The spare's number passes to the seat's next owner, so a stop on either side of its stores matters.
  return at - offset !== ownSeatAt || offset === SPARE || (offset >= SETTINGS_BUFFERS && offset < SETTINGS_BUFFERS_END);
}

export class Execution {
  readonly history: CallRecord[] = [];
  readonly switches: Switch[] = [];
  readonly #world: World;
  readonly #scheduler: Scheduler;
  readonly #threads: Thread[];
  #runnable: number;
  #running = NOBODY;
  #step = 0;
  #events = 0;
  /** The scheduler has just chosen the running caller, so its next step needs no asking. */
  #isChosen = false;
  #seatAt = 0;
  #log: number[] = [];
  #logRead = 0;
  #accessesAlone = 0;

  constructor(world: World, programs: Call[][], scheduler: Scheduler) {
    this.#world = world;
    this.#scheduler = scheduler;
    this.#threads = programs.map((calls) => ({ calls, done: 0 }));
    this.#runnable = (1 << programs.length) - 1;
  }

  /** Runs the callers to their ends, and then has the observer make `lastCalls`. */
  run(lastCalls: Call[]): void {
    this.#world.rewind();
    while (this.#runnable !== 0) {
      if (this.#running === NOBODY) this.#running = this.#ask(CALL_START, 0, false);
      this.#resume(this.#running);
    }
    for (const call of lastCalls) {
      const record = this.#begin(this.#world.observer, call);
      record.answer = this.#world.call(record.threadId, call, this.#routeAlone);
      record.end = this.#events++;
    }
  }

  #ask(at: number, bytes: number, writes: boolean): number {
    const running = this.#running;
    const others = running === NOBODY ? this.#runnable : this.#runnable & ~(1 << running);
    const choice = this.#scheduler({ step: this.#step, running, others, at, bytes, writes });
    if (choice === undefined) return running === NOBODY ? 31 - Math.clz32(others & -others) : running;
    this.switches.push(choice);
    if (choice.stops) this.#stop(running);
    return choice.to;
  }

  #takeStep(at: number, bytes: number, writes: boolean): void {
    if (!this.#isChosen) {
      const next = this.#ask(at, bytes, writes);
      if (next !== this.#running) {
        this.#running = next;
        throw PREEMPTED;
      }
    }
    this.#isChosen = false;
    this.#step++;
  }

  #checkProgress(): void {
    if (++this.#accessesAlone > MAX_ACCESSES_ALONE) throw new Error('A call hangs, with nobody else running.');
  }

  readonly #routeAlone: Router = (at, bytes, writes) => {
    this.#checkProgress();
    return this.#world.record(at, bytes, writes);
  };

  readonly #route: Router = (at, bytes, writes) => {
    this.#checkProgress();
    if (!isShared(at, this.#seatAt)) return at;
    const { ints } = this.#world;
    const log = this.#log;
    if (at < 0 || at + bytes > ints.byteLength) throw new Error(`An access at ${at} is out of bounds.`);
    if (this.#logRead < log.length) {
      if (log[this.#logRead++] !== at) throw new Error('A resumed call took another path.');
      for (let offset = 0; offset < bytes; offset += 4) ints[(SCRATCH + offset) >> 2] = log[this.#logRead++];
      return SCRATCH;
    }
    this.#takeStep(at, bytes, writes);
    log.push(at);
    for (let offset = 0; offset < bytes; offset += 4) log.push(ints[(at + offset) >> 2]);
    this.#logRead = log.length;
    return this.#world.record(at, bytes, writes);
  };

  #resume(threadId: number): void {
    const thread = this.#threads[threadId];
    this.#isChosen = true;
    try {
      for (; thread.done < thread.calls.length; thread.done++) this.#makeCall(threadId, thread);
      this.#runnable &= ~(1 << threadId);
      this.#running = NOBODY;
    } catch (thrown) {
      if (thrown !== PREEMPTED) throw thrown;
      if (thread.open) thread.open.record.preemptions++;
    }
  }

  #makeCall(threadId: number, thread: Thread): void {
    const world = this.#world;
    const caller = world.callers[threadId];
    const call = thread.calls[thread.done];
    const seat = world.engineOf(caller).ints;
    this.#seatAt = caller.seat === undefined ? 0 : seat.byteOffset;
    if (thread.open === undefined) {
      this.#takeStep(CALL_START, 0, false);
      if (call.verb === 'bury') this.#stop(call.amount);
      const saved = new Int32Array(seat.subarray(0, SETTINGS_BUFFERS >> 2));
      thread.open = { record: this.#begin(threadId, call), readingMs: world.nowMs, seat: saved, log: [] };
    } else if (caller.seat !== undefined) {
      const spare = seat[SPARE >> 2];
      seat.set(thread.open.seat);
      seat[SPARE >> 2] = spare;
    }
    world.readingMs = thread.open.readingMs;
    this.#log = thread.open.log;
    this.#logRead = 0;
    this.#accessesAlone = 0;
    thread.open.record.answer = routedBy(this.#route, () => perform(world, caller, call));
    this.#end(threadId);
  }

  #begin(threadId: number, call: Call): CallRecord {
    const start = this.#events++;
    const record = { threadId, call, start, end: 0, answer: undefined, committed: false, evictions: 0, preemptions: 0 };
    this.history.push(record);
    return record;
  }

  #end(threadId: number): void {
    const thread = this.#threads[threadId];
    if (thread.open === undefined) return;
    const { record, seat } = thread.open;
    const { ints, floats } = this.#world.engineOf(this.#world.callers[threadId]);
    record.end = this.#events++;
    if (record.call.keys.length > 0) {
      // Every commit exchanges the spare.
      record.committed = ints[SPARE >> 2] !== seat[SPARE >> 2];
      record.evictions = floats[EVICTED_COUNT >> 3] - new Float64Array(seat.buffer)[EVICTED_COUNT >> 3];
    }
    thread.open = undefined;
  }

  #stop(threadId: number): void {
    this.#runnable &= ~(1 << threadId);
    this.#end(threadId);
  }
}
