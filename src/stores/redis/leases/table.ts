// The leases of one limiter, in memory that all threads share. There are no locks.
//
// A slot is the terms of a lease and one 64-bit word: the tokens left, and a checksum of those terms. Tokens are spent
// by a compare-and-swap of the word. Terms are plain writes, so a writer that dies, or two that overlap, can leave them
// torn; the checksum then fails and the slot counts as empty. That loses tokens, and never makes any.
import type { KeyHash } from '../../memory/engine/engine.js';

/** Times are monotonic milliseconds. */
export interface Terms {
  expiresAtMs: number;
  /** Until then, what neither the tokens nor Redis's room can pay for is denied without asking. */
  deniesUntilMs: number;
  drainedAtMs: number;
  blockedUntilMs: number;
  /** Redis's count, with this lease in it. */
  used: number;
  wanted: number;
  stamp: number;
  life: number;
  position: number;
  /** A lease serves only calls that are judged by the numbers it was drawn under. */
  limit: number;
  capacity: number;
  resetAtMs: number;
  /** That of its set, from before Redis was asked. */
  generation: number;
}

export interface Lease extends Terms {
  slot: number;
  checksum: number;
  tokens: number;
}

const SETS = 4096;
const SLOTS_PER_SET = 4;
// A slot, in 32-bit units: the word, the key's hash, twelve doubles and one integer of terms, and in a set's first slot
// who refills it and its generation.
const HASH = 2;
const TERMS_GENERATION = 28;
const TERMS_END = 30;
const REFILLER = 30;
const GENERATION = 31;
const SLOT_INTS = 32;
export const LEASE_TABLE_BYTES = SETS * SLOTS_PER_SET * SLOT_INTS * 4;
/** An expired lease keeps its slot this long, for its tokens to be returned and the next draw to be sized. */
export const MEMORY_MS = 1000;

const RECENT_LEASES = 256;

const copy = new Int32Array(TERMS_END);
const copyFloats = new Float64Array(copy.buffer);
const cast = new Int32Array(4);
const castWord = new BigInt64Array(cast.buffer);

function checksumOfCopy(): number {
  let sum = 1;
  for (let index = HASH; index < TERMS_END; index++) {
    sum = Math.imul(sum ^ copy[index], 0x9e3779b1);
    sum ^= sum >>> 15;
  }
  return sum;
}

function blankLease(): Lease {
  return {
    expiresAtMs: 0,
    deniesUntilMs: 0,
    drainedAtMs: 0,
    blockedUntilMs: 0,
    used: 0,
    wanted: 0,
    stamp: 0,
    life: 0,
    position: 0,
    limit: 0,
    capacity: 0,
    resetAtMs: 0,
    generation: 0,
    slot: 0,
    checksum: 0,
    tokens: 0,
  };
}

const occupant = blankLease();

function firstSlot(hash: KeyHash): number {
  return (hash.low & (SETS - 1)) * SLOTS_PER_SET * SLOT_INTS;
}

export class LeaseTable {
  readonly buffer: SharedArrayBuffer;
  readonly #ints: Int32Array;
  readonly #words: BigInt64Array;
  /** Leases whose terms this thread has checked, by their key's hash. */
  readonly #recent: ({ high: number; low: number; isFound: boolean; lease: Lease } | undefined)[] =
    Array(RECENT_LEASES);

  constructor(buffer: SharedArrayBuffer) {
    this.buffer = buffer;
    this.#ints = new Int32Array(buffer);
    this.#words = new BigInt64Array(buffer);
  }

