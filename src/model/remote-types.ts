import type {
  BlockedKeys,
  Claim,
  Count,
  Decision,
  Duration,
  Grant,
  Key,
  Permit,
  RateViewOptions,
  Reservation,
  TrackedKey,
  WaitOptions,
} from './types.js';

/** A rate limit kept in Redis. It has no `tryAcquire`: a promise is truthy, so a forgotten await would admit everyone. */
export interface RemoteLimiter {
  readonly name: string;
  /** Charges `cost` (default 1) if it fits. */
  consume(key?: Key, cost?: Count): Promise<RemoteDecision>;
  /** Would it pass? Changes nothing. */
  peek(key?: Key, cost?: Count): Promise<RemoteDecision>;
  /** Consumes now, and lets the cost be corrected later. */
  reserve(key?: Key, cost?: Count): Promise<RemoteReservation>;
  /** Waits until the cost passes. */
  acquire(key?: Key, options?: WaitOptions): Promise<RemoteReservation>;
  /** Denies the key on every machine, for this long or until this date. It never shortens a block. */
  block(key: Key | undefined, duration: Duration | Date): Promise<void>;
  /** Forgets one key's use and lifts its block. */
  reset(key?: Key): Promise<void>;
  /**
   * The same counts, judged by other numbers. It stores nothing, and is cheap enough to make for each request.
   *
   * @example
   * await quota.with({ limit: tenant.rpm }).consume(tenant.id);
   */
  with(numbers: RateViewOptions): Omit<RemoteLimiter, 'with' | 'stats' | 'close' | 'top' | 'blocked'>;
  /** The `count` (default 10) keys that were denied most here in the last few minutes. It needs `track`. */
  top(count?: Count): TrackedKey[];
  /** The blocks that Redis has told of here, as it last told of them. It needs `track`. */
  blocked(): BlockedKeys;
  stats(): RemoteStats;
  /** Rejects this thread's waiters with `ERR_CLOSED`, and resolves once refunds and leases are back in Redis. */
  close(): Promise<void>;
}

/** A limit on what is in flight on all machines together. */
export interface RemoteConcurrencyLimiter {
  readonly name: string;
  /** Waits for a permit. With `timeout: 0` it tries once. */
  acquire(key?: Key, options?: WaitOptions): Promise<RemotePermit>;
  /** Waits for a permit, runs the task with the permit's signal, and releases the permit however the task ends. */
  run<T>(key: Key | undefined, task: (signal: AbortSignal) => T | Promise<T>, options?: WaitOptions): Promise<T>;
  /** The cost held for the key, over all machines. */
  inFlight(key?: Key): Promise<number>;
  /** The same permits, judged by another limit. */
  with(numbers: { limit?: Count | undefined }): Omit<RemoteConcurrencyLimiter, 'with' | 'stats' | 'close' | 'top'>;
  /** The `count` (default 10) keys that were denied most here in the last few minutes. It needs `track`. */
  top(count?: Count): TrackedKey[];
  stats(): RemoteStats;
  /** Rejects this thread's waiters with `ERR_CLOSED`, aborts its permits, and resolves once they are back in Redis. */
  close(): Promise<void>;
}

export interface RemotePermit extends Permit {
  /** Aborts if the permit lapses before it is released, so that another may be given it. */
  readonly signal: AbortSignal;
  /** Present if Redis gave no answer, and `onFailure` decided. */
  degraded?: true;
}

/** The result for claims of which some may be remote. */
export interface RemoteGrant extends Grant {
  /** A remote claim's `settle` returns a promise. */
  readonly reservations: (Reservation & { degraded?: true; settle(actualCost: Count): void | Promise<void> })[];
  /** It returns a promise if that limiter is remote. */
  settle(name: string, actualCost: Count): void | Promise<void>;
  /** Aborts if one of its remote permits lapses before it is released. */
  readonly signal: AbortSignal;
}

export interface RemoteStats {
  /** Over the threads of this process, as are `denied` and `degraded`. */
  allowed: number;
  denied: number;
  /** Those of `allowed` and `denied` that were decided without Redis. */
  degraded: number;
  /** This thread's calls that await an answer. */
  pending: number;
  /** False from a failure of this thread's client until Redis next answers. */
  available: boolean;
  limit: number;
}

// The package does not export the types below. Results stay private to this file, which makes a consumer's
// declarations spell them out.

type RemoteDecision = Decision & {
  /** Present if Redis gave no answer, and `onFailure` decided. */
  degraded?: true;
};

type RemoteReservation = RemoteDecision & {
  /** Corrects the charge to the true cost. It counts once, not at all on a denial, and does not reject in an outage. */
  settle(actualCost: Count): Promise<void>;
};

/** A view, or the limiter itself. */
export type RemoteView = ReturnType<RemoteLimiter['with']>;
export type RemoteConcurrencyView = ReturnType<RemoteConcurrencyLimiter['with']>;

export type AnyClaim = Omit<Claim, 'limiter'> & {
  limiter: Claim['limiter'] | RemoteView | RemoteConcurrencyView;
};

/** An ioredis or node-redis client of any kind. Described by shape, so that neither package need be installed. */
export type RedisClient = { evalsha(...args: never[]): unknown } | { evalSha(...args: never[]): unknown };

export type RedisOptions = {
  client: RedisClient;
  /** The start of every Redis key. Default `'weirgate'`. */
  prefix?: string | undefined;
  /** How long Redis may stay silent before a call is decided without it. Default 1 s. */
  timeout?: Duration | undefined;
  /** Who decides when Redis gives no answer. Default `'deny'`, or with `instances` `'local'`: the limiter that is wrapped. */
  onFailure?: 'local' | 'allow' | 'deny' | undefined;
  /** How many processes share the limit. In an outage each then admits its share, rounded up. */
  instances?: Count | undefined;
};

export type RedisRateOptions = RedisOptions & {
  /** Token bucket and fixed window: draws up to this much from Redis at a time, for all threads to spend. */
  lease?: Count | undefined;
};

export type RedisConcurrencyOptions = RedisOptions & {
  /** How long a permit outlives a holder that has died. Default 30 s. */
  permitTtl?: Duration | undefined;
};
