// What a server still serves at three times its capacity, under each guard.
//
//   node bench/overload/run.js [upstream | cpu | tenants | fleet]
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { cpus } from 'node:os';
import { figure, table } from '../markdown.js';
import { drawChart, drawTenants } from './chart.js';
import { measureFleet } from './fleet.js';
import { sendLoad, Target } from './load.js';
import { capacityPerSecond, SCENARIOS } from './scenarios.js';
import { CAPACITY_PER_SECOND, measureTenants } from './tenants.js';

const SERVER = new URL('./server.js', import.meta.url);
const RESULTS = new URL('../results/', import.meta.url);
const [filter] = process.argv.slice(2);

function percentile(values, share) {
  const value = values.toSorted((a, b) => a - b)[Math.floor(values.length * share)];
  return value === undefined ? null : Math.round(value * 10) / 10;
}

/** Loads these guards' servers side by side. */
async function measure(scenarioName, guardNames) {
  const children = guardNames.map((name) => fork(SERVER, [scenarioName, name]));
  const targets = await Promise.all(children.map(async (child) => new Target((await once(child, 'message'))[0])));
  const unloaded = await Promise.all(targets.map((target) => target.warmUp()));
  await sendLoad(SCENARIOS[scenarioName], targets, ({ slots }) => children.map((child) => child.send(slots)));
  for (const target of targets) target.close();
  await Promise.all(children.map((child) => child.kill() && once(child, 'exit')));
  return targets.map(({ answers }, index) => ({ guard: guardNames[index], answers, unloaded: unloaded[index] }));
}

function summarize(scenario, answers) {
  const served = answers.filter(({ isServed }) => isServed);
  const latenciesIn = (fromSecond, toSecond) =>
    served
      .filter(
        ({ sentMs, latencyMs }) => sentMs + latencyMs >= fromSecond * 1000 && sentMs + latencyMs < toSecond * 1000,
      )
      .map(({ latencyMs }) => latencyMs);
  let endSecond = 0;
  const phases = scenario.phases.map((phase) => {
    const seconds = phase.seconds - scenario.settleSeconds;
    endSecond += phase.seconds;
    const latencies = latenciesIn(endSecond - seconds, endSecond);
    return {
      served: latencies.length / seconds / capacityPerSecond(scenario, phase),
      p99Ms: percentile(latencies, 0.99),
    };
  });
  const bySecond = Array.from({ length: endSecond }, (_, second) => latenciesIn(second, second + 1));
  const countHigh = (list) => list.filter(({ isHigh }) => isHigh).length;
  return {
    phases,
    highPriorityServed: countHigh(served) / countHigh(answers),
    servedBySecond: bySecond.map(({ length }) => length),
    p99MsBySecond: bySecond.map((latencies) => percentile(latencies, 0.99)),
  };
}

async function runScenario(name) {
  const scenario = SCENARIOS[name];
  const measured = [];
  for (const guards of scenario.turns) measured.push(...(await measure(name, Object.keys(guards))));
  return {
    unloadedMs: percentile(measured[0].unloaded, 0.5),
    capacityBySecond: scenario.phases.flatMap((phase) => Array(phase.seconds).fill(capacityPerSecond(scenario, phase))),
    guards: Object.fromEntries(measured.map(({ guard, answers }) => [guard, summarize(scenario, answers)])),
  };
}

const percent = (share, decimals) => `${figure(share * 100, decimals)}%`;
const results = { node: process.version, cpu: cpus()[0].model, cores: cpus().length, scenarios: {} };
console.log(`Node ${results.node}, ${results.cores} cores of ${results.cpu}.`);
for (const name of Object.keys(SCENARIOS).filter((each) => each === (filter ?? each))) {
  const result = await runScenario(name);
  results.scenarios[name] = result;
  const { phases } = SCENARIOS[name];
  const titles = phases.flatMap((phase) => [`Served of ${capacityPerSecond(SCENARIOS[name], phase)}/s`, 'p99, ms']);
  const rows = Object.entries(result.guards).map(([guard, summary]) => [
    guard,
    ...summary.phases.flatMap(({ served, p99Ms }) => [percent(served), p99Ms === null ? 'none' : figure(p99Ms)]),
    percent(summary.highPriorityServed, 1),
  ]);
  console.log(
    `\n${name}: ${result.unloadedMs} ms unloaded\n\n${table(['Guard', ...titles, 'High priority served'], rows)}`,
  );
}

if ((filter ?? 'tenants') === 'tenants') {
  results.tenants = await measureTenants();
  const rows = results.tenants.map(({ name, quietServed, used }) => [name, percent(quietServed, 1), percent(used)]);
  console.log(`\n${table(['Waiters are served', 'Quiet calls served', 'Limit used'], rows)}`);
}

if ((filter ?? 'fleet') === 'fleet') {
  results.fleet = await measureFleet();
  const titles = ['Store', 'Limit', 'Tenants', 'Quiet calls served', 'Limit used', 'Weight 3 over 1'];
  const rows = results.fleet.map(({ store, limit, layout, quietServed, used, heavyOverLight }) => [
    ...[store, limit, layout],
    ...[percent(quietServed, 1), percent(used), figure(heavyOverLight, 2)],
  ]);
  console.log(`\n${table(titles, rows)}`);
}

// A partial run must not replace the published figures.
if (filter === undefined) {
  writeFileSync(new URL('overload.json', RESULTS), `${JSON.stringify(results)}\n`);
  writeFileSync(new URL('overload.svg', RESULTS), drawChart(results.scenarios.upstream));
  writeFileSync(new URL('tenants.svg', RESULTS), drawTenants(results.tenants, CAPACITY_PER_SECOND));
}
