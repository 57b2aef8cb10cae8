// The reference for a whole limiter: keys, blocks, settings and counts, on top of a meter for each key.
import type { Decision } from 'weirgate';
import type { Kind, Options } from '../conformance/backend.js';
import { createMeter, larger, type Meter } from './meters.js';

export interface ModelCharge {
  settle(actualCost: number): void;
  undo(): void;
}

/** The numbers that a view gives in place of the limiter's. */
export type View = Partial<Pick<Options, 'limit' | 'burst' | 'capacity'>>;

interface KeyState {
  /** The limit of the view that last tried to charge it, which a bucket refills at. */
  ownRate?: bigint;
  meter: Meter;
  blockedUntilMs: bigint;
  /** Until then a sliding log holds more hits than it has room for. */
  overflowsUntilMs: bigint;
  /** Set by a refund into such a log, or into a bucket with a long history. Either may then count for too long. */
  mayCountLong: boolean;
}

export class Model {
  allowed = 0;
  denied = 0;
  #limit: bigint;
  /** What a bucket refills in a window: the last limit that was not 0. */
  #rate: bigint;
  #burst: number | undefined;
  #clockMs = 0n;
  /** Stands still while the clock is behind it. */
  #nowMs = 0n;
  readonly #keys = new Map<string, KeyState>();

  constructor(
    readonly kind: Kind | 'concurrency',
    readonly options: Options,
  ) {
    this.#limit = this.#rate = BigInt(options.limit);
    this.#burst = options.burst ?? options.capacity;
  }

  #limitOf(view: View): bigint {
    return BigInt(view.limit ?? this.#limit);
  }

  #capacityOf(view: View): bigint {
    const limit = this.#limitOf(view);
    return limit === 0n ? 0n : BigInt(view.burst ?? view.capacity ?? this.#burst ?? limit);
  }

  #noteTry(key: string, view: View): void {
    if (this.#limitOf(view) > 0n) this.#state(key).ownRate = view.limit === undefined ? undefined : BigInt(view.limit);
  }

  setClock(clockMs: number): void {
    this.#clockMs = BigInt(clockMs);
    this.#nowMs = larger(this.#nowMs, this.#clockMs);
    for (const { meter, ownRate } of this.#keys.values()) meter.age(this.#nowMs, ownRate ?? this.#rate);
  }

  #state(key: string): KeyState {
    let state = this.#keys.get(key);
    if (state === undefined) {
      const meter = createMeter(this.kind, this.options);
      meter.age(this.#nowMs, this.#rate);
      state = { meter, blockedUntilMs: 0n, overflowsUntilMs: 0n, mayCountLong: false };
      this.#keys.set(key, state);
    }
    return state;
  }

  #isBlocked(key: string): boolean {
    return this.#state(key).blockedUntilMs > this.#nowMs;
  }

  #canEverFit(cost: number, view: View): boolean {
    return this.#limitOf(view) > 0n && BigInt(cost) <= this.#capacityOf(view);
  }

  /** On the caller's clock, the wait until the key is not blocked and uses no more than `use`. */
  #waitMs(key: string, use: bigint | undefined, view: View): number {
    if (this.kind === 'concurrency') return 0;
    const { meter, blockedUntilMs, ownRate } = this.#state(key);
    if (use === undefined) return Infinity;
    const rate = this.#limitOf(view) || (ownRate ?? this.#rate);
    const waitMs = larger(meter.msUntil(use, rate), blockedUntilMs - this.#nowMs);
    return waitMs === 0n ? 0 : Number(waitMs + this.#nowMs - this.#clockMs);
  }

  used(key: string): number {
    return Number(this.#state(key).meter.used());
  }

  peek(key: string, cost: number, view: View = {}): Decision {
    const capacity = this.#capacityOf(view);
    const room = capacity - this.#state(key).meter.used();
    return {
      allowed: this.#canEverFit(cost, view) && !this.#isBlocked(key) && BigInt(cost) <= room,
      capacity: Number(capacity),
      remaining: this.#isBlocked(key) ? 0 : Number(larger(0n, room)),
      retryAfterMs: this.#waitMs(key, this.#canEverFit(cost, view) ? capacity - BigInt(cost) : undefined, view),
      resetAfterMs: this.#waitMs(key, 0n, view),
    };
  }

  /** Decides and charges, and leaves the counts to the caller. */
  take(key: string, cost: number, view: View = {}): { decision: Decision; charge?: ModelCharge } {
    this.#noteTry(key, view);
    if (this.peek(key, cost, view).allowed) {
      const charge = this.#charge(key, cost, view);
      return { decision: this.peek(key, 0, view), charge };
    }
    if (this.#canEverFit(cost, view) && !this.#isBlocked(key)) this.block(key, this.options.blockFor ?? 0);
    return { decision: this.peek(key, cost, view) };
  }

  reserve(key: string, cost: number, view: View = {}): { decision: Decision; charge?: ModelCharge } {
    const result = this.take(key, cost, view);
    if (result.decision.allowed) this.allowed++;
    else this.denied++;
    return result;
  }

  #charge(key: string, cost: number, view: View): ModelCharge {
    this.#noteTry(key, view);
    const state = this.#state(key);
    const refund = state.meter.charge(BigInt(cost));
    if (this.kind === 'slidingLog' && this.used(key) > this.options.limit) {
      state.overflowsUntilMs = this.#nowMs + BigInt(this.options.window);
    }
    let charged = cost;
    let excess: ModelCharge | undefined;
    let isSettled = false;
    const lowerTo = (amount: number) => {
      state.mayCountLong ||= amount < charged && (state.overflowsUntilMs > this.#nowMs || !!state.meter.hasLongHistory);
      refund(BigInt(charged - amount));
      charged = amount;
    };
    return {
      settle: (actualCost) => {
        if (isSettled) return;
        isSettled = true;
        if (actualCost > cost) excess = this.#charge(key, actualCost - cost, view);
        else lowerTo(actualCost);
      },
      undo: () => {
        isSettled = true;
        excess?.undo();
        lowerTo(0);
      },
    };
  }

  mayCountLong(key: string): boolean {
    return this.#state(key).mayCountLong;
  }

  block(key: string, durationMs: number): void {
    const state = this.#state(key);
    state.blockedUntilMs = larger(state.blockedUntilMs, this.#nowMs + BigInt(durationMs));
  }

  reset(key: string): void {
    const state = this.#state(key);
    state.meter.forget();
    Object.assign(state, { blockedUntilMs: 0n, overflowsUntilMs: 0n, mayCountLong: false });
  }

  clear(): void {
    for (const key of this.#keys.keys()) this.reset(key);
    this.allowed = this.denied = 0;
  }

  update({ limit, burst, capacity }: Partial<Options>): void {
    this.#limit = BigInt(limit ?? this.#limit);
    if (this.#limit > 0n) this.#rate = this.#limit;
    this.#burst = burst ?? capacity ?? this.#burst;
  }

  busyKeys(): number {
    return [...this.#keys.keys()].filter((key) => this.used(key) > 0 || this.#isBlocked(key)).length;
  }
}
