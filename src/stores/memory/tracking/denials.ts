// The most denied keys of each minute. A key's denials add to the score of its slot. A key that finds no slot takes
// its denials off the score of a random one within its reach, and gets that slot once the score is used up. So all
// others together take about 1/512 of the minute's denials from any one score, and a key with more than that stays.
import type { Key, TrackedName } from '../../../model/types.js';
import type { KeyHash } from '../engine/engine.js';
import { type Area, COUNTS, DENIAL_SLOTS, MINUTES, SCORES, SLOTS_PER_MINUTE, WORDS } from './area.js';
import { idOf, type Labels } from './labels.js';

const REACH = 16;
const NO_SLOT = -1;
// A slot's word is two 32-bit integers.
const MINUTE = 0;
const HASH_HIGH = 1;
/** A count has 40 bits, under 24 that tell whose count it is and for which minute. */
const COUNT_BITS = 40n;

export interface Denied {
  readonly hash: KeyHash;
  name: TrackedName;
  denied: number;
}

/** Offset, so that the 0 of an empty slot is never recent. */
function minuteOf(nowMs: number): number {
  return Math.floor(nowMs / 60_000) + MINUTES;
}

function tagOf(high: number, minute: number): bigint {
  return BigInt((high ^ minute) & 0xffffff);
}

function slotAt(minute: number, low: number, step: number): number {
  return (minute % MINUTES) * SLOTS_PER_MINUTE + ((low + step) & (SLOTS_PER_MINUTE - 1));
}

export class Denials {
  readonly #words: BigUint64Array;
  readonly #halves: Int32Array;
  readonly #counts: BigUint64Array;
  /** Plain writes: one that is lost only moves the moment at which a slot changes hands. */
  readonly #scores: Float64Array;
  readonly #labels: Labels;

  constructor({ buffer, at }: Area, labels: Labels) {
    this.#words = new BigUint64Array(buffer, at + WORDS, DENIAL_SLOTS);
    this.#halves = new Int32Array(buffer, at + WORDS, DENIAL_SLOTS * 2);
    this.#counts = new BigUint64Array(buffer, at + COUNTS, DENIAL_SLOTS);
    this.#scores = new Float64Array(buffer, at + SCORES, DENIAL_SLOTS);
    this.#labels = labels;
  }

  add(key: Key | undefined, hash: KeyHash, denials: number, nowMs: number): void {
    const minute = minuteOf(nowMs);
    const slot = this.#findOrTake(hash, minute, denials);
    if (slot === NO_SLOT) return;
    const tag = tagOf(hash.high, minute);
    while (true) {
      const count = Atomics.load(this.#counts, slot);
      // After the count is read, so that a thread that wakes late cannot overwrite that of the slot's next key.
      if (!this.#belongsTo(slot, hash.high, minute)) return;
      const next = (count >> COUNT_BITS === tag ? count : tag << COUNT_BITS) + BigInt(denials);
      if (Atomics.compareExchange(this.#counts, slot, count, next) === count) break;
    }
    this.#scores[slot] += denials;
    this.#labels.write(slot, key, hash);
  }

  #belongsTo(slot: number, high: number, minute: number): boolean {
    return this.#halves[slot * 2 + HASH_HIGH] === high && this.#halves[slot * 2 + MINUTE] === minute;
  }

  #findOrTake(hash: KeyHash, minute: number, denials: number): number {
    const { low, high } = hash;
    let free = NO_SLOT;
    for (let step = REACH - 1; step >= 0; step--) {
      const slot = slotAt(minute, low, step);
      if (this.#belongsTo(slot, high, minute)) return slot;
      if (this.#halves[slot * 2 + MINUTE] !== minute) free = slot;
    }
    const slot = free === NO_SLOT ? slotAt(minute, low, Math.floor(Math.random() * REACH)) : free;
    if (free === NO_SLOT && this.#scores[slot] > denials) {
      this.#scores[slot] -= denials;
      return NO_SLOT;
    }
    const word = Atomics.load(this.#words, slot);
    const isTakenSince = free !== NO_SLOT && this.#halves[slot * 2 + MINUTE] === minute;
    const own = (BigInt(high >>> 0) << 32n) | BigInt(minute);
    if (isTakenSince || Atomics.compareExchange(this.#words, slot, word, own) !== word) {
      return this.#findOrTake(hash, minute, denials);
    }
    this.#scores[slot] = 0;
    return slot;
  }

  /** Over this minute and those before it, the most denied first. */
  list(nowMs: number): Denied[] {
    const now = minuteOf(nowMs);
    const byKey = new Map<string, Denied>();
    for (let slot = 0; slot < DENIAL_SLOTS; slot++) {
      const minute = this.#halves[slot * 2 + MINUTE];
      const hash = this.#labels.hashOf(slot);
      if (minute > now || minute <= now - MINUTES || !this.#belongsTo(slot, hash.high, minute)) continue;
      const count = Atomics.load(this.#counts, slot);
      if (count >> COUNT_BITS !== tagOf(hash.high, minute)) continue;
      const known = byKey.get(idOf(hash));
      const name = known?.name ?? this.#labels.read(slot, hash);
      const denied = (known?.denied ?? 0) + Number(BigInt.asUintN(Number(COUNT_BITS), count));
      if (name !== undefined && denied > 0) byKey.set(idOf(hash), { hash, name, denied });
    }
    return [...byKey.values()].sort((a, b) => b.denied - a.denied);
  }
}
