// Moves keys between a limiter's memory and a snapshot.
import { inspect, isDeepStrictEqual } from 'node:util';
import { OWN_RATE } from '../../../../assembly/algorithms/bucket.js';
import { BLOCK, HASHED_FORM, NEEDS_RECORD, PASSED, RESET, RESTORE, VIEWED } from '../../../../assembly/codes.js';
import * as layout from '../../../../assembly/layout.js';
import { isSameZone } from '../../../clock/calendar.js';
import { monotonicMs } from '../../../clock/precise.js';
import { ALGORITHMS, type Algorithm } from '../../../model/algorithms.js';
import type { Clock } from '../../../model/clock.js';
import { LimiterError } from '../../../model/errors.js';
import { type Spec, titleOf } from '../../../model/spec.js';
import type { Kernel } from './kernel.js';
import { storeWide } from './settings.js';
import {
  blankKey,
  type Counting,
  decode,
  Encoder,
  forEachKey,
  type Heading,
  invalidSnapshot,
  type SavedKey,
} from './snapshot-format.js';
import type { Views } from './views.js';

/** An engine's parts, with the limiter's time just raised. */
export interface Table {
  spec: Spec;
  clock: Clock;
  kernel: Kernel;
  views: Views;
  /** The seat. */
  ints: Int32Array;
  floats: Float64Array;
}

/** Two readings of the wall clock can be off by this much between them. */
const WALL_CLOCK_NOISE_MS = 2;
/** Between two looks at the clock. */
const ROWS_A_STEP = 32;

function countingOf({ kind, windowMs, alignsToClock, calendar, ringLength }: Spec): Counting {
  return { kind, windowMs, alignsToClock, calendar, segments: ALGORITHMS[kind].keepsEntries ? 0 : ringLength };
}

function isBucket({ kind }: Spec): boolean {
  return ALGORITHMS[kind].frees === 'evenly';
}

/** A manual clock is its own wall clock. */
function aheadOfWallMs(clock: Clock): number {
  return clock.canGoBack ? 0 : clock.nowMs() - Date.now();
}

function secretOf({ ints }: Views): Uint8Array {
  return new Uint8Array(ints.buffer, layout.SECRET, layout.SECRET_BYTES);
}

/** Fills `key` from what the kernel has just copied, and returns the tick by which it will be at rest. */
function readCopy({ spec, kernel, views, ints, floats }: Table, key: SavedKey, { frees, endsAtOnce }: Algorithm) {
  const { entries } = key;
  const drains = frees === 'evenly';
  let end = 0;
  let total = 0;
  for (let entry = 0, count = kernel.copiedEntries(); entry < count; entry = kernel.copiedEntryAfter(entry)) {
    const amount = kernel.copiedAmount(entry);
    if (amount === 0) continue;
    const tick = kernel.copiedTick(entry);
    total += amount;
    // The two parts of a bucket's level may have no exact sum as a float.
    if (!drains && end > 0 && entries[end - 2] === tick) entries[end - 1] += amount;
    else {
      entries[end++] = tick;
      entries[end++] = amount;
    }
  }
  const copyAt = ints[layout.SPARE >> 2];
  const blockedUntilTicks = views.floats[(copyAt + layout.RECORD_BLOCKED_UNTIL) >> 3];
  key.low = ints[layout.HASH_LOW >> 2];
  key.high = ints[layout.HASH_HIGH >> 2];
  key.blockedUntilTicks = blockedUntilTicks > floats[layout.MOMENT >> 3] ? blockedUntilTicks : 0;
  key.capacity = views.floats[(copyAt + layout.RECORD_CAPACITY) >> 3];
  key.rate = drains ? views.floats[(copyAt + OWN_RATE) >> 3] : 0;
  key.entryCount = end / 2;
  if (end === 0) return key.blockedUntilTicks;
  const windowTicks = endsAtOnce ? 0 : spec.windowMs * layout.TICKS_PER_MS;
  const lastsTicks = drains ? total / (key.rate || floats[layout.RATE >> 3]) : windowTicks;
  return Math.max(key.blockedUntilTicks, entries[end - 2] + lastsTicks);
}

/** Encodes the keys of some rows, and returns the tick by which they will be at rest. */
function encodeRows(table: Table, encoder: Encoder, first: number, end: number): number {
  const [key, algorithm] = [blankKey(), ALGORITHMS[table.spec.kind]];
  let restsAtTicks = 0;
  for (let next = table.kernel.copyNextKey(first, end); next !== 0; next = table.kernel.copyNextKey(next, end)) {
    if (next === NEEDS_RECORD)
      throw new LimiterError('ERR_TABLE_FULL', `${titleOf(table.spec)} has no memory to take a snapshot.`);
    restsAtTicks = Math.max(restsAtTicks, readCopy(table, key, algorithm));
    encoder.add(key);
  }
  return restsAtTicks;
}

/**
 * Gives a piece after each `sliceMs` of work, which lasts until the next is asked for. The limiter may be used in
 * between. It returns how long until all that it saw is at rest.
 */
