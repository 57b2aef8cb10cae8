// Sheds requests that this thread's event loop is too busy for.
//
// On open connections a backlog shows as lag. Node accepts one new connection a turn, though, so there the backlog stays
// in the kernel and the loop never lags. So once the loop has had no rest for a while, requests wait here, and start
// only after turns that brought no new ones. That draws the backlog in, where its wait can be seen.
import { performance } from 'node:perf_hooks';
import { setImmediate, setInterval } from '../clock/timers.js';
import type { Eventually } from '../model/eventually.js';

const TICK_MS = 5;
/** A shorter stretch without CPU is the scheduler's doing, and counts as lag. */
const LEAST_STALL_MS = 20;
const HIGHEST_PRIORITY_FACTOR = 3;
const PRIORITY_MEMORY_MS = 1000;
/** A connection takes a turn to be accepted, and another to be read. */
const QUIET_TURNS = 3;
const LONGEST_INTAKE_MS = 5;
const LEAST_SLICE_MS = 1;
const MOST_STARTS_A_TURN = 256;

function realMs(): number {
  return process.uptime() * 1000;
}

let isTicking = false;
let nextTickMs = Infinity;
let tickLagMs = 0;
let cpuMsAtTick = 0;
const lastLook = { atMs: 0, idleMs: 0, busyMs: 0, hasStalled: false };

function cpuMs(): number {
  const { user, system } = process.cpuUsage();
  return (user + system) / 1000;
}

/**
 * At most this long has passed since the loop last had nothing to do. A process that is paused while idle stays idle, and
 * one that is paused within a turn uses no CPU. Nor does a handler that blocks, but that comes again before the loop rests.
 */
function busyMsAt(nowMs: number): number {
  const idleMs = performance.nodeTiming.idleTime;
  if (idleMs !== lastLook.idleMs) lastLook.busyMs = 0;
  lastLook.hasStalled &&= idleMs === lastLook.idleMs;
  const stretchMs = Math.max(0, nowMs - lastLook.atMs - (idleMs - lastLook.idleMs));
  const pausedMs = stretchMs > LEAST_STALL_MS && !lastLook.hasStalled ? stretchMs - (cpuMs() - cpuMsAtTick) : 0;
  lastLook.hasStalled ||= pausedMs > LEAST_STALL_MS;
  lastLook.busyMs += pausedMs > LEAST_STALL_MS ? stretchMs - pausedMs : stretchMs;
  lastLook.atMs = nowMs;
  lastLook.idleMs = idleMs;
  return lastLook.busyMs;
}

function tick(): void {
  const nowMs = realMs();
  tickLagMs = Math.min(busyMsAt(nowMs), Math.max(0, nowMs - nextTickMs));
  nextTickMs = nowMs + TICK_MS;
  cpuMsAtTick = cpuMs();
  if (tickLagMs > 0) setImmediate(forgetTickLag);
}

function forgetTickLag(): void {
  tickLagMs = 0;
}

interface Pending {
  readonly priority: number;
  readonly shedAtMs: number;
  readonly resolve: (isShed: boolean) => void;
}

export class LoopShedder {
  readonly #maxDelayMs: number;
  /** The priorities seen in this period and the last, and in this one alone. */
  #inUse = { lowest: Infinity, highest: -Infinity };
  #latest = { lowest: Infinity, highest: -Infinity };
  #periodEndMs = 0;
  #pending: Pending[] = [];
  #isPumping = false;
  #quietTurns = 0;

  constructor(maxDelayMs: number) {
    this.#maxDelayMs = maxDelayMs;
    if (!isTicking) setInterval(tick, TICK_MS).unref();
    isTicking = true;
  }

  /** A promise if the request has to wait for its turn, which it does only if it `mayWait`. */
  sheds(priority: number, mayWait: boolean): Eventually<boolean> {
    const nowMs = realMs();
    this.#note(priority, nowMs);
    const { lowest, highest } = this.#inUse;
    const rank = highest === lowest ? 0 : (priority - lowest) / (highest - lowest);
    const busyMs = busyMsAt(nowMs);
    const lagMs = Math.max(tickLagMs, Math.min(busyMs, nowMs - nextTickMs));
    const leftMs = this.#maxDelayMs * (1 + rank * (HIGHEST_PRIORITY_FACTOR - 1)) - lagMs;
    this.#quietTurns = 0;
    if (leftMs < 0 || !mayWait || nextTickMs === Infinity) return leftMs < 0;
    if (busyMs <= this.#maxDelayMs && !this.#isPumping) return false;
    if (!this.#isPumping) this.#takeIn();
    return new Promise((resolve) => this.#pending.push({ priority, shedAtMs: nowMs + leftMs, resolve }));
  }

  #takeIn(): void {
    const startedAtMs = realMs();
    const look = () => {
      const intakeMs = realMs() - startedAtMs;
      if (++this.#quietTurns < QUIET_TURNS && intakeMs < LONGEST_INTAKE_MS) setImmediate(look);
      else this.#startSome(Math.max(LEAST_SLICE_MS, intakeMs));
    };
    this.#isPumping = true;
    this.#quietTurns = 0;
    setImmediate(look);
  }

  /** Each gets a callback of its own, since its handler runs only once that has returned. */
  #startSome(sliceMs: number): void {
    const nowMs = realMs();
    const waiting = this.#pending.filter(({ shedAtMs, resolve }) => shedAtMs >= nowMs || resolve(true));
    this.#pending = waiting.sort((a, b) => b.priority - a.priority);
    const count = Math.min(MOST_STARTS_A_TURN, waiting.length);
    let [started, endsAtMs] = [0, Infinity];
    const startNext = () => {
      if (started === 0) endsAtMs = realMs() + sliceMs;
      if (realMs() < endsAtMs) waiting[started++].resolve(false);
    };
    for (let index = 0; index < count; index++) setImmediate(startNext);
    setImmediate(() => {
      waiting.splice(0, started);
      this.#isPumping = false;
      if (waiting.length > 0) this.#takeIn();
    });
  }

  #note(priority: number, nowMs: number): void {
    if (nowMs >= this.#periodEndMs) {
      this.#inUse = this.#latest;
      this.#latest = { lowest: priority, highest: priority };
      this.#periodEndMs = nowMs + PRIORITY_MEMORY_MS;
    }
    for (const range of [this.#inUse, this.#latest]) {
      range.lowest = Math.min(range.lowest, priority);
      range.highest = Math.max(range.highest, priority);
    }
  }
}
