// What one limit met in a replay. A key's peak is the most that it asked for within one window, refused or not, so a
// limit of that much would have refused it nothing.
import { periodEndMs } from '../../clock/calendar.js';
import type { Spec } from '../../model/spec.js';

/** Calls this close together are kept as one, which bounds a key's memory. */
const STEPS_A_WINDOW = 100;
const STEPS_KEPT_ENDED = 8;
const KEYS_SHOWN = 3;

class Demand {
  refused = 0;
  peak = 0;
  sum = 0;
  /** When each step stops counting, and then its cost. */
  readonly steps: number[] = [];
  /** Those before it have ended. */
  first = 0;
}

export class Tally {
  requests = 0;
  refused = 0;
  readonly #spec: Spec;
  readonly #byKey = new Map<string, Demand>();
  #periodEndMs = 0;

  constructor(spec: Spec) {
    this.#spec = spec;
  }

  #endMsOf(timeMs: number): number {
    const { calendar, windowMs, alignsToClock } = this.#spec;
    if (alignsToClock) return timeMs - (timeMs % windowMs) + windowMs;
    if (calendar === undefined)
      return timeMs - (timeMs % Math.max(1, Math.floor(windowMs / STEPS_A_WINDOW))) + windowMs;
    if (timeMs >= this.#periodEndMs) this.#periodEndMs = periodEndMs(calendar, timeMs);
    return this.#periodEndMs;
  }

  add(key: string, timeMs: number, cost: number, isRefused: boolean): void {
    let demand = this.#byKey.get(key);
    if (demand === undefined) {
      demand = new Demand();
      // A copy, since a part of a text keeps all of it in memory.
      this.#byKey.set(Buffer.from(key, 'utf16le').toString('utf16le'), demand);
    }
    const { steps } = demand;
    for (; demand.first < steps.length && steps[demand.first] <= timeMs; demand.first += 2)
      demand.sum -= steps[demand.first + 1];
    if (demand.first > STEPS_KEPT_ENDED && 2 * demand.first > steps.length) {
      steps.splice(0, demand.first);
      demand.first = 0;
    }
    const endMs = this.#endMsOf(timeMs);
    if (steps.length > 0 && steps[steps.length - 2] === endMs) steps[steps.length - 1] += cost;
    else steps.push(endMs, cost);
    demand.sum += cost;
    demand.peak = Math.max(demand.peak, demand.sum);
    this.requests++;
    if (!isRefused) return;
    this.refused++;
    demand.refused++;
  }

  summary() {
    const peaks = Float64Array.from(this.#byKey.values(), ({ peak }) => peak).sort();
    const at = (share: number): number | undefined => peaks[Math.ceil(share * peaks.length) - 1];
    const refusals: { key: string; refused: number }[] = [];
    for (const [key, { refused }] of this.#byKey) if (refused > 0) refusals.push({ key, refused });
    return {
      requests: this.requests,
      refused: this.refused,
      keys: peaks.length,
      refusedKeys: refusals.length,
      mostRefused: refusals.sort((a, b) => b.refused - a.refused).slice(0, KEYS_SHOWN),
      peak: { median: at(0.5), p99: at(0.99), heaviest: at(1) },
    };
  }
}
