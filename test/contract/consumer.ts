// Reads from the exported types as a program that follows the docs may.
import type { IncomingMessage } from 'node:http';
import type { FastifyRequest } from 'fastify';
import type { Context } from 'hono';
import type {
  Claim,
  ConcurrencyLimiter,
  Count,
  Decision,
  Duration,
  Grant,
  Handle,
  Key,
  Permit,
  RateLimiter,
  Reservation,
  Stats,
  WaitOptions,
} from 'weirgate';
import { acquireAll, attach, concurrency, reserveAll, tokenBucket } from 'weirgate';
import type { Rule as FastifyRule } from 'weirgate/fastify';
import type { Rule as HonoRule } from 'weirgate/hono';
import { type Rule, rateLimit } from 'weirgate/http';
import type { RemoteLimiter } from 'weirgate/redis';

type Scalar = string | number;
type Numbers<Field extends string> = Record<Field, number>;
type Answer = { allowed: boolean } & Numbers<'capacity' | 'remaining' | 'retryAfterMs' | 'resetAfterMs'>;

export function readValues(key: Key, count: Count, duration: Duration, wait: WaitOptions, claim: Claim) {
  [count, duration] satisfies Scalar[];
  [wait.cost, claim.cost, wait.timeout] satisfies (Scalar | undefined)[];
  wait.signal satisfies AbortSignal | undefined;
  claim.limiter.tryAcquire(claim.key ?? key, claim.cost) satisfies boolean | Permit | null;
  reserveAll([claim]) satisfies Grant;
  acquireAll([claim], wait) satisfies Promise<Grant>;
}

export function readResults(decision: Decision, reservation: Reservation, grant: Grant, stats: Stats) {
  [decision, reservation, ...grant.reservations] satisfies Answer[];
  grant satisfies Disposable & { allowed: boolean; deniedBy: string[]; retryAfterMs: number };
  grant satisfies { release(): void; cancel(): void; reservations: { settle(cost: number): void }[] };
  stats satisfies Numbers<'allowed' | 'denied' | 'keys' | 'maxKeys' | 'evicted' | 'bytes'>;
}

export function readLimiters(key: Key, wait: WaitOptions, remote: RemoteLimiter) {
  const rate: RateLimiter = tokenBucket({ limit: 1, window: 1 });
  const permits: ConcurrencyLimiter = concurrency({ limit: 1 });
  [rate, permits] satisfies { name: string; engine: 'wasm' | 'js'; stats(): Stats }[];
  rate.tryAcquire(key) satisfies boolean;
  rate.tryAcquireMany([key]) satisfies Uint8Array;
  [rate.consume(key), rate.peek(key)] satisfies Decision[];
  rate.reserve(key) satisfies Reservation;
  rate.acquire(key, wait) satisfies Promise<Reservation>;
  attach(rate.share() satisfies Handle) satisfies RateLimiter;

  permits.tryAcquire(key) satisfies (Disposable & { release(): void }) | null;
  permits.acquire(key, wait) satisfies Promise<Permit>;
  permits.run(key, () => 'done', wait) satisfies Promise<string>;
  permits.inFlight(key) satisfies number;
  attach(permits.share() satisfies Handle<ConcurrencyLimiter>) satisfies ConcurrencyLimiter;

  [remote.consume(key), remote.peek(key)] satisfies Promise<Answer & { degraded?: true }>[];
  [remote.reserve(key), remote.acquire(key, wait)] satisfies Promise<{ settle(cost: number): Promise<void> }>[];
  [remote.block(key, 1), remote.reset(key)] satisfies Promise<void>[];
}

export function writeRules(limiter: RateLimiter | RemoteLimiter) {
  const rule: Rule = { limiter, key: (request) => (request satisfies IncomingMessage).url };
  ({ limiter, key: (request) => (request satisfies FastifyRequest).ip }) satisfies FastifyRule;
  ({ limiter, key: (c) => (c satisfies Context).req.path }) satisfies HonoRule;
  rateLimit({ rules: [rule], onDenied: (_request, grant) => grant satisfies Grant });
}
