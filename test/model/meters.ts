// The reference for one key of each algorithm, written for plainness: whole milliseconds, BigInt, nothing rounded
// but the answers. Its rules come from the docs, and it shares no code and no layout with the kernels.
import type { Kind, Options } from '../conformance/backend.js';

/** Takes part of one charge back. */
export type Refund = (amount: bigint) => void;

export interface Meter {
  /** Lets time pass up to `nowMs`, at the rate that was in force meanwhile. */
  age(nowMs: bigint, rate: bigint): void;
  /** Rounded up. */
  used(): bigint;
  /** The whole milliseconds until no more than `use` is used. */
  msUntil(use: bigint, rate: bigint): bigint;
  charge(amount: bigint): Refund;
  /** Whether a store may keep too little of this key's past to refund as exactly. */
  readonly hasLongHistory?: boolean;
  forget(): void;
}

export const larger = (a: bigint, b: bigint) => (a > b ? a : b);
const smaller = (a: bigint, b: bigint) => (a < b ? a : b);
const divideUp = (dividend: bigint, divisor: bigint) => (dividend + divisor - 1n) / divisor;

/** The level is the fraction `numerator / windowMs`. */
class Bucket implements Meter {
  #numerator = 0n;
  #nowMs = 0n;
  /** For each charge since the bucket was last empty, the lowest level since. A refund takes no more than that. */
  #charges: { lowest: bigint }[] = [];
  #highest = 0n;

  constructor(readonly windowMs: bigint) {}

  age(nowMs: bigint, rate: bigint): void {
    this.#lower((nowMs - this.#nowMs) * rate);
    this.#nowMs = nowMs;
  }

  #lower(by: bigint): void {
    this.#numerator = larger(0n, this.#numerator - by);
    for (const charge of this.#charges) charge.lowest = smaller(charge.lowest, this.#numerator);
    if (this.#numerator === 0n) [this.#charges, this.#highest] = [[], 0n];
  }

  get hasLongHistory(): boolean {
    return this.#charges.length > 8 || this.#highest > 2n ** 46n;
  }

  used(): bigint {
    return divideUp(this.#numerator, this.windowMs);
  }

  msUntil(use: bigint, rate: bigint): bigint {
    const excess = this.#numerator - use * this.windowMs;
    return excess <= 0n ? 0n : divideUp(excess, rate);
  }

  charge(amount: bigint): Refund {
    this.#numerator += amount * this.windowMs;
    this.#highest = larger(this.#highest, this.#numerator);
    const charge = { lowest: this.#numerator };
    this.#charges.push(charge);
    return (part) => {
      const index = this.#charges.indexOf(charge);
      if (index < 0) return;
      const refunded = smaller(part * this.windowMs, charge.lowest);
      for (const later of this.#charges.slice(index)) later.lowest -= refunded;
      for (const earlier of this.#charges.slice(0, index)) earlier.lowest = smaller(earlier.lowest, charge.lowest);
      this.#lower(refunded);
    };
  }

  forget(): void {
    this.#lower(this.#numerator);
  }
}

interface Hit {
  amount: bigint;
  expiresAtMs: bigint;
}

/** Every window, and a set of permits, is a list of hits. They differ only in when a hit stops counting. */
class Hits implements Meter {
  #hits: Hit[] = [];
  #nowMs = 0n;

  constructor(readonly expiry: (nowMs: bigint, oldest: Hit | undefined) => bigint) {}

  age(nowMs: bigint): void {
    this.#nowMs = nowMs;
    this.#hits = this.#hits.filter((hit) => hit.expiresAtMs > nowMs);
  }

  used(): bigint {
    return this.#hits.reduce((sum, hit) => sum + hit.amount, 0n);
  }

  msUntil(use: bigint): bigint {
    let left = this.used();
    let waitMs = 0n;
    for (const hit of this.#hits) {
      if (left <= use) break;
      left -= hit.amount;
      waitMs = hit.expiresAtMs - this.#nowMs;
    }
    return waitMs;
  }

  charge(amount: bigint): Refund {
    this.#hits = this.#hits.filter((hit) => hit.amount > 0n);
    const hit = { amount, expiresAtMs: this.expiry(this.#nowMs, this.#hits[0]) };
    this.#hits.push(hit);
    return (refund) => {
      hit.amount -= refund;
    };
  }

  forget(): void {
    this.#hits = [];
  }
}

export function createMeter(kind: Kind | 'concurrency', options: Options): Meter {
  const windowMs = BigInt(options.window);
  const segments = BigInt(options.segments ?? 10);
  switch (kind) {
    case 'tokenBucket':
    case 'leakyBucket':
      return new Bucket(windowMs);
    case 'fixedWindow':
      if (options.align === 'clock') return new Hits((nowMs) => (nowMs / windowMs + 1n) * windowMs);
      return new Hits((nowMs, oldest) => oldest?.expiresAtMs ?? nowMs + windowMs);
    case 'slidingWindow':
      return new Hits((nowMs) => divideUp(((nowMs * segments) / windowMs + segments) * windowMs, segments));
    case 'slidingLog':
      return new Hits((nowMs) => nowMs + windowMs);
    case 'concurrency':
      return new Hits(() => 2n ** 64n);
  }
}
