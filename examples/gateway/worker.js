// One thread of the gateway: limit, then proxy.
import { createServer } from 'node:http';
import { parentPort, workerData } from 'node:worker_threads';
import { rateLimit } from 'weirgate/http';
import { EVERYONE, global, inFlight, perIp, planByApiKey, plans } from './limits.js';
import { createProxy } from './proxy.js';

const DRAIN_DEADLINE_MS = 10_000;
const IDLE_SWEEP_MS = 50;

const { name, listenOptions, upstream } = workerData;
const apiKey = (request) => request.headers['x-api-key'];

const limit = rateLimit({
  // The load balancer in front runs on this machine. Name your own, or leave this out if clients connect directly.
  trustProxy: 'loopback',
  rules: [
    { limiter: perIp },
    { limiter: (request) => plans[planByApiKey.get(apiKey(request))], key: apiKey },
    { limiter: global, key: () => EVERYONE },
    { limiter: inFlight, key: () => EVERYONE },
  ],
});
const proxy = createProxy(upstream, name);

const server = createServer((request, response) => {
  response.setHeader('X-Worker', name);
  limit(request, response, (error) => {
    if (!error) return proxy(request, response);
    console.error(error);
    response.writeHead(500).end();
  });
});
server.listen(listenOptions, () => parentPort.postMessage(server.address().port));

// The only message is the order to drain. The thread ends by itself when its last connection has closed.
parentPort.once('message', () => {
  server.close();
  setInterval(() => server.closeIdleConnections(), IDLE_SWEEP_MS).unref();
  setTimeout(() => server.closeAllConnections(), DRAIN_DEADLINE_MS).unref();
});
