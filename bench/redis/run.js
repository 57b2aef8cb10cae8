// Decisions on one Redis server, beside rate-limiter-flexible. `--quick` only checks that it runs.
import { mkdirSync, writeFileSync } from 'node:fs';
import { cpus } from 'node:os';
import { dirname } from 'node:path';
import { parseArgs } from 'node:util';
import { Redis } from 'ioredis';
import { hasRedis, startRedis } from '../../test/redis/server.js';
import { figure, table } from '../markdown.js';
import { BASELINE, contenders } from './contenders.js';

const { quick } = parseArgs({ options: { quick: { type: 'boolean' } } }).values;
const effort = quick ? { rounds: 1, roundMs: 100 } : { rounds: 5, roundMs: 500 };

const ALL_PASS = { limit: 1e9, windowSeconds: 60, passes: true };
const PEERS = [BASELINE, `${BASELINE}, auto-pipelining`];
const DIRECT = ['fixedWindow', 'tokenBucket'];
const LEASED = DIRECT.map((name) => `${name}, lease 100`);
const workloads = {
  '10,000 keys, 64 calls in flight': {
    ...ALL_PASS,
    // The most that a sliding log takes.
    limit: 100_000,
    keys: 10_000,
    inFlight: 64,
    names: [...PEERS, ...DIRECT, 'slidingWindow', 'slidingLog'],
  },
  '10,000 keys, 1 call in flight': { ...ALL_PASS, keys: 10_000, inFlight: 1, names: [BASELINE, ...DIRECT] },
  '16 busy keys, 64 calls in flight': { ...ALL_PASS, keys: 16, inFlight: 64, names: [...PEERS, ...DIRECT, ...LEASED] },
  '16 denied keys, 64 calls in flight': {
    limit: 1,
    windowSeconds: 3600,
    passes: false,
    keys: 16,
    inFlight: 64,
    names: [BASELINE, `${BASELINE}, inMemoryBlockOnConsumed`, 'fixedWindow', ...LEASED],
  },
};

async function serverTotals(client) {
  const info = (await client.info('cpu')) + (await client.info('commandstats'));
  const sum = (pattern) => [...info.matchAll(pattern)].reduce((total, [, value]) => total + Number(value), 0);
  return { cpuSeconds: sum(/used_cpu_(?:sys|user):([\d.]+)/g), commands: sum(/cmdstat_eval(?:sha)?:calls=(\d+)/g) };
}

async function drive({ consume, allows, isDenial }, { keys, inFlight, passes }, durationMs) {
  const startMs = performance.now();
  let decisions = 0;
  let isOver = false;
  async function lane(first) {
    for (let index = first; !isOver; index += 7) {
      let allowed = false;
      try {
        allowed = allows(await consume(`user-${index % keys}`));
      } catch (rejection) {
        if (!isDenial(rejection)) throw rejection;
      }
      if (allowed !== passes) throw new Error('A contender gave the wrong answer.');
      // Reading the clock each time would be a tenth of the fastest contender's work.
      if (++decisions % 64 === 0) isOver = performance.now() - startMs >= durationMs;
    }
  }
  await Promise.all(Array.from({ length: inFlight }, (_, index) => lane(index * 157)));
  return { decisions, seconds: (performance.now() - startMs) / 1000 };
}

async function measure(admin, contender, workload) {
  const before = await serverTotals(admin);
  const { decisions, seconds } = await drive(contender, workload, effort.roundMs);
  const after = await serverTotals(admin);
  return {
    decisions,
    perSecond: decisions / seconds,
    commands: after.commands - before.commands,
    cpuSeconds: after.cpuSeconds - before.cpuSeconds,
  };
}

function summarise(samples) {
  const total = (field) => samples.reduce((sum, sample) => sum + sample[field], 0);
  const rates = samples.map((sample) => sample.perSecond).sort((a, b) => a - b);
  return {
    perSecond: rates[rates.length >> 1],
    slowestPerSecond: rates[0],
    fastestPerSecond: rates.at(-1),
    commandsPerDecision: total('commands') / total('decisions'),
    redisCpuUsPerDecision: (total('cpuSeconds') * 1e6) / total('decisions'),
  };
}

async function race(clients, workload) {
  await clients.plain.flushall();
  const entrants = [];
  for (const [index, name] of workload.names.entries()) {
    const contender = contenders[name](clients, { ...workload, name: `c${index}` });
    if (!workload.passes) for (let key = 0; key < workload.keys; key++) await contender.consume(`user-${key}`);
    await drive(contender, workload, effort.roundMs);
    entrants.push({ name, contender, samples: [] });
  }
  for (let round = 0; round < effort.rounds; round++) {
    for (const { contender, samples } of round % 2 === 0 ? entrants : entrants.toReversed()) {
      samples.push(await measure(clients.plain, contender, workload));
    }
    process.stderr.write('.');
  }
  return Object.fromEntries(entrants.map(({ name, samples }) => [name, summarise(samples)]));
}

function report(title, results) {
  const rows = Object.entries(results).map(([name, result]) => [
    name,
    figure(result.perSecond),
    `${figure(result.perSecond / results[BASELINE].perSecond, 2)}x`,
    figure(result.commandsPerDecision, 5),
    figure(result.redisCpuUsPerDecision, 3),
  ]);
  return table([title, 'Decisions/s', 'To the first', 'Commands a decision', 'Redis CPU µs a decision'], rows);
}

if (!hasRedis) process.exit(1);
const server = await startRedis();
const clients = { plain: new Redis(server.url), pipelining: new Redis(server.url, { enableAutoPipelining: true }) };
try {
  const results = {};
  for (const [title, workload] of Object.entries(workloads)) {
    process.stderr.write(`${title} `);
    results[title] = await race(clients, workload);
    process.stderr.write('\n');
    console.log(`${report(title, results[title])}\n`);
  }
  const [, redis] = /redis_version:(\S+)/.exec(await clients.plain.info('server'));
  const run = { node: process.version, redis, cpu: cpus()[0].model, cores: cpus().length, ...effort, results };
  // A quick run must not replace the published results.
  const file = quick ? 'build/redis.json' : 'bench/results/redis.json';
  const rounded = (_name, value) => (typeof value === 'number' ? Number(value.toPrecision(5)) : value);
  mkdirSync(dirname(file), { recursive: true });
  writeFileSync(file, `${JSON.stringify(run, rounded, 2)}\n`);
  console.error(`Wrote ${file}.`);
} finally {
  for (const client of Object.values(clients)) client.disconnect();
  await server.stop();
}
