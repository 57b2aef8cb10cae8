/// <reference lib="esnext.disposable" preserve="true" />

declare global {
  // Merges with Node's or the DOM's, and stands in where a consumer has neither.
  interface AbortSignal {}
}

/** A string of any length, a safe integer or a bigint. `42`, `42n` and `'42'` are one key. */
export type Key = string | number | bigint;
/** Milliseconds, or text with a unit: `'250ms'`, `'15 min'`, `'30d'`. */
export type Duration = number | string;
/** A whole number, or its digits as text. */
export type Count = number | string;

export interface Decision {
  allowed: boolean;
  /** The most that can pass at once: the limit, burst or capacity. */
  capacity: number;
  /** The cost that would still pass now; 0 while the key is blocked. */
  remaining: number;
  /** 0 if allowed; else the least whole milliseconds after which this call passes; Infinity if it never does. */
  retryAfterMs: number;
  /** Whole milliseconds, rounded up, until the key is back at rest. */
  resetAfterMs: number;
  /** Present on a denial for want of room in the table. */
  full?: true;
}

export interface Reservation extends Decision {
  /** Corrects the charge to the true cost. It counts once, and not at all on a denial. */
  settle(actualCost: Count): void;
}

export interface WaitOptions {
  cost?: Count | undefined;
  timeout?: Duration | undefined;
  signal?: AbortSignal | undefined;
  /** A whole number, default 0. Within a thread, higher goes first. */
  priority?: number | undefined;
  /** Among waiters of one priority, tenants share the limit in proportion to their weights. */
  tenant?: Key | null | undefined;
  /** A positive number, default 1. */
  weight?: number | string | null | undefined;
}

/** Totals over all threads, ended ones too. */
export interface Stats {
  allowed: number;
  denied: number;
  /** Keys that are not at rest, counted by a scan of the table unless they are estimated. */
  keys: number;
  /** The room for them: `maxKeys`, or less on a sliding log whose keys are too busy for that. */
  maxKeys: number;
  evicted: number;
  /** Denials for want of room in the table. */
  full: number;
  /** The limit in force. */
  limit: number;
  bytes: number;
}

/** A key as `top` and `blocked` give it. */
export interface TrackedKey {
  /** As text. Undefined for calls that gave no key. */
  key: string | undefined;
  /** Present if `key` is only the start of a key of more than 100 characters. */
  truncated?: true;
  /** Its denials in the last three to four minutes. An estimate in a flood. */
  denied: number;
  /** 0 unless it is under a block. */
  blockedForMs: number;
}

export interface BlockedKeys {
  /** The longest block first. */
  keys: TrackedKey[];
  /** How many more keys are blocked, whose text is not kept. */
  omitted: number;
}

declare const attachesTo: unique symbol;

/** An opaque value that survives `workerData` and `postMessage`. `attach` gives the limiter back. */
export interface Handle<Limiter extends RateLimiter | ConcurrencyLimiter = RateLimiter> {
  readonly [attachesTo]: Limiter;
}

export interface RateLimiter {
  readonly name: string;
  readonly engine: 'wasm' | 'js';
  /** Charges `cost` (default 1) if it fits. On the WASM engine it allocates nothing. */
  tryAcquire(key?: Key, cost?: Count): boolean;
  /** The same decision as `tryAcquire`, with its numbers. */
  consume(key?: Key, cost?: Count): Decision;
  /** Would it pass? Changes nothing. */
  peek(key?: Key, cost?: Count): Decision;
  /** As one `tryAcquire` for each key, in order, at one instant. 1 is allowed. */
  tryAcquireMany(keys: readonly Key[] | Uint32Array, out?: Uint8Array): Uint8Array;
  /** Consumes now, and lets the cost be corrected later. */
  reserve(key?: Key, cost?: Count): Reservation;
  /** Waits until the cost passes. */
  acquire(key?: Key, options?: WaitOptions): Promise<Reservation>;
  /** Denies the key for this long, or until this date. It never shortens a block. */
  block(key: Key | undefined, duration: Duration | Date): void;
  /** Forgets one key's use and lifts its block. */
  reset(key?: Key): void;
  /**
   * The same counts, judged by other numbers. It stores nothing, and is cheap enough to make for each request.
   *
   * @example
   * quota.with({ limit: tenant.rpm }).consume(tenant.id);
   */
  with(numbers: RateViewOptions): Pick<RateLimiter, RateViewMember>;
  /** The keys that are not at rest, for the option `restore`. Keep the bytes private: they hold the hash's secret. */
  snapshot(): Uint8Array;
  /** Forgets every key, and the stats. */
  clear(): void;
  /** Takes effect in all threads. What a key has used stays used. */
  update(settings: { limit?: Count | undefined; burst?: Count | undefined; capacity?: Count | undefined }): void;
  /** `estimate` samples the table for `keys`, which is quick at any size. */
  stats(options?: { estimate?: boolean | undefined }): Stats;
  /** Rejects this thread's waiters, and its later calls that would wait, with `ERR_CLOSED`. */
  close(): void;
  share(): Handle<RateLimiter>;
  /** The `count` (default 10) most denied keys of the last few minutes, over all threads. It needs `track`. */
  top(count?: Count): TrackedKey[];
  /** The keys under a block. It needs `track`, and scans the table. */
  blocked(): BlockedKeys;
}

