// The keys that Redis has lately called blocked or used up, kept for an outage or a flood in memory that all threads share.
// Entries are plain writes. One that is torn fails its checksum, and counts as empty.
import { monotonicMs } from '../../../clock/precise.js';
import { type Call, type Reply, type Subject, VERBS } from '../script/script.js';
import { type Shared, shareMemory } from '../shared-memory.js';

const SETS = 4096;
const ENTRIES_PER_SET = 4;
// An entry, in doubles.
const KEY = 0;
const UNTIL = 1;
const LEAST_COST = 2;
const CAPACITY = 3;
const CHECKSUM = 4;
const ENTRY_LENGTH = 5;
/** A block refuses every view. */
const ANY_CAPACITY = 2 ** 41;

/** 52 bits of the hash, and never the 0 of an empty entry. */
function idOf({ high, low }: Subject): number {
  return (high >>> 0) * 2 ** 20 + (low >>> 12) + 1;
}

function firstEntry({ low }: Subject): number {
  return (low & (SETS - 1)) * ENTRIES_PER_SET * ENTRY_LENGTH;
}

function checksumOf(id: number, untilMs: number, leastCost: number, capacity: number): number {
  return (id % 1_000_003) + untilMs + 3 * leastCost + 7 * capacity;
}

export class Refusals {
  readonly #shared: Shared<Float64Array>;

  constructor(id: string) {
    const bytes = SETS * ENTRIES_PER_SET * ENTRY_LENGTH * 8;
    this.#shared = shareMemory(`refusals ${id}`, bytes, (buffer) => new Float64Array(buffer));
  }

  /** -1 if the key has no entry. */
  #find(subject: Subject): number {
    const entries = this.#shared.current;
    const id = idOf(subject);
    for (let way = 0, at = firstEntry(subject); way < ENTRIES_PER_SET; way++, at += ENTRY_LENGTH) {
      if (entries[at + KEY] === id) return at;
    }
    return -1;
  }

  learn({ subject, verb, jointCost }: Call, { used, waitMs, blockedMs }: Reply): void {
    const room = subject.capacity - used;
    if (blockedMs > 0) {
      const isUsedUpToo = verb <= VERBS.PEEK && room <= 0 && waitMs !== Infinity;
      this.#write(subject, isUsedUpToo ? Math.max(waitMs, blockedMs) : blockedMs, 0, ANY_CAPACITY);
    } else if (verb <= VERBS.PEEK && waitMs > 0 && waitMs !== Infinity) {
      this.#write(subject, waitMs, room <= 0 ? 1 : jointCost, subject.capacity);
    } else {
      const entries = this.#shared.current;
      const at = this.#find(subject);
      if (at >= 0 && entries[at + LEAST_COST] <= Math.max(0, entries[at + CAPACITY] - used)) entries[at + KEY] = 0;
    }
  }

  #write(subject: Subject, lastsMs: number, leastCost: number, capacity: number): void {
    const entries = this.#shared.current;
    let at = this.#find(subject);
    if (at < 0) {
      // The entry that ends soonest gives way.
      const endOf = (entry: number) => (entries[entry + KEY] === 0 ? 0 : entries[entry + UNTIL]);
      at = firstEntry(subject);
      for (let way = 1, other = at + ENTRY_LENGTH; way < ENTRIES_PER_SET; way++, other += ENTRY_LENGTH) {
        if (endOf(other) < endOf(at)) at = other;
      }
    }
    const id = idOf(subject);
    const untilMs = monotonicMs() + lastsMs;
    entries[at + KEY] = id;
    entries[at + UNTIL] = untilMs;
    entries[at + LEAST_COST] = leastCost;
    entries[at + CAPACITY] = capacity;
    entries[at + CHECKSUM] = checksumOf(id, untilMs, leastCost, capacity);
  }

  /** Undefined unless Redis has refused this call, or a smaller one, for some time yet. */
  recall(subject: Subject, cost: number): { waitMs: number; isBlock: boolean } | undefined {
    const at = this.#find(subject);
    if (at < 0) return undefined;
    const [, untilMs, leastCost, capacity, checksum] = this.#shared.current.slice(at, at + ENTRY_LENGTH);
    const waitMs = Math.ceil(untilMs - monotonicMs());
    if (checksum !== checksumOf(idOf(subject), untilMs, leastCost, capacity)) return undefined;
    const applies = waitMs > 0 && cost >= leastCost && subject.capacity <= capacity;
    return applies ? { waitMs, isBlock: capacity === ANY_CAPACITY } : undefined;
  }
}
