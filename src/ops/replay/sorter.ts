// Puts entries in the order of time, holding only those that a late line could still come before.
import { Heap } from '../../admission/waiting/heap.js';
import type { Entry } from './lines.js';

export const MOST_LATE_MS = 5 * 60_000;
/** In a log so busy that five minutes have more, a line may be late by this many others. */
const MOST_HELD = 500_000;

interface Second {
  readonly number: number;
  readonly entries: Entry[];
  slot: number;
}

export class Sorter {
  /** Entries that came after their time had been played, and were left out. */
  late = 0;
  readonly #play: (entry: Entry) => void;
  readonly #seconds = new Map<number, Second>();
  readonly #heap = new Heap<'slot', Second>('slot', (a, b) => a.number < b.number);
  #held = 0;
  #playedMs = -Infinity;

  constructor(play: (entry: Entry) => void) {
    this.#play = play;
  }

  add(entry: Entry): void {
    if (entry.timeMs < this.#playedMs) return void this.late++;
    const number = Math.floor(entry.timeMs / 1000);
    this.#held++;
    if (this.#seconds.get(number)?.entries.push(entry)) return;
    const second = { number, entries: [entry], slot: -1 };
    this.#seconds.set(number, second);
    this.#heap.place(second);
  }

  /** `reachedMs` is how far the log that is furthest behind has come. */
  playUpTo(reachedMs: number): void {
    const lastNumber = (reachedMs - MOST_LATE_MS) / 1000 - 1;
    const { items } = this.#heap;
    while (items.length > 0 && (items[0].number <= lastNumber || this.#held > MOST_HELD)) {
      const [second] = items;
      this.#heap.remove(second);
      this.#seconds.delete(second.number);
      this.#held -= second.entries.length;
      for (const entry of second.entries.sort((a, b) => a.timeMs - b.timeMs)) {
        this.#playedMs = entry.timeMs;
        this.#play(entry);
      }
    }
  }
}
