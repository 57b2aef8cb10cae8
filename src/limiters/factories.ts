import { createManualClock } from '../clock/manual.js';
import type { ConcurrencyLimiter, Count, LimiterOptions, RateLimiter, RateOptions } from '../model/types.js';
import { createLimiter } from './create.js';

/**
 * `limit` per window. A key's window opens at its first admitted request, or with `align: 'clock'` at multiples of
 * `window` in Unix time, or with `calendar` at midnight in `timeZone`. Up to twice `limit` can pass around an edge.
 *
 * @example
 * const daily = fixedWindow({ limit: 10_000, window: '1d', align: 'clock' });
 * const monthly = fixedWindow({ limit: 1e6, calendar: 'month', timeZone: 'America/New_York' });
 */
export function fixedWindow(
  options:
    | (RateOptions & { align?: 'first-request' | 'clock' | undefined })
    | (Omit<RateOptions, 'window'> & { calendar: 'day' | 'week' | 'month' | 'year'; timeZone?: string | undefined }),
): RateLimiter {
  return createLimiter('fixedWindow', options);
}

/**
 * A ring of `segments` counters (default 10). At most `limit` pass in any span one segment shorter than `window`.
 *
 * @example
 * const perUser = slidingWindow({ limit: 600, window: '1 min' });
 */
export function slidingWindow(options: RateOptions & { segments?: Count | undefined }): RateLimiter {
  return createLimiter('slidingWindow', options);
}

/**
 * Never more than `limit` in any span of `window`. `maxLimit` (default `limit`) is the most that `with` or `update` may ask.
 *
 * @example
 * const logins = slidingLog({ limit: 5, window: '15 min' });
 */
export function slidingLog(options: RateOptions & { maxLimit?: Count | undefined }): RateLimiter {
  return createLimiter('slidingLog', options);
}

/**
 * Refills `limit` per `window`, continuously. It holds `burst` (default `limit`) and starts full.
 *
 * @example
 * const perIp = tokenBucket({ limit: 100, window: '1s', burst: 200 });
 */
export function tokenBucket(options: RateOptions & { burst?: Count | undefined }): RateLimiter {
  return createLimiter('tokenBucket', options);
}

/**
 * Drains `limit` per `window` and holds `capacity`. `tryAcquire` admits what fits; `acquire` queues, and callers of
 * all threads leave evenly spaced.
 *
 * @example
 * const pace = leakyBucket({ limit: 10, window: '1s', capacity: 100 });
 * await pace.acquire(host);
 */
export function leakyBucket(options: RateOptions & { capacity: Count }): RateLimiter {
  return createLimiter('leakyBucket', options);
}

/**
 * At most `limit` in flight per key, over all threads. The permits of a worker that ends come back by themselves.
 *
 * @example
 * const queries = concurrency({ limit: 20 });
 * const rows = await queries.run(tenant, () => db.query(sql));
 */
export function concurrency(
  options: LimiterOptions & {
    /** Moves the limit in force between `min` (default 1) and `limit`, by how long permits are held. */
    adaptive?: boolean | string | { min?: Count | undefined } | undefined;
  },
): ConcurrencyLimiter {
  return createLimiter('concurrency', options);
}

/**
 * A clock for tests, in Unix milliseconds. Every thread that shares a limiter sees it, and moving it wakes waiters.
 *
 * @example
 * const clock = manualClock();
 * const limiter = tokenBucket({ limit: 1, window: '1s', clock });
 * clock.advance(1000);
 */
export function manualClock(startMs = 0): { now(): number; advance(ms: number): void; set(ms: number): void } {
  // The type is spelled out, so that a consumer's declarations need no name for it.
  return createManualClock(startMs);
}
