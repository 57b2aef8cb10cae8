// Moves keys between a limiter's memory and a snapshot.
import { inspect, isDeepStrictEqual } from 'node:util';
import { OWN_RATE } from '../../../../assembly/algorithms/bucket.js';
import { BLOCK, HASHED_FORM, NEEDS_RECORD, PASSED, RESET, RESTORE, VIEWED } from '../../../../assembly/codes.js';
import * as layout from '../../../../assembly/layout.js';
import { ALGORITHMS } from '../../../model/algorithms.js';
import type { Clock } from '../../../model/clock.js';
import { LimiterError } from '../../../model/errors.js';
import { type Spec, titleOf } from '../../../model/spec.js';
import type { Kernel } from './kernel.js';
import { storeWide } from './settings.js';
import { type Counting, decode, encode, type Heading, invalidSnapshot, type SavedKey } from './snapshot-format.js';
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

function* busyKeys({ spec, kernel, views, ints, floats }: Table): Generator<SavedKey> {
  const hasRate = isBucket(spec);
  for (let cell = kernel.copyNextKey(0); cell !== 0; cell = kernel.copyNextKey(cell)) {
    if (cell === NEEDS_RECORD)
      throw new LimiterError('ERR_TABLE_FULL', `${titleOf(spec)} has no memory to take a snapshot.`);
    const entries: number[] = [];
    for (let entry = 0, count = kernel.copiedEntries(); entry < count; entry = kernel.copiedEntryAfter(entry)) {
      const tick = kernel.copiedTick(entry);
      const amount = kernel.copiedAmount(entry);
      if (amount === 0) continue;
      // The two parts of a bucket's level may have no exact sum as a float.
      if (!hasRate && entries.at(-2) === tick) entries[entries.length - 1] += amount;
      else entries.push(tick, amount);
    }
    const field = (offset: number) => views.floats[(ints[layout.SPARE >> 2] + offset) >> 3];
    const blockedUntilTicks = field(layout.RECORD_BLOCKED_UNTIL);
    yield {
      low: ints[layout.HASH_LOW >> 2],
      high: ints[layout.HASH_HIGH >> 2],
      blockedUntilTicks: blockedUntilTicks > floats[layout.MOMENT >> 3] ? blockedUntilTicks : 0,
      capacity: field(layout.RECORD_CAPACITY),
      rate: hasRate ? field(OWN_RATE) : 0,
      entries,
    };
  }
}

export function takeSnapshot(table: Table): Uint8Array {
  const { spec, clock, views, floats } = table;
  const nowTicks = views.floats[layout.NOW >> 3];
  const heading = {
    rule: countingOf(spec),
    nowTicks,
    aheadOfWallMs: aheadOfWallMs(clock),
    rate: floats[layout.RATE >> 3],
  };
  return encode(heading, secretOf(views), busyKeys(table));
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

  add({ low, high, blockedUntilTicks, capacity, rate, entries }: SavedKey): void {
    const { spec, ints, floats } = this.#table;
    ints[layout.HASH_LOW >> 2] = low;
    ints[layout.HASH_HIGH >> 2] = high;
    floats[layout.VIEW_LIMIT >> 3] = rate;
    floats[layout.VIEW_CAPACITY >> 3] = capacity;
    // A key that changed cells while the snapshot was taken is in it twice, and the later is the newer.
    this.#run(RESET, 0);
    if (isBucket(spec)) this.#addLevel(entries, rate || this.#savedRate);
    else for (let at = 0; at < entries.length; at += 2) this.#addEntry(entries[at] + this.#shiftTicks, entries[at + 1]);
    const blockedTicks = blockedUntilTicks + this.#shiftTicks - this.#nowTicks;
    if (blockedUntilTicks !== 0 && blockedTicks > 0) this.#run(BLOCK, blockedTicks);
  }

  #addLevel(entries: number[], rate: number): void {
    if (entries.length === 0) return;
    const elapsedTicks = Math.max(0, this.#nowTicks - entries[0] - this.#shiftTicks);
    const level = BigInt(entries[1]) + BigInt(entries[3] ?? 0) - BigInt(rate) * BigInt(elapsedTicks);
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
  if (!isDeepStrictEqual(saved, own)) {
    const [savedText, ownText] = [saved, own].map((rule) => inspect(rule, { breakLength: Infinity }));
    throw invalidSnapshot(`it is of ${savedText}, and this limiter is ${ownText}`);
  }
  secretOf(views).set(secret);
  const restorer = new Restorer(table, heading);
  // With no reading to raise it, the limiter's time is what the restorer sets.
  floats[layout.READING_MS >> 3] = floats[layout.READING_NS >> 3] = 0;
  if (spec.evicts) views.ints[layout.EVICTS >> 2] = layout.EVICTS_LATER;
  for (const key of keys) restorer.add(key);
  views.ints[layout.EVICTS >> 2] = Number(spec.evicts);
}
