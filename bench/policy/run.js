// What a policy costs: a request beside the same rules in code, a reload, and a replay.
//
//   npm run bench:policy
import { execFileSync } from 'node:child_process';
import { appendFileSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { monitorEventLoopDelay } from 'node:perf_hooks';
import { setTimeout as sleep } from 'node:timers/promises';
import { concurrency, fixedWindow, tokenBucket } from 'weirgate';
import { rateLimit } from 'weirgate/http';
import { loadPolicy } from 'weirgate/policy';
import { eachRequest } from '../decisions/requests.js';
import { BATCH_KEYS, median, timeRound } from '../decisions/timing.js';
import { figure, table } from '../markdown.js';

const [KEYS, ROUNDS, ROUND_MS] = [10_000, 31, 40];
const folder = mkdtempSync(join(tmpdir(), 'weirgate-bench-'));
const addressOf = (index) => `10.0.${index >> 8}.${index & 255}`;

function policyFile(overrides, plan = 100_000_000) {
  const path = join(folder, `${overrides}.yaml`);
  const override = (_, index) => `  - { when: { tenant: other-${index} }, limits: { monthly: ${index} } }\n`;
  writeFileSync(
    path,
    `limits:
  per-ip: { algorithm: tokenBucket, limit: 100000, window: 1s, per: ip }
  monthly: { algorithm: fixedWindow, limit: 1000, calendar: month, per: tenant }
  in-flight: { algorithm: concurrency, limit: 200, per: all }
plans: { free: {}, pro: { monthly: ${plan} } }
overrides:\n${Array.from({ length: overrides }, override).join('')}`,
  );
  return path;
}

function inCode() {
  const [monthly, plans] = [fixedWindow({ name: 'monthly', limit: 1000, calendar: 'month' }), { pro: 100_000_000 }];
  return rateLimit({
    rules: [
      { limiter: tokenBucket({ name: 'per-ip', limit: 100_000, window: '1s' }) },
      { limiter: () => monthly.with({ limit: plans.pro }), key: ({ headers }) => headers['x-api-key'] },
      { limiter: concurrency({ name: 'in-flight', limit: 200 }), key: 'all' },
    ],
  });
}

async function requests() {
  const facts = ({ headers }) => ({ tenant: headers['x-api-key'], plan: 'pro' });
  const inFile = (overrides) => rateLimit({ policy: loadPolicy(policyFile(overrides), { watch: false }), facts });
  const limits = { 'The rules in code': inCode(), '10 overrides': inFile(10), '10,000 overrides': inFile(10_000) };
  const runs = Object.values(limits).map((limit) =>
    eachRequest((request, response) => limit(request, response, () => response.end())),
  );
  const nextKeys = () => Array.from({ length: BATCH_KEYS }, () => addressOf(Math.floor(Math.random() * KEYS)));
  const times = runs.map(() => []);
  for (let round = 0; round < ROUNDS; round++) {
    for (const [index, run] of runs.entries()) {
      const { ns, admitted } = await timeRound(run, nextKeys, ROUND_MS);
      if (admitted !== 1) throw new Error('A request was refused.');
      times[index].push(ns);
    }
  }
  const overCode = (all) => `${figure(median(all.map((ns, round) => ns / times[0][round])), 2)}x`;
  const rows = Object.keys(limits).map((name, index) => [name, figure(median(times[index])), overCode(times[index])]);
  return table(['node:http, three rules', 'ns a request', 'Over the code'], rows);
}

async function reloads() {
  const rows = [];
  for (const overrides of [11, 1000, 10_001]) {
    const policy = loadPolicy(policyFile(overrides, 1));
    const [delay, startMs] = [monitorEventLoopDelay({ resolution: 1 }), performance.now()];
    delay.enable();
    policyFile(overrides, 2);
    while (policy.claims({ ip: null, tenant: 't', plan: 'pro' })[0].limiter.peek().capacity !== 2) await sleep(5);
    const tookMs = performance.now() - startMs;
    await sleep(20);
    rows.push([figure(overrides - (overrides % 10)), figure(tookMs), figure(delay.max / 1e6)]);
    await policy.close();
  }
  return table(['Overrides', 'ms until an edit is in force', 'Longest hold of the event loop, ms'], rows);
}

const LINES = {
  combined: (ip, time) => {
    const [, day, month, year, clock] = time.toUTCString().split(' ');
    return `${ip} - - [${day}/${month}/${year}:${clock} +0000] "GET /items/7?a=b HTTP/1.1" 200 512 "-" "Mozilla/5.0 (X11; Linux x86_64)"\n`;
  },
  JSON: (ip, time) => `${JSON.stringify({ time, ip, method: 'GET', path: '/items/7', status: 200 })}\n`,
};

/** A hundred lines a second of the log's time, from 10,000 addresses. */
function replay(format, lines) {
  const [log, policy] = [join(folder, 'access.log'), join(folder, 'replay.yaml')];
  writeFileSync(
    policy,
    `limits:
  per-ip: { algorithm: tokenBucket, limit: 20, window: 1 min, per: ip }
  logins: { algorithm: slidingLog, limit: 5, window: 15 min, per: ip, when: { method: POST, path: /login } }`,
  );
  writeFileSync(log, '');
  for (let first = 0; first < lines; first += 100_000) {
    const line = (_, index) =>
      LINES[format](addressOf(Math.floor(KEYS * Math.random() ** 3)), new Date(1.7e12 + 10 * (first + index)));
    appendFileSync(log, Array.from({ length: 100_000 }, line).join(''));
  }
  const tellMemory = 'data:text/javascript,process.on("exit",()=>console.log(process.resourceUsage().maxRSS))';
  const startMs = performance.now();
  const output = execFileSync(process.execPath, [
    '--import',
    tellMemory,
    'dist/ops/cli.js',
    'replay',
    '--json',
    policy,
    log,
  ]);
  const [result, kilobytes] = `${output}`
    .trim()
    .split('\n')
    .map((line) => JSON.parse(line));
  if (result.requests !== lines) throw new Error('Lines were lost.');
  return [format, figure(lines), figure((1000 * lines) / (performance.now() - startMs)), figure(kilobytes / 1024)];
}

console.log(`${await requests()}\n\n${await reloads()}\n`);
const replays = [replay('combined', 1e6), replay('combined', 4e6), replay('JSON', 1e6)];
console.log(table(['Replay', 'Lines', 'Lines a second', 'Most memory, MiB'], replays));
rmSync(folder, { recursive: true });
