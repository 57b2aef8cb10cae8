// How an app has used a limiter since its last full stop, so that the command can tell what a change would do, also
// while the app is down. It lies in the host's area, which is stored data.
import type { Views } from './engine/views.js';
import { SAVING_AREA_END } from './saving/area.js';

/** After the words that host/header.ts puts there. */
const USES_SEEN = SAVING_AREA_END + 40;
const FLAGS = { redis: 1, views: 2, policy: 4 };

export class Uses {
  readonly #ints: Int32Array;

  constructor({ ints }: Views) {
    this.#ints = ints;
  }

  has(use: keyof typeof FLAGS): boolean {
    return (this.#ints[USES_SEEN >> 2] & FLAGS[use]) !== 0;
  }

  note(use: keyof typeof FLAGS): void {
    if (!this.has(use)) Atomics.or(this.#ints, USES_SEEN >> 2, FLAGS[use]);
  }

  clear(): void {
    Atomics.store(this.#ints, USES_SEEN >> 2, 0);
  }
}
