// Prometheus metrics. `stats()` covers all threads, so the main thread reports for the whole gateway.
import { createServer } from 'node:http';
import { Counter, Gauge, Registry } from 'prom-client';
import { EVERYONE, global, inFlight, perIp, plans } from './limits.js';

export function createMetricsServer() {
  const registry = new Registry();
  const metric = (Type, name, help, labelNames = []) => new Type({ name, help, labelNames, registers: [registry] });
  const decisions = metric(Counter, 'gateway_decisions_total', 'Decisions of each limiter', ['limiter', 'result']);
  const evictions = metric(Counter, 'gateway_evictions_total', 'Keys forgotten for lack of room', ['limiter']);
  const keys = metric(Gauge, 'gateway_keys', 'Keys in use', ['limiter']);
  const maxKeys = metric(Gauge, 'gateway_max_keys', 'Room for keys', ['limiter']);
  const requestsInFlight = metric(Gauge, 'gateway_in_flight', 'Requests being proxied');

  function collect() {
    // A counter cannot be set, only started again.
    registry.resetMetrics();
    for (const each of [perIp, ...Object.values(plans), global, inFlight]) {
      const limiter = each.name;
      const stats = each.stats();
      decisions.inc({ limiter, result: 'allowed' }, stats.allowed);
      decisions.inc({ limiter, result: 'denied' }, stats.denied);
      evictions.inc({ limiter }, stats.evicted);
      keys.set({ limiter }, stats.keys);
      maxKeys.set({ limiter }, stats.maxKeys);
    }
    requestsInFlight.set(inFlight.inFlight(EVERYONE));
    return registry.metrics();
  }

  return createServer(async (request, response) => {
    if (request.url === '/metrics') response.setHeader('Content-Type', registry.contentType).end(await collect());
    else response.writeHead(404).end();
  });
}
