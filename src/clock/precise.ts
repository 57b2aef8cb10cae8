// Imported, because the global `performance` is a getter and costs a call each time.
import { performance } from 'node:perf_hooks';
import { clearTimeout, setTimeout } from 'node:timers';
import type { Clock, ClockHandle } from './clock.js';

/** `setTimeout` fires at once when given more. */
export const MAX_TIMER_MS = 2 ** 31 - 1;
const { timeOrigin } = performance;

/** A time that never steps and that all threads agree on. */
export function monotonicMs(): number {
  return timeOrigin + performance.now();
}

/** How far the wall clock has been stepped since the process began. `Date.now` is too coarse to show less than 2 ms. */
export function sampleSkewMs(): number {
  const beforeMs = monotonicMs();
  const wallMs = Date.now();
  return wallMs > beforeMs - 2 && wallMs < monotonicMs() + 2 ? 0 : wallMs - beforeMs;
}

export function realAlarm(dueMonotonicMs: number, ring: () => void): () => void {
  const arm = () => setTimeout(check, Math.min(MAX_TIMER_MS, Math.max(1, Math.ceil(dueMonotonicMs - monotonicMs()))));
  let timer = arm();
  // Timers go by the event loop's cached time, and so can be early.
  function check(): void {
    if (monotonicMs() >= dueMonotonicMs) ring();
    else timer = arm();
  }
  return () => clearTimeout(timer);
}

export class PreciseClock implements Clock {
  readonly canGoBack = false;
  readonly handle: ClockHandle & { kind: 'precise' };
  readonly #originMs: number;

  constructor(handle: ClockHandle & { kind: 'precise' }) {
    this.handle = handle;
    this.#originMs = timeOrigin + handle.skewMs;
  }

  nowMs(): number {
    return this.#originMs + performance.now();
  }

  alarm(dueMs: number, ring: () => void): () => void {
    return realAlarm(dueMs - this.handle.skewMs, ring);
  }
}
