// One process or thread of the gateway: limit, then proxy.
import { createServer } from 'node:http';
import { parentPort } from 'node:worker_threads';
import { grantOf, rateLimit } from 'weirgate/http';
import { calls, global, inFlight, monthly, perIp, perIpInFlight, requests, tokens } from './limits.js';
import { createProxy } from './proxy.js';
import { ESTIMATED_TOKENS, tenants } from './settings.js';

const DRAIN_DEADLINE_MS = 10_000;
const IDLE_SWEEP_MS = 50;
const SILENT_CLIENT_MS = 60_000;

const { name, listenOptions, upstream } = JSON.parse(process.argv[2]);
const tenantOf = (request) => tenants.get(request.headers['x-api-key']);

/** A rule whose limit is a column of the tenant's row. It passes over requests that have no tenant. */
function perTenant(limiter, column) {
  return {
    limiter: (request) => tenantOf(request) && limiter.with({ limit: tenantOf(request)[column] }),
    key: (request) => tenantOf(request).id,
  };
}

const limit = rateLimit({
  // The load balancer in front runs on this machine. Name your own, or leave this out if clients connect directly.
  trustProxy: 'loopback',
  rules: [
    { limiter: perIp },
    // So that no one client can hold every permit.
    { limiter: perIpInFlight, key: (_request, client) => client },
    perTenant(requests, 'requestsPerMinute'),
    {
      ...perTenant(tokens, 'tokensPerMinute'),
      cost: ESTIMATED_TOKENS,
      settle: (_request, response) => response.getHeader('x-used-tokens'),
    },
    perTenant(calls, 'callsInFlight'),
    perTenant(monthly, 'callsPerMonth'),
    { limiter: global, key: 'all' },
    { limiter: inFlight, key: 'all' },
  ],
  wait: '250ms',
  tenant: (request) => tenantOf(request)?.id,
  weight: (request) => tenantOf(request)?.weight,
  maxLoopDelay: '200ms',
});
const proxy = createProxy(upstream, name, (request) => grantOf(request).overloaded());

const server = createServer((request, response) => {
  response.setHeader('X-Worker', name);
  limit(request, response, (error) => {
    if (!error) return proxy(request, response);
    console.error(error);
    response.writeHead(500).end();
  });
}).setTimeout(SILENT_CLIENT_MS);

function drain() {
  server.close(() => process.exit());
  setInterval(() => server.closeIdleConnections(), IDLE_SWEEP_MS);
  setTimeout(() => server.closeAllConnections(), DRAIN_DEADLINE_MS);
}

const tell = (message) => (parentPort ? parentPort.postMessage(message) : process.send(message));
const orders = { drain, countPermits: () => tell(inFlight.inFlight('all')) };
(parentPort ?? process).on('message', (order) => orders[order]());
// Ctrl-C reaches every process, and the main one answers it with the order to drain.
process.on('SIGINT', () => {});
server.listen(listenOptions, () => tell({ port: server.address().port, engine: perIp.engine }));
