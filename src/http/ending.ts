// When a request is over, so that its permits return and its true costs are asked for.
import { monotonicMs } from '../clock/precise.js';
import { clearTimeout, setTimeout } from '../clock/timers.js';
import type { EndListener, Exchange } from './exchange.js';

const LEAST_HOLD_MS = 1000;
const MOST_HOLD_MS = 30_000;
/** An answer counts as recent for this long at least, and until twice as long has passed with others. */
const RECENT_MS = 60_000;

/** What a request that has passed is holding. */
export interface Held {
  /** Frees the permits. `isTimed` if the hold says how long the work took. */
  release(isTimed: boolean): void;
  /** True if something is then still on its way to a store. */
  settle(status: number): boolean;
  readonly hasRemotePermits: boolean;
}

/** How long the permits of a client that has left are kept, if its handler gives no sign of ending. */
export class HoldTimes {
  readonly #afterCloseMs: number | undefined;
  #slowestMs = 0;
  #slowestBeforeMs = 0;
  #periodEndsAtMs = 0;

  constructor(afterCloseMs: number | undefined) {
    this.#afterCloseMs = afterCloseMs;
  }

  noteAnswer(startedAtMs: number): void {
    const nowMs = monotonicMs();
    if (nowMs >= this.#periodEndsAtMs) {
      this.#slowestBeforeMs = this.#slowestMs;
      this.#slowestMs = 0;
      this.#periodEndsAtMs = nowMs + RECENT_MS;
    }
    this.#slowestMs = Math.max(this.#slowestMs, nowMs - startedAtMs);
  }

  endsAtMs(startedAtMs: number, closedAtMs: number): number {
    if (this.#afterCloseMs !== undefined) return closedAtMs + this.#afterCloseMs;
    return startedAtMs + Math.min(MOST_HOLD_MS, Math.max(LEAST_HOLD_MS, this.#slowestMs, this.#slowestBeforeMs));
  }
}

/** Nothing is settled before the status is final, or a client could hang up and pass for a success. */
export class Ending implements EndListener {
  readonly #exchange: Exchange;
  readonly #held: Held;
  readonly #holdTimes: HoldTimes;
  readonly #startedAtMs = monotonicMs();
  #timer: NodeJS.Timeout | undefined;
  #hasEnded = false;

  constructor(exchange: Exchange, held: Held, holdTimes: HoldTimes) {
    this.#exchange = exchange;
    this.#held = held;
    this.#holdTimes = holdTimes;
  }

  onEnd(status: number | undefined): boolean {
    if (!this.#hasEnded && status !== undefined) this.#holdTimes.noteAnswer(this.#startedAtMs);
    this.#hasEnded = true;
    clearTimeout(this.#timer);
    return this.#giveBack(true, status);
  }

  onClientLeft(): void {
    const closedAtMs = monotonicMs();
    // Slower answers may come meanwhile.
    const check = () => {
      const leftMs = this.#holdTimes.endsAtMs(this.#startedAtMs, closedAtMs) - monotonicMs();
      if (leftMs > 0) this.#timer = setTimeout(check, leftMs).unref();
      else this.#giveBack(false, this.#exchange.status);
    };
    if (!this.#hasEnded) check();
  }

  #giveBack(isTimed: boolean, status: number | undefined): boolean {
    const held = this.#held;
    held.release(isTimed);
    return (status !== undefined && held.settle(status)) || held.hasRemotePermits;
  }
}