export function* snapshotPieces(table: Table, sliceMs: number): Generator<Uint8Array, number> {
  const { spec, clock, kernel, views, floats } = table;
  const nowTicks = views.floats[layout.NOW >> 3];
  const rate = floats[layout.RATE >> 3];
  const heading = { rule: countingOf(spec), nowTicks, aheadOfWallMs: aheadOfWallMs(clock), rate };
  const encoder = new Encoder(heading, secretOf(views));
  // A log's keys can have thousands of entries each.
  const stepBytes = layout.ROW_BYTES * (ALGORITHMS[spec.kind].keepsEntries && spec.ringLength > 100 ? 1 : ROWS_A_STEP);
  let restsAtTicks = nowTicks;
  let sliceEndsAtMs = monotonicMs() + sliceMs;
  for (let row = layout.ROWS; row < kernel.openRowsEnd(); ) {
    const end = Math.min(row + stepBytes, kernel.openRowsEnd());
    restsAtTicks = Math.max(restsAtTicks, encodeRows(table, encoder, row, end));
    row = end;
    if (monotonicMs() < sliceEndsAtMs) continue;
    yield encoder.piece();
    sliceEndsAtMs = monotonicMs() + sliceMs;
  }
  yield encoder.piece();
  yield encoder.digest();
  return (restsAtTicks - nowTicks) / layout.TICKS_PER_MS;
}

/** Charges a snapshot's keys to a limiter that nobody else uses yet, each entry at its own time. */
class Restorer {
  readonly #table: Table;
  readonly #savedRate: number;
  readonly #nowTicks: number;
  /** From the snapshot's ticks to this limiter's. */
  readonly #shiftTicks: number;

  constructor(table: Table, heading: Heading) {
    const driftMs = aheadOfWallMs(table.clock) - heading.aheadOfWallMs;
    const shiftMs = Math.abs(driftMs) <= WALL_CLOCK_NOISE_MS ? 0 : Math.ceil(driftMs);
    this.#table = table;
    this.#savedRate = heading.rate;
    this.#nowTicks = table.views.floats[layout.NOW >> 3];
    // A wall clock that has gone back counts as no time at all.
    this.#shiftTicks = Math.min(shiftMs * layout.TICKS_PER_MS, this.#nowTicks - heading.nowTicks);
  }

  #run(verb: number, amount: number, atTicks = this.#nowTicks): void {
    const { spec, kernel, views, floats } = this.#table;
    floats[layout.AMOUNT >> 3] = amount;
    views.floats[layout.NOW >> 3] = Math.max(0, Math.min(atTicks, this.#nowTicks));
    const outcome = kernel.run(verb, HASHED_FORM);
    views.floats[layout.NOW >> 3] = this.#nowTicks;
    if ((outcome & PASSED) === 0) throw invalidSnapshot(`it has more keys than fit. Raise maxKeys (${spec.maxKeys})`);
  }

  add({ low, high, blockedUntilTicks, capacity, rate, entries, entryCount }: SavedKey): void {
    const { spec, ints, floats } = this.#table;
    ints[layout.HASH_LOW >> 2] = low;
    ints[layout.HASH_HIGH >> 2] = high;
    floats[layout.VIEW_LIMIT >> 3] = rate;
    floats[layout.VIEW_CAPACITY >> 3] = capacity;
    // A key that changed cells while the snapshot was taken is in it twice, and the later is the newer.
    this.#run(RESET, 0);
    if (isBucket(spec)) this.#addLevel(entries, entryCount, rate || this.#savedRate);
    else for (let at = 0; at < 2 * entryCount; at += 2) this.#addEntry(entries[at] + this.#shiftTicks, entries[at + 1]);
    const blockedTicks = blockedUntilTicks + this.#shiftTicks - this.#nowTicks;
    if (blockedUntilTicks !== 0 && blockedTicks > 0) this.#run(BLOCK, blockedTicks);
  }

  #addLevel(entries: number[], entryCount: number, rate: number): void {
    if (entryCount === 0) return;
    const elapsedTicks = Math.max(0, this.#nowTicks - entries[0] - this.#shiftTicks);
    const level = BigInt(entries[1]) + BigInt(entryCount > 1 ? entries[3] : 0) - BigInt(rate) * BigInt(elapsedTicks);
    if (level <= 0n) return;
    storeWide(this.#table.floats, layout.RESTORED_LEVEL >> 3, level);
    this.#run(RESTORE, 0);
  }

  #addEntry(tick: number, amount: number): void {
    const { spec, floats } = this.#table;
    if (!ALGORITHMS[spec.kind].endsAtOnce) {
      if (tick + spec.windowMs * layout.TICKS_PER_MS > this.#nowTicks) this.#run(RESTORE, amount, tick);
    } else if (tick > this.#nowTicks) {
      floats[layout.VIEW_RESET_AT >> 3] = tick;
      this.#run(RESTORE | VIEWED, amount);
    }
  }
}

export function restoreSnapshot(table: Table, bytes: Uint8Array): void {
  const { spec, views, floats } = table;
  const { heading, secret, keys } = decode(bytes);
  const [saved, own] = [heading.rule, countingOf(spec)].map((rule) => JSON.parse(JSON.stringify(rule)));
  if (saved.calendar && own.calendar && isSameZone(saved.calendar, own.calendar))
    saved.calendar.timeZone = own.calendar.timeZone;
  if (!isDeepStrictEqual(saved, own)) {
    const [savedText, ownText] = [saved, own].map((rule) => inspect(rule, { breakLength: Infinity }));
    throw invalidSnapshot(`it is of ${savedText}, and this limiter is ${ownText}`);
  }
  secretOf(views).set(secret);
  const restorer = new Restorer(table, heading);
  // With no reading to raise it, the limiter's time is what the restorer sets.
  floats[layout.READING_MS >> 3] = floats[layout.READING_NS >> 3] = 0;
  if (spec.evicts) views.ints[layout.EVICTS >> 2] = layout.EVICTS_LATER;
  forEachKey(keys, (key) => restorer.add(key));
  views.ints[layout.EVICTS >> 2] = Number(spec.evicts);
}
