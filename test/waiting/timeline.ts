import { setImmediate } from 'node:timers/promises';
import { manualClock } from 'weirgate';

/** A manual clock, and a log of when promises settle on it: `'a@100'`, or `'a@100 ERR_TIMEOUT'`. */
export class Timeline {
  readonly clock = manualClock();
  readonly #events: string[] = [];

  watch(label: string | number, promise: Promise<unknown>): void {
    promise.then(
      () => this.#events.push(`${label}@${this.clock.now()}`),
      (error) =>
        this.#events.push(`${label}@${this.clock.now()} ${error.name === 'LimiterError' ? error.code : error}`),
    );
  }

  /** The events since the last look, with no time passing. */
  async events(): Promise<string[]> {
    await setImmediate();
    return this.#events.splice(0);
  }

  /** Moves on a millisecond at a time, so that an event that is early or late by one shows. */
  async runTo(timeMs: number): Promise<string[]> {
    while (this.clock.now() < timeMs) {
      await setImmediate();
      this.clock.advance(1);
    }
    return this.events();
  }
}

/** A signal, and a function that aborts it with the reason `'aborted'`. */
export function abortable(): { signal: AbortSignal; abort(): void } {
  const controller = new AbortController();
  return { signal: controller.signal, abort: () => controller.abort('aborted') };
}