export interface Permit extends Disposable {
  /** A second release does nothing. */
  release(): void;
  /** Releases, and tells an adaptive limiter that the upstream answered 429 or 503, or timed out. */
  overloaded(): void;
}

export interface ConcurrencyLimiter {
  readonly name: string;
  readonly engine: 'wasm' | 'js';
  tryAcquire(key?: Key, cost?: Count): Permit | null;
  /** Waits for a permit. */
  acquire(key?: Key, options?: WaitOptions): Promise<Permit>;
  /** Waits for a permit, runs the task, and releases the permit however the task ends. */
  run<T>(key: Key | undefined, task: () => T | Promise<T>, options?: WaitOptions): Promise<T>;
  /** The cost held for the key, over all threads. */
  inFlight(key?: Key): number;
  /** The same permits, judged by another limit. */
  with(numbers: { limit?: Count | undefined }): Pick<ConcurrencyLimiter, ConcurrencyViewMember>;
  update(settings: { limit?: Count | undefined }): void;
  /** `estimate` samples the table for `keys`, which is quick at any size. */
  stats(options?: { estimate?: boolean | undefined }): Stats;
  /** Rejects this thread's waiters, and its later calls that would wait, with `ERR_CLOSED`. */
  close(): void;
  share(): Handle<ConcurrencyLimiter>;
  /** The `count` (default 10) most denied keys of the last few minutes, over all threads. It needs `track`. */
  top(count?: Count): TrackedKey[];
}

export interface Claim {
  /** A limiter, or a view of one. */
  limiter: RateView | ConcurrencyView;
  key?: Key | undefined;
  cost?: Count | undefined;
}

export interface Grant extends Disposable {
  allowed: boolean;
  /** The names of the limiters that refuse. */
  deniedBy: string[];
  /** The longest wait among them. A concurrency limiter reports 0. */
  retryAfterMs: number;
  /** One for each claim, with its own limiter's answer. `settle` does nothing on a permit, or if the grant was denied. */
  readonly reservations: Reservation[];
  /** Corrects the charge of the rate limiter with this name. It counts once, and not at all on a denial. */
  settle(name: string, actualCost: Count): void;
  /** The work is done: frees the permits and keeps the rate charges. */
  release(): void;
  /** The work never ran: gives everything back. The first of `release` and `cancel` wins. */
  cancel(): void;
}

// The package does not export the types below.

type RateViewMember =
  'name' | 'tryAcquire' | 'consume' | 'peek' | 'tryAcquireMany' | 'reserve' | 'acquire' | 'block' | 'reset';
type ConcurrencyViewMember = 'name' | 'tryAcquire' | 'acquire' | 'run' | 'inFlight';
/** A view, or the limiter itself. */
export type RateView = ReturnType<RateLimiter['with']>;
export type ConcurrencyView = ReturnType<ConcurrencyLimiter['with']>;

export type RateViewOptions = {
  limit?: Count | undefined;
  /** Token bucket. Left out, it follows `limit` if the limiter's follows its own. */
  burst?: Count | null | undefined;
  /** Leaky bucket. */
  capacity?: Count | null | undefined;
  /** Fixed window: when the key's window ends. An open one takes it if it is earlier, or its first. A `Date`, or Unix milliseconds. */
  resetAt?: Date | number | null | undefined;
};

export type ManualClock = {
  now(): number;
  advance(ms: number): void;
  set(ms: number): void;
};

export type LimiterOptions = {
  limit: Count;
  /** For headers, errors and Redis keys. Default: the name given to `shared`, else `'default'`. */
  name?: string | undefined;
  /** Room for at least this many keys at once. Default 10,000,000 for a bucket or a fixed window. */
  maxKeys?: Count | undefined;
  /** Whether a new key that finds no room is denied (default) or replaces a lightly used one. */
  whenFull?: 'deny' | 'evict' | undefined;
  clock?: 'precise' | 'coarse' | ManualClock | undefined;
  engine?: 'auto' | 'wasm' | 'js' | undefined;
  /** Pending `acquire` calls per thread. Default 10,000. */
  maxWaiting?: Count | undefined;
  /** Keeps the text of denied and blocked keys in 1 MiB, for `top` and `blocked`. Default false. */
  track?: boolean | string | undefined;
};

export type RateOptions = LimiterOptions & {
  window: Duration;
  /** A denial locks the key out for this long. */
  blockFor?: Duration | undefined;
  /** What `snapshot()` gave, on a limiter with the same algorithm and window. */
  restore?: Uint8Array | undefined;
};

export type TrackedName = Pick<TrackedKey, 'key' | 'truncated'>;
