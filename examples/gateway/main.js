// A reverse proxy in several processes, under limits for each address, each tenant and everyone, which all of them share.
//
//   node examples/gateway/main.js [--serve] [--threads] [--workers 2] [--port 0] [--metrics-port 0]
//
// It sends itself a load and checks the totals, or with --serve stays up until it is interrupted.
import { once } from 'node:events';
import { existsSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import { register } from 'prom-client';
import { concurrency } from 'weirgate';
import { host } from 'weirgate/host';
import { toPrometheus } from 'weirgate/metrics';
import { runDemo } from './demo.js';
import { Fleet, PROCESSES, THREADS } from './fleet.js';
import { createUpstream } from './upstream.js';

const HOST = '127.0.0.1';

const { values: flags } = parseArgs({
  options: {
    serve: { type: 'boolean', default: false },
    threads: { type: 'boolean', default: false },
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
  await once(server.listen(port, HOST).unref(), 'listening');
  return server.address().port;
}

/** New directories for each run, so that each starts from zero. A real service keeps the default ones, and its counts. */
const stateDirectory = mkdtempSync(join(tmpdir(), 'gateway-state-'));
const made = [stateDirectory];

function clearUp() {
  for (const path of made) rmSync(path, { recursive: true, force: true, maxRetries: 3 });
}

function makeHostDirectory() {
  if (process.platform !== 'linux' || !['x64', 'arm64'].includes(process.arch)) {
    console.log('Running as threads instead: processes share limiters on 64-bit Linux only.');
    return '';
  }
  const directory = mkdtempSync(join(existsSync('/dev/shm') ? '/dev/shm' : tmpdir(), 'gateway-'));
  made.push(directory);
  try {
    host('probe', { directory, stateDirectory }).shared('probe', () => concurrency({ limit: 1, maxKeys: 1 }));
    // Apart from the probe, since the demonstration deletes it.
    return join(directory, 'counts');
  } catch (error) {
    if (error.code !== 'ERR_HOST_UNAVAILABLE') throw error;
    console.log(`Running as threads instead: ${error.message}`);
    return '';
  }
}

async function serve(url) {
  // The limiters' figures cover all workers, so this process reports for the whole gateway.
  toPrometheus((await import('./limits.js')).policy, register);
  // The limiters are saved at the exit, and this must come after that.
  process.off('exit', clearUp).on('exit', clearUp);
  const metrics = createServer(async (request, response) => {
    if (request.url !== '/metrics') return response.writeHead(404).end();
    response.setHeader('Content-Type', register.contentType).end(await register.metrics());
  });
  const boundPort = await listen(metrics, metricsPort);
  fleet.on('respawn', ({ name, port }) => console.log(`A worker died. Started ${name} in its place, on port ${port}.`));
  console.log(`  curl -i -H 'x-api-key: alice' ${url}`);
  console.log(`  curl http://${HOST}:${boundPort}/metrics`);
  if (directory) console.log(`  npx weirgate --host gateway --directory ${directory} top requests`);
  console.log(`\nEdit ${policyFile} to change the limits.`);
  // Not `once`: under npm, Ctrl-C arrives twice, and the second must not cut the drain short.
  await new Promise((resolve) => {
    onSignal = resolve;
    console.log('\nCtrl-C drains and stops.');
  });
  console.log('Draining.');
}

const count = numberFlag('workers', 1, 64);
const port = numberFlag('port', 0, 65_535);
const metricsPort = numberFlag('metrics-port', 0, 65_535);

// A signal's default would skip the clearing up at 'exit'.
let onSignal = () => process.exit(1);
for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => onSignal());

process.on('exit', clearUp);

const directory = flags.threads ? '' : makeHostDirectory();
// A copy, to be edited. The demonstration checks exact totals, so there the limit in flight stands still.
const policyFile = join(stateDirectory, 'limits.yaml');
const policyText = readFileSync(new URL('limits.yaml', import.meta.url), 'utf8');
writeFileSync(policyFile, policyText.replace('adaptive: true', `adaptive: ${flags.serve}`));
Object.assign(process.env, { GATEWAY_POLICY: policyFile, GATEWAY_DIRECTORY: directory, GATEWAY_STATE: stateDirectory });
// Threads inherit their limiters from this one. Processes need nothing from it.
if (!directory) await import('./limits.js');

const upstream = createUpstream();
const upstreamAddress = { host: HOST, port: await listen(upstream.server, 0) };
const fleet = new Fleet(directory ? PROCESSES : THREADS, { count, host: HOST, port, upstream: upstreamAddress });
await fleet.start();

const urls = fleet.ports.map((each) => `http://${HOST}:${each}/`);
const [{ engine }] = fleet.members;
console.log(`Engine: ${engine}. Worker ${directory ? 'processes' : 'threads'}: ${count}, on ${urls.join(' and ')}\n`);

if (flags.serve) await serve(urls[0]);
else if (!(await runDemo(HOST, fleet, upstream, directory, policyFile))) process.exitCode = 1;

await fleet.drain();
upstream.server.closeAllConnections();
