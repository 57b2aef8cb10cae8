// A reverse proxy in worker threads, under per-IP, per-plan, global and in-flight limits that all of them share.
//
//   node examples/gateway/main.js [--serve] [--workers 2] [--port 0] [--metrics-port 0]
//
// It sends itself a load and checks the totals, or with --serve stays up until it is interrupted.
import { once } from 'node:events';
import { parseArgs } from 'node:util';
import { runDemo } from './demo.js';
import { Fleet } from './fleet.js';
import { perIp } from './limits.js';
import { createMetricsServer } from './metrics.js';
import { createUpstream } from './upstream.js';

const HOST = '127.0.0.1';

const { values: flags } = parseArgs({
  options: {
    serve: { type: 'boolean', default: false },
    workers: { type: 'string', default: '2' },
    port: { type: 'string', default: '0' },
    'metrics-port': { type: 'string', default: '0' },
  },
});

function numberFlag(name, least, most) {
  const value = Number(flags[name]);
  if (Number.isInteger(value) && value >= least && value <= most) return value;
  console.error(`--${name} takes a whole number from ${least} to ${most}, not ${JSON.stringify(flags[name])}.`);
  process.exit(2);
}

async function listen(server, port) {
  await once(server.listen(port, HOST), 'listening');
  return server.address().port;
}

const workerCount = numberFlag('workers', 1, 64);
const upstream = createUpstream();
const metrics = createMetricsServer();
const metricsPort = await listen(metrics, numberFlag('metrics-port', 0, 65_535));
const fleet = new Fleet(HOST, { host: HOST, port: await listen(upstream.server, 0) });
await fleet.start(workerCount, numberFlag('port', 0, 65_535));

const urls = fleet.ports.map((port) => `http://${HOST}:${port}/`);
console.log(`Engine: ${perIp.engine}. Worker threads: ${workerCount}, on ${urls.join(' and ')}\n`);

if (flags.serve) {
  // Not `once`: under npm, Ctrl-C arrives twice, and the second must not cut the drain short.
  const stopped = new Promise((resolve) => process.on('SIGINT', resolve).on('SIGTERM', resolve));
  fleet.on('respawn', ({ name }) => console.log(`A worker died. Started ${name} in its place.`));
  console.log(`  curl -i -H 'x-api-key: alice' ${urls[0]}`);
  console.log(`  curl http://${HOST}:${metricsPort}/metrics\n\nCtrl-C drains and stops.`);
  await stopped;
  console.log('Draining.');
} else if (!(await runDemo(HOST, fleet, upstream))) process.exitCode = 1;

await fleet.drain();
for (const server of [metrics, upstream.server]) server.close().closeAllConnections();
