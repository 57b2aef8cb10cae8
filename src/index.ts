export { LimiterError } from './errors.js';
export {
  concurrency,
  fixedWindow,
  leakyBucket,
  manualClock,
  slidingLog,
  slidingWindow,
  tokenBucket,
} from './factories.js';
export { acquireAll, reserveAll } from './grants/index.js';
export { attach, shared } from './threads/sharing.js';
export type {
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
} from './types.js';
