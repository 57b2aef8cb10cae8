import { memoryStoreOf } from './limiters/registry.js';
import { RedisConcurrencyLimiter } from './limiters/remote-concurrency-limiter.js';
import { RedisLimiter } from './limiters/remote-limiter.js';
import { parseRedisOptions } from './limiters/remote-options.js';
import { invalidArgument } from './model/input.js';
import type {
  RedisConcurrencyOptions,
  RedisRateOptions,
  RemoteConcurrencyLimiter,
  RemoteLimiter,
} from './model/remote-types.js';
import type { ConcurrencyLimiter, RateLimiter } from './model/types.js';
import { RedisStore } from './stores/redis/store.js';

export { reserveAllAsync } from './limiters/claims.js';
export type {
  RemoteConcurrencyLimiter,
  RemoteGrant,
  RemoteLimiter,
  RemotePermit,
  RemoteStats,
} from './model/remote-types.js';

/**
 * Keeps a concurrency limit in Redis, for many machines. The permits of a process that dies lapse after `permitTtl`.
 *
 * @example
 * const inFlight = withRedis(concurrency({ name: 'upstream', limit: 50 }), { client });
 * const response = await inFlight.run(host, (signal) => fetch(url, { signal }));
 */
export function withRedis(limiter: ConcurrencyLimiter, options: RedisConcurrencyOptions): RemoteConcurrencyLimiter;
/**
 * Keeps a rate limit in Redis, for many machines. `limiter` gives the rule and the name.
 *
 * @example
 * const perUser = withRedis(tokenBucket({ name: 'per-user', limit: 100, window: '1s' }), { client: new Redis(url) });
 * const { allowed, retryAfterMs } = await perUser.consume(userId);
 */
export function withRedis(limiter: RateLimiter, options: RedisRateOptions): RemoteLimiter;
export function withRedis(limiter: unknown, options: unknown): RemoteLimiter | RemoteConcurrencyLimiter {
  const local = memoryStoreOf(limiter);
  if (local === undefined) {
    throw invalidArgument('limiter', limiter, 'a local limiter that is no view, such as the result of tokenBucket()');
  }
  const store = new RedisStore(local, parseRedisOptions(local.spec, options));
  return store.permits ? new RedisConcurrencyLimiter(store) : new RedisLimiter(store);
}
