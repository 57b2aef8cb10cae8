// How long a request may keep its permits once its client has left.
import { monotonicMs } from '../clock/precise.js';

const LEAST_HOLD_MS = 1000;
const MOST_HOLD_MS = 30_000;
/** An answer counts as recent for this long at least, and until twice as long has passed with others. */
const RECENT_MS = 60_000;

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
