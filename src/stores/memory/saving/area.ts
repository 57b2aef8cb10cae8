// What all who share a limiter know about its saving. It lies in the second half of the host's area, which is stored
// data: docs/internals/formats.md describes it.
import { ALLOWED_COUNT, DENIED_COUNT, SETTINGS_WORD } from '../../../../assembly/layout.js';
import { wallMs } from '../../../clock/timers.js';
import { sumOverSeats } from '../engine/counters.js';
import type { Views } from '../engine/views.js';

export const SAVING_AREA = 8192;
/** Changes that no counter of decisions shows, such as refunds and blocks, and how many a saver has seen. */
const CHANGES = SAVING_AREA;
const CHANGES_SEEN = CHANGES + 4;
/** In Unix minutes. The limiter is saved until then. */
const LASTS_UNTIL = CHANGES_SEEN + 4;
const FAILURES = LASTS_UNTIL + 4;
const SEQUENCE = FAILURES + 4;
const FOLDER_LENGTH = SEQUENCE + 4;
/** In monotonic milliseconds. Whoever moves it on saves. */
const NEXT_SAVE_AT = FOLDER_LENGTH + 4;
const SAVED_AT = NEXT_SAVE_AT + 8;
const SAVED_MARK = SAVED_AT + 8;
const FOLDER = SAVED_MARK + 8;
const MOST_FOLDER_BYTES = 4096;
export const SAVING_AREA_END = FOLDER + MOST_FOLDER_BYTES;

/** What lasts this long is worth saving. */
export const LONG_MS = 3_600_000;
const MINUTE_MS = 60_000;
const SETTINGS_VERSION_SHIFT = 9;

/** Raises a shared integer to at least `least`, or with a `step` of 1 past its own value too. Returns what it then is. */
function raise(ints: Int32Array, field: number, least: number, step = 0): number {
  while (true) {
    const seen = Atomics.load(ints, field >> 2);
    const next = Math.max(seen + step, least);
    if (next === seen || Atomics.compareExchange(ints, field >> 2, seen, next) === seen) return next;
  }
}

export class SavingArea {
  readonly #views: Views;

  constructor(views: Views) {
    this.#views = views;
  }

  /** It writes once between two saves, so that threads do not fight over it. */
  noteChange(): void {
    const { ints } = this.#views;
    if (ints[CHANGES >> 2] === ints[CHANGES_SEEN >> 2]) Atomics.add(ints, CHANGES >> 2, 1);
  }

  /** Has the limiter saved for so long from now. */
  noteLasting(durationMs: number): void {
    raise(this.#views.ints, LASTS_UNTIL, Math.min(2 ** 31 - 1, Math.ceil((wallMs() + durationMs) / MINUTE_MS)));
  }

  get lastsMs(): number {
    return this.#views.ints[LASTS_UNTIL >> 2] * MINUTE_MS - wallMs();
  }

  /** A number that rises with every change. A denial is one only if it can start a lockout. */
  mark(locksOut: boolean): number {
    const views = this.#views;
    const changes = Atomics.load(views.ints, CHANGES >> 2);
    Atomics.store(views.ints, CHANGES_SEEN >> 2, changes);
    const decisions = sumOverSeats(views, ALLOWED_COUNT) + (locksOut ? sumOverSeats(views, DENIED_COUNT) : 0);
    return changes + decisions + (views.ints[SETTINGS_WORD >> 2] >>> SETTINGS_VERSION_SHIFT);
  }

  get savedMark(): number {
    return this.#views.floats[SAVED_MARK >> 3];
  }

  /** Unix time. Undefined if it has never been saved. */
  get savedAtMs(): number | undefined {
    return this.#views.floats[SAVED_AT >> 3] || undefined;
  }

  noteSaved(mark: number, atMs: number): void {
    this.#views.floats[SAVED_MARK >> 3] = mark;
    this.#views.floats[SAVED_AT >> 3] = atMs;
  }

  get failures(): number {
    return this.#views.ints[FAILURES >> 2];
  }

  noteFailure(): void {
    Atomics.add(this.#views.ints, FAILURES >> 2, 1);
  }

  /** Higher than any given out before, and than `highestOnDisk`. */
  nextSequence(highestOnDisk: number): number {
    return raise(this.#views.ints, SEQUENCE, highestOnDisk + 1, 1);
  }

  /** True if a save is due and this thread is the one to make it. Others then stand back until `untilMs`. */
  claim(nowMs: number, untilMs: number): boolean {
    const { words } = this.#views;
    const dueAtMs = Atomics.load(words, NEXT_SAVE_AT >> 3);
    if (dueAtMs > nowMs) return false;
    return Atomics.compareExchange(words, NEXT_SAVE_AT >> 3, dueAtMs, BigInt(Math.ceil(untilMs))) === dueAtMs;
  }

  putOff(untilMs: number): void {
    Atomics.store(this.#views.words, NEXT_SAVE_AT >> 3, BigInt(Math.ceil(untilMs)));
  }

  /** Where its last opener saves it, for those who come without the app's options. */
  get folder(): string | undefined {
    const length = Math.min(MOST_FOLDER_BYTES, Atomics.load(this.#views.ints, FOLDER_LENGTH >> 2) >>> 0);
    return Buffer.from(this.#views.ints.buffer, FOLDER, length).toString() || undefined;
  }

  set folder(path: string | undefined) {
    const { ints } = this.#views;
    if (path === this.folder) return;
    Atomics.store(ints, FOLDER_LENGTH >> 2, 0);
    Atomics.store(ints, FOLDER_LENGTH >> 2, Buffer.from(ints.buffer, FOLDER, MOST_FOLDER_BYTES).write(path ?? ''));
  }
}
