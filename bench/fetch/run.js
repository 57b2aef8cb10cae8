// Four processes work through 2,000 calls, under a limit of twice what the upstream allows.
//
//   npm run bench:fetch [-- <pattern>]
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { createServer } from 'node:http';
import { startRedis } from '../../test/redis/server.js';
import { figure, table } from '../markdown.js';

const [PROCESSES, CALLS, PER_SECOND, SERVICE_MS] = [4, 2000, 200, 20];
const pattern = new RegExp(process.argv[2] ?? '', 'i');

/** Each gives what is left after a call, or less than 0 if it is refused, and the headers that say so. */
const UPSTREAMS = {
  'A window, with IETF headers': () => {
    const take = windowOfOneSecond();
    return () => {
      const left = take();
      return [left, { RateLimit: `"api";r=${Math.max(0, left)};t=1`, ...(left < 0 && { 'Retry-After': 1 }) }];
    };
  },
  "A bucket, with OpenAI's": () => {
    let [used, atMs] = [0, performance.now()];
    return () => {
      used = Math.max(0, used - ((performance.now() - atMs) * PER_SECOND) / 1000);
      atMs = performance.now();
      const left = Math.floor(PER_SECOND - used - 1);
      if (left >= 0) used++;
      const headers = {
        'x-ratelimit-limit-requests': PER_SECOND,
        'x-ratelimit-remaining-requests': Math.max(0, left),
        'x-ratelimit-reset-requests': `${Math.ceil((used * 1000) / PER_SECOND)}ms`,
      };
      return [left, headers];
    };
  },
  'A window, with a bare 429': () => {
    const take = windowOfOneSecond();
    return () => [take(), {}];
  },
};

function windowOfOneSecond() {
  let [used, endMs] = [0, 0];
  return () => {
    if (performance.now() >= endMs) [used, endMs] = [0, performance.now() + 1000];
    return PER_SECOND - ++used;
  };
}

async function measure(decide, settings) {
  const [servedAtMs, counts] = [[], { refused: 0 }];
  const server = createServer((_request, response) => {
    const [left, headers] = decide();
    if (left < 0) counts.refused++;
    else servedAtMs.push(performance.now());
    setTimeout(() => response.writeHead(left < 0 ? 429 : 200, headers).end('ok'), SERVICE_MS);
  }).listen({ port: 0, host: '127.0.0.1', backlog: CALLS });
  await once(server, 'listening');
  const url = `http://127.0.0.1:${server.address().port}`;
  const workers = Array.from({ length: PROCESSES }, () => fork(new URL('worker.js', import.meta.url)));
  const ask = (message) =>
    Promise.all(workers.map(async (each) => each.send(message) && (await once(each, 'message'))[0]));
  await ask({ ...settings, name: `${Math.random()}`, perSecond: 2 * PER_SECOND, processes: PROCESSES });
  const failed = (await ask({ url, calls: CALLS / PROCESSES })).reduce((sum, count) => sum + count);
  await Promise.all(workers.map((worker) => worker.kill() && once(worker, 'exit')));
  server.close();
  const rate = servedAtMs.length / ((servedAtMs.at(-1) - servedAtMs[0]) / 1000);
  return [`${figure((100 * counts.refused) / CALLS, 1)}%`, figure(failed), `${figure((100 * rate) / PER_SECOND)}%`];
}

const [redis, directory, rows] = [await startRedis(), mkdtempSync('/dev/shm/weirgate-bench-'), []];
const CLIENTS = {
  'limitedFetch, host': { directory },
  'limitedFetch, Redis': { redisUrl: redis.url },
  'p-throttle': {},
};
for (const [upstream, open] of Object.entries(UPSTREAMS)) {
  for (const [client, settings] of Object.entries(CLIENTS))
    if (pattern.test(`${upstream} ${client}`)) rows.push([upstream, client, ...(await measure(open(), settings))]);
}
await redis.stop();
rmSync(directory, { recursive: true });
console.log(table(['Upstream', 'Client', '429s', 'Calls that failed', 'Of its true rate'], rows));
