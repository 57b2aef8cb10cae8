// npm run bench [-- <workload pattern> [<contender pattern>]] [--heats 5] [--rounds 5] [--round-ms 30]
import { writeFileSync } from 'node:fs';
import { cpus } from 'node:os';
import { parseArgs } from 'node:util';
import { buildRelease, RELEASE } from '../scripts/build-release.js';
import { drawChart } from './decisions/chart.js';
import { contenders } from './decisions/contenders.js';
import { race } from './decisions/race.js';
import { ratios } from './decisions/ratios.js';
import { report } from './decisions/report.js';
import { workloads } from './decisions/workloads.js';

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    heats: { type: 'string', default: '5' },
    rounds: { type: 'string', default: '5' },
    'round-ms': { type: 'string', default: '30' },
  },
});
const effort = { heats: Number(values.heats), rounds: Number(values.rounds), roundMs: Number(values['round-ms']) };
if (!Object.values(effort).every((value) => Number.isInteger(value) && value > 0)) {
  throw new Error('--heats, --rounds and --round-ms take a whole number above 0.');
}
const [workloadPattern, contenderPattern] = [0, 1].map((index) => new RegExp(positionals[index] ?? '', 'i'));

const results = {};
for (const [name, workload] of Object.entries(workloads)) {
  const names = workload.contenders.filter((contender) => contenderPattern.test(contender));
  if (!workloadPattern.test(name) || names.length === 0) continue;
  if (names.some((contender) => contenders[contender].group === 'release')) buildRelease();
  process.stderr.write(`${name}: ${names.length} contenders `);
  results[name] = await race(name, names, effort);
  process.stderr.write('\n');
}
if (Object.keys(results).length === 0) {
  throw new Error(`Nothing matches. The workloads are: ${Object.keys(workloads).join('; ')}.`);
}
console.log(report(results));

// A filtered run must not replace the published results.
const isWhole = positionals.length === 0;
const nodeMajor = Number.parseInt(process.versions.node, 10);
const file = isWhole ? `bench/results/decisions-node${nodeMajor}.json` : 'build/decisions.json';
const machine = { node: process.version, cpu: cpus()[0].model, cores: cpus().length };
const run = { ...machine, release: RELEASE, ...effort, ratios: ratios(results), results };
function shorten(name, value) {
  if (name === 'rounds' && Array.isArray(value)) return undefined;
  return typeof value === 'number' ? Number(value.toFixed(2)) : value;
}
writeFileSync(file, `${JSON.stringify(run, shorten, 2)}\n`);
if (isWhole) writeFileSync(file.replace(/json$/, 'svg'), drawChart(run));
console.error(`Wrote ${file}${isWhole ? ' and its chart' : ''}.`);
