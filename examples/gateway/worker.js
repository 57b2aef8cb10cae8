// One process or thread of the gateway: limit, then proxy.
import { createServer } from 'node:http';
import { parentPort } from 'node:worker_threads';
import { grantOf, rateLimit } from 'weirgate/http';
import { policy } from './limits.js';
import { createProxy } from './proxy.js';
import { ESTIMATED_TOKENS, tenants, WEIGHTS } from './settings.js';

const DRAIN_DEADLINE_MS = 10_000;
const IDLE_SWEEP_MS = 50;
const SILENT_CLIENT_MS = 60_000;

const { name, listenOptions, upstream } = JSON.parse(process.argv[2]);
const tenantOf = (request) => tenants.get(request.headers['x-api-key']);

function facts(request) {
  const { id = null, plan = null } = tenantOf(request) ?? {};
  return { tenant: id, plan, tokens: ESTIMATED_TOKENS };
}

const limit = rateLimit({
  // The load balancer in front runs on this machine. Name your own, or leave this out if clients connect directly.
  trustProxy: 'loopback',
  policy,
  facts,
  wait: '250ms',
  tenant: (request) => tenantOf(request)?.id,
  weight: (request) => WEIGHTS[tenantOf(request)?.plan],
  maxLoopDelay: '200ms',
});
const proxy = createProxy(upstream, name, {
  onOverload: (request) => grantOf(request).overloaded(),
  onAnswer(request, { headers }) {
    if (/^\d{1,12}$/.test(headers['x-used-tokens'])) grantOf(request).settle('tokens', headers['x-used-tokens']);
  },
});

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
const orders = {
  drain,
  countPermits: () => tell(policy.limiter('in-flight').inFlight('all')),
  tellBobsLimit: () =>
    tell(policy.claims({ ip: null, tenant: 'bob', plan: 'free', tokens: 0 })[0].limiter.peek().capacity),
};
(parentPort ?? process).on('message', (order) => orders[order]());
// Ctrl-C reaches every process, and the main one answers it with the order to drain.
process.on('SIGINT', () => {});
server.listen(listenOptions, () => tell({ port: server.address().port, engine: policy.limiter('per-ip').engine }));
