// The text of blocked keys. Where there is no room, the block that ends soonest gives way, so a flood of lockouts does
// not hide a long ban.
//
// A slot's word is the block's end in Unix milliseconds (48 bits), under one bit that is set if the block is in Redis,
// and 15 bits of the key's hash.
import { isSameKey } from '../../../model/store.js';
import type { Key, TrackedName } from '../../../model/types.js';
import type { KeyHash } from '../engine/engine.js';
import { type Area, BLOCK_SLOTS, DENIAL_SLOTS, UNLISTED, UNLISTED_CELLS, WORDS } from './area.js';
import type { Labels } from './labels.js';

const REACH = 32;
const NO_SLOT = -1;
const END_BITS = 48;
const IN_REDIS = 1;

export interface Blocked {
  readonly hash: KeyHash;
  readonly name: TrackedName;
}

function tagOf({ high }: KeyHash, isInRedis: boolean): number {
  return (high & 0xfffe) | (isInRedis ? IN_REDIS : 0);
}

function cellOf({ low }: KeyHash): number {
  return (low >>> 16) % UNLISTED_CELLS;
}

function unpack(word: bigint): { tag: number; endMs: number } {
  return { tag: Number(word >> BigInt(END_BITS)), endMs: Number(BigInt.asUintN(END_BITS, word)) };
}

export class Blocks {
  readonly #words: BigUint64Array;
  /** For searching without BigInts. What is read here may be torn. */
  readonly #halves: Uint32Array;
  /** By hash, the end of a block in Redis that has no slot. Local blocks are counted in the limiter's own table. */
  readonly #unlisted: Float64Array;
  readonly #labels: Labels;

  constructor({ buffer, at }: Area, labels: Labels) {
    this.#words = new BigUint64Array(buffer, at + WORDS + DENIAL_SLOTS * 8, BLOCK_SLOTS);
    this.#halves = new Uint32Array(buffer, this.#words.byteOffset, BLOCK_SLOTS * 2);
    this.#unlisted = new Float64Array(buffer, at + UNLISTED, UNLISTED_CELLS);
    this.#labels = labels;
  }

  #endMs(slot: number): number {
    return (this.#halves[slot * 2 + 1] & 0xffff) * 2 ** 32 + this.#halves[slot * 2];
  }

  #find(hash: KeyHash, tag: number): number {
    for (let step = 0; step < REACH; step++) {
      const slot = (hash.low + step) & (BLOCK_SLOTS - 1);
      const isLikely = this.#halves[slot * 2 + 1] >>> 16 === tag && this.#endMs(slot) > 0;
      if (isLikely && isSameKey(this.#labels.hashOf(DENIAL_SLOTS + slot), hash)) return slot;
    }
    return NO_SLOT;
  }

  #endingSoonest({ low }: KeyHash, nowMs: number): number {
    let soonest = low & (BLOCK_SLOTS - 1);
    for (let step = 1; step < REACH && this.#endMs(soonest) > nowMs; step++) {
      const slot = (low + step) & (BLOCK_SLOTS - 1);
      if (this.#endMs(slot) < this.#endMs(soonest)) soonest = slot;
    }
    return soonest;
  }

  note(key: Key | undefined, hash: KeyHash, isInRedis: boolean, endMs: number, nowMs: number): void {
    const tag = tagOf(hash, isInRedis);
    const next = (BigInt(tag) << BigInt(END_BITS)) | BigInt(endMs);
    while (true) {
      const own = this.#find(hash, tag);
      const slot = own === NO_SLOT ? this.#endingSoonest(hash, nowMs) : own;
      const seenEndMs = this.#endMs(slot);
      const word = Atomics.load(this.#words, slot);
      const before = unpack(word);
      if (before.endMs !== seenEndMs) continue;
      if (own === NO_SLOT && before.endMs >= endMs) {
        if (isInRedis) this.#noteUnlisted(hash, endMs);
        return;
      }
      if (Atomics.compareExchange(this.#words, slot, word, next) !== word) continue;
      if (own === NO_SLOT && (before.tag & IN_REDIS) !== 0) {
        this.#noteUnlisted(this.#labels.hashOf(DENIAL_SLOTS + slot), before.endMs);
      }
      this.#labels.write(DENIAL_SLOTS + slot, key, hash);
      return;
    }
  }

  #noteUnlisted(hash: KeyHash, endMs: number): void {
    this.#unlisted[cellOf(hash)] = Math.max(this.#unlisted[cellOf(hash)], endMs);
  }

  /** Threads that race can give a key several slots. */
  forget(hash: KeyHash, isInRedis: boolean): void {
    const tag = tagOf(hash, isInRedis);
    for (let slot = this.#find(hash, tag); slot !== NO_SLOT; slot = this.#find(hash, tag)) {
      const word = Atomics.load(this.#words, slot);
      if (unpack(word).tag === tag) Atomics.compareExchange(this.#words, slot, word, 0n);
    }
  }

  /** For a key that is known to have been reset. The cell may be shared, so no other reply clears it. */
  forgetUnlisted(hash: KeyHash): void {
    this.#unlisted[cellOf(hash)] = 0;
  }

  /** 0 if none is noted. */
  endInRedisMs(hash: KeyHash): number {
    const slot = this.#find(hash, tagOf(hash, true));
    return slot === NO_SLOT ? 0 : unpack(Atomics.load(this.#words, slot)).endMs;
  }

  list(nowMs: number): Blocked[] {
    const found: Blocked[] = [];
    for (let slot = 0; slot < BLOCK_SLOTS; slot++) {
      const { tag, endMs } = unpack(Atomics.load(this.#words, slot));
      const hash = this.#labels.hashOf(DENIAL_SLOTS + slot);
      const isInRedis = (tag & IN_REDIS) !== 0;
      const name = endMs > nowMs && tag === tagOf(hash, isInRedis) && this.#labels.read(DENIAL_SLOTS + slot, hash);
      if (name) found.push({ hash, name });
    }
    return found;
  }

  /** Estimated from the share of cells that they have fallen on. A listed key's cell may tell of its own past. */
  unlistedInRedis(listed: readonly Blocked[], nowMs: number): number {
    const skipped = new Set(listed.map(({ hash }) => cellOf(hash)));
    const cells = this.#unlisted.filter((_, cell) => !skipped.has(cell));
    const unused = cells.filter((endMs) => endMs <= nowMs).length;
    return Math.round(UNLISTED_CELLS * Math.log(cells.length / Math.max(1, unused)));
  }
}