  #read(slot: number, lease: Lease): boolean {
    const ints = this.#ints;
    // The two halves may be of different moments. A swap of the whole word then fails.
    lease.checksum = Atomics.load(ints, slot + 1);
    lease.tokens = ints[slot];
    for (let index = HASH; index < TERMS_END; index++) copy[index] = ints[slot + index];
    lease.slot = slot;
    lease.expiresAtMs = copyFloats[2];
    lease.deniesUntilMs = copyFloats[3];
    lease.drainedAtMs = copyFloats[4];
    lease.blockedUntilMs = copyFloats[5];
    lease.used = copyFloats[6];
    lease.wanted = copyFloats[7];
    lease.stamp = copyFloats[8];
    lease.life = copyFloats[9];
    lease.limit = copyFloats[10];
    lease.capacity = copyFloats[11];
    lease.position = copyFloats[12];
    lease.resetAtMs = copyFloats[13];
    lease.generation = copy[TERMS_GENERATION];
    return lease.checksum === checksumOfCopy();
  }

  /** The key's lease, expired or not. */
  find(hash: KeyHash, lease = blankLease()): Lease | undefined {
    for (let way = 0, slot = firstSlot(hash); way < SLOTS_PER_SET; way++, slot += SLOT_INTS) {
      if (this.#ints[slot + HASH] !== hash.low || this.#ints[slot + HASH + 1] !== hash.high) continue;
      if (this.#read(slot, lease) && copy[HASH] === hash.low && copy[HASH + 1] === hash.high) return lease;
    }
    return undefined;
  }

  /** As `find`, but quick for a busy key. The next call may overwrite the result. */
  look(hash: KeyHash): Lease | undefined {
    const index = hash.low & (RECENT_LEASES - 1);
    this.#recent[index] ??= { high: 0, low: 0, isFound: false, lease: blankLease() };
    const recent = this.#recent[index];
    const { lease } = recent;
    const isSameKey = recent.isFound && recent.low === hash.low && recent.high === hash.high;
    if (isSameKey && Atomics.load(this.#ints, lease.slot + 1) === lease.checksum) {
      lease.tokens = this.#ints[lease.slot];
      return lease;
    }
    recent.low = hash.low;
    recent.high = hash.high;
    recent.isFound = this.find(hash, lease) !== undefined;
    return recent.isFound ? lease : undefined;
  }

  /** False if the lease has changed since it was read. */
  spend(lease: Lease, tokens: number): boolean {
    return this.#swap(lease, lease.tokens - tokens, lease.checksum);
  }

  #swap(lease: Lease, tokens: number, checksum: number): boolean {
    cast[0] = lease.tokens;
    cast[1] = lease.checksum;
    cast[2] = tokens;
    cast[3] = checksum;
    const expected = castWord[0];
    return Atomics.compareExchange(this.#words, lease.slot >> 1, expected, castWord[1]) === expected;
  }

  /** Ends the key's lease. Its tokens are then the caller's. */
  remove(hash: KeyHash): Lease | undefined {
    while (true) {
      const lease = this.find(hash);
      if (lease === undefined) return undefined;
      if (this.#swap(lease, 0, ~lease.checksum)) return lease;
    }
  }

  generation(hash: KeyHash): number {
    return this.#ints[firstSlot(hash) + GENERATION];
  }

  /** Outdates the key's lease, also one that is still being drawn. The others of its set are merely drawn again. */
  outdate(hash: KeyHash): void {
    Atomics.add(this.#ints, firstSlot(hash) + GENERATION, 1);
  }

  /** Undefined if every slot that the key could have is in use. */
  freeSlot(hash: KeyHash, nowMs: number): number | undefined {
    for (let way = 0, slot = firstSlot(hash); way < SLOTS_PER_SET; way++, slot += SLOT_INTS) {
      if (!this.#read(slot, occupant)) return slot;
      if (nowMs > occupant.expiresAtMs + (occupant.tokens > 0 ? MEMORY_MS : 0)) return slot;
    }
    return undefined;
  }

  write(slot: number, hash: KeyHash, terms: Terms, tokens: number): void {
    const { expiresAtMs, deniesUntilMs, drainedAtMs, blockedUntilMs, used, wanted } = terms;
    const { stamp, life, limit, capacity, position, resetAtMs } = terms;
    copy.set([hash.low, hash.high], HASH);
    copyFloats.set([expiresAtMs, deniesUntilMs, drainedAtMs, blockedUntilMs, used, wanted], 2);
    copyFloats.set([stamp, life, limit, capacity, position, resetAtMs], 8);
    copy.set([terms.generation, 0], TERMS_GENERATION);
    this.#ints.set(copy.subarray(HASH), slot + HASH);
    cast[0] = tokens;
    cast[1] = checksumOfCopy();
    Atomics.store(this.#words, slot >> 1, castWord[0]);
  }

  /**
   * Makes this thread the one that refills, and returns how to end that; or returns a promise for the end of another's
   * refill. That only saves calls, and one older than `lastsMs` is taken over, so its holder is free to die.
   */
  beginRefill(hash: KeyHash, nowMs: number, lastsMs: number): (() => void) | Promise<unknown> {
    const ints = this.#ints;
    const at = firstSlot(hash) + REFILLER;
    const held = Atomics.load(ints, at);
    // Odd, and so never the 0 of no refill. Ages are taken modulo 2^32.
    const own = nowMs | 1;
    const ageMs = (own - held) | 0;
    if (held !== 0 && Math.abs(ageMs) < lastsMs) {
      return Promise.resolve(Atomics.waitAsync(ints, at, held, Math.min(lastsMs, lastsMs - ageMs)).value);
    }
    if (Atomics.compareExchange(ints, at, held, own) !== held) return Promise.resolve();
    return () => {
      Atomics.compareExchange(ints, at, own, 0);
      Atomics.notify(ints, at);
    };
  }
}
