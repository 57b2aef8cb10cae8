import type { RemoteConcurrencyLimiter, RemoteLimiter } from './model/remote-types.js';
import type { ConcurrencyLimiter, RateLimiter } from './model/types.js';
import { type Meter, observe } from './ops/open-telemetry.js';
import { type Registry, register } from './ops/prometheus.js';

type Policy = { claims(facts: object): unknown };
type Limiter = RateLimiter | ConcurrencyLimiter | RemoteLimiter | RemoteConcurrencyLimiter | Policy;

/**
 * Adds the limiters' metrics to a prom-client registry. They cover all threads, so call it in one. Returns a way to stop.
 *
 * @example
 * import { register } from 'prom-client';
 * toPrometheus([perIp, inFlight], register);
 */
export function toPrometheus(limiters: Limiter | Iterable<Limiter>, registry: Registry): () => void {
  return register(limiters, registry);
}

/**
 * Reports the limiters' metrics through an OpenTelemetry meter. They cover all threads, so call it in one. Returns a
 * way to stop.
 *
 * @example
 * import { metrics } from '@opentelemetry/api';
 * toOpenTelemetry([perIp, inFlight], metrics.getMeter('weirgate'));
 */
export function toOpenTelemetry(limiters: Limiter | Iterable<Limiter>, meter: Meter): () => void {
  return observe(limiters, meter);
}
