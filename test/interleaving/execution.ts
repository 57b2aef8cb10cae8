// Runs a scenario's callers in one thread, one shared access at a time. A caller is preempted by throwing out of its
// call, and resumed by making the call again, with the accesses it has made already served from a log.
import * as layout from '../../assembly/layout.js';
import { type Router, routedBy } from './bus.js';
import { type Call, perform } from './calls.js';
import { holdsKey, isCell, kindOf, PENDING, wordOf } from './structure.js';
import type { World } from './world.js';

const { ALLOWED_COUNT, BATCH, BLANK, EVICTED_COUNT, FULL_COUNT, HELD_CHUNKS, OPEN_TABLES } = layout;
const { ROWS, SEAT_BYTES, SEAT_OWNERS, SEATS } = layout;
/** In the host's area. A repeated access goes here, and finds what it found the first time. */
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
  /** It made a cell pending, which other calls then could not have. */
  tiedUpCell: boolean;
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
  if (at >= ROWS) return true;
  if (at < SEATS) return at >= SEAT_OWNERS || (at >= OPEN_TABLES && at < BLANK);
  const offset = (at - SEATS) % SEAT_BYTES;
  if (offset >= ALLOWED_COUNT && offset <= FULL_COUNT) return false;
  return at - offset !== ownSeatAt || (offset >= HELD_CHUNKS && offset < BATCH);
}

export class Execution {
  readonly history: CallRecord[] = [];
  readonly switches: Switch[] = [];
  /** The callers that were stopped for good. */
  readonly stopped: number[] = [];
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
  /** The last access, if it may have changed a cell's word. */
  #swap: { cell: number; before: bigint; record: CallRecord } | undefined;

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

  #noteSwap(): void {
    if (this.#swap === undefined) return;
    const { cell, before, record } = this.#swap;
    const word = wordOf(this.#world, cell);
    this.#swap = undefined;
    if (word === before) return;
    record.committed ||= holdsKey(word) || record.call.verb === 'reset';
    record.tiedUpCell ||= kindOf(word) === PENDING;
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
    this.#noteSwap();
    this.#takeStep(at, bytes, writes);
    const cell = at - layout.CELL_WORD;
    const record = this.#threads[this.#running].open?.record;
    if (writes && record && isCell(this.#world, cell)) this.#swap = { cell, before: wordOf(this.#world, cell), record };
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
      if (call.verb === 'kill') this.#stop(call.amount);
      const saved = new Int32Array(seat.subarray(0, HELD_CHUNKS >> 2));
      thread.open = { record: this.#begin(threadId, call), readingMs: world.nowMs, seat: saved, log: [] };
    } else if (caller.seat !== undefined) {
      seat.set(thread.open.seat);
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
    const record = {
      threadId,
      call,
      start,
      end: 0,
      answer: undefined,
      committed: false,
      tiedUpCell: false,
      evictions: 0,
      preemptions: 0,
    };
    this.history.push(record);
    return record;
  }

  #end(threadId: number): void {
    const thread = this.#threads[threadId];
    if (thread.open === undefined) return;
    const { record, seat } = thread.open;
    const { floats } = this.#world.engineOf(this.#world.callers[threadId]);
    this.#noteSwap();
    record.end = this.#events++;
    if (record.call.keys.length > 0) {
      record.evictions = floats[EVICTED_COUNT >> 3] - new Float64Array(seat.buffer)[EVICTED_COUNT >> 3];
    }
    thread.open = undefined;
  }

  #stop(threadId: number): void {
    this.stopped.push(threadId);
    this.#runnable &= ~(1 << threadId);
    this.#end(threadId);
  }
}
