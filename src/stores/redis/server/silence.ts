// How long a server has been silent while this thread could have heard it.
//
// A timer ticks while a reply is awaited, and the event loop reads its sockets between any two ticks. A tick counts for
// little more than its nominal length, so time that the thread spends on its own work is not taken for silence.

import { monotonicMs } from '../../../clock/precise.js';
import { setImmediate, setTimeout } from '../../../clock/timers.js';

const LONGEST_TICK_MS = 10;
/** A timeout takes about this many turns of the event loop at least. */
const TICKS_PER_TIMEOUT = 5;
const LATE_TICK_ALLOWANCE = 1.25;

interface Listener {
  isAwaitingReply(): boolean;
  giveUpOverdue(): void;
}

export class Silence {
  /** Since the last reply. It stands still while nothing is awaited. */
  ms = 0;
  /** All the time that has counted so far, silent or not. */
  listenedMs = 0;
  readonly #listener: Listener;
  #tickMs = LONGEST_TICK_MS;
  #tickedAtMs = 0;
  #silentSinceMs = 0;
  #timer: NodeJS.Timeout | undefined;

  constructor(listener: Listener) {
    this.#listener = listener;
  }

  listen(timeoutMs: number, wasIdle: boolean, nowMs: number): void {
    this.#tickMs = Math.min(this.#tickMs, Math.ceil(timeoutMs / TICKS_PER_TIMEOUT));
    if (wasIdle) this.#silentSinceMs = nowMs;
    if (this.#timer !== undefined) return;
    this.#tickedAtMs = nowMs;
    this.#timer = setTimeout(this.#tick, this.#tickMs);
  }

  end(nowMs: number): void {
    this.ms = 0;
    this.#silentSinceMs = nowMs;
  }

  readonly #tick = (): void => {
    this.#timer = undefined;
    if (!this.#listener.isAwaitingReply()) return;
    const nowMs = monotonicMs();
    const countedMs = Math.min(nowMs - this.#tickedAtMs, this.#tickMs * LATE_TICK_ALLOWANCE);
    this.listenedMs += countedMs;
    this.ms += Math.min(countedMs, nowMs - this.#silentSinceMs);
    this.listen(Infinity, false, nowMs);
    // Timers run before sockets are read, and a reply may be waiting there.
    setImmediate(() => this.#listener.giveUpOverdue());
  };
}
