import { figure, table } from '../markdown.js';
import { contenders } from './contenders.js';
import { gainFromTwoThreads, ratios } from './ratios.js';
import { workloads } from './workloads.js';

const BY_POPULATION = ['no key', '10,000 keys', '100,000 keys', '1,000,000 keys'];

function tableIfAny(head, rows) {
  return rows.length === 0 ? [] : table(head, rows);
}

/** The figure, and its target. */
function judged({ value, least, most }, unit = '') {
  if (value === undefined) return ['', ''];
  const target = least ?? most;
  if (target === undefined) return [figure(value, 2) + unit, ''];
  const isMet = least === undefined ? value <= most : value >= least;
  const bound = `${least === undefined ? '≤' : '≥'} ${Number(target.toFixed(2))}`;
  return [figure(value, 2) + unit, isMet ? bound : `${bound}, missed`];
}

function ratioTables(results) {
  const { leads, bounds } = ratios(results);
  return [
    tableIfAny(
      ['Speed', 'over the release', 'target', 'over the fastest peer', 'target', 'that peer'],
      leads.map(({ title, overRelease, overPeer }) => [
        title,
        ...judged(overRelease, 'x'),
        ...judged(overPeer, 'x'),
        overPeer.peer ?? '',
      ]),
    ),
    tableIfAny(
      ['Other targets', 'measured', 'target'],
      bounds.map((bound) => [bound.title, ...judged(bound)]),
    ),
  ].flat();
}

function speedCell(result) {
  if (result === undefined) return '';
  return result.admitted < 0.995 ? `${figure(result.ns)} (${figure(result.admitted * 100)}% pass)` : figure(result.ns);
}

function speedTable(results, workloadNames) {
  const counted = workloadNames.filter((workload) => workloads[workload].countsGarbage);
  const rows = Object.keys(contenders)
    .filter((name) => workloadNames.some((workload) => results[workload][name]))
    .map((name) => [
      name,
      ...workloadNames.map((workload) => speedCell(results[workload][name])),
      ...counted.map((workload) => figure(results[workload][name]?.garbageBytes)),
    ]);
  return tableIfAny(['ns a decision', ...workloadNames, ...counted.map(() => 'garbage, bytes a call')], rows);
}

/** One row for each contender of each workload. */
function listTable(results, workloadNames, head, cellsOf) {
  const rows = workloadNames.flatMap((workload) =>
    Object.entries(results[workload]).map(([name, result]) => [`${workload}: ${name}`, ...cellsOf(result)]),
  );
  return tableIfAny(head, rows);
}

export function report(results) {
  const measuredBy = (measure) => Object.keys(results).filter((name) => workloads[name].measure === measure);
  const list = (measure, head, cellsOf) => listTable(results, measuredBy(measure), head, cellsOf);
  const speeds = (isWanted) => speedTable(results, measuredBy(undefined).filter(isWanted));
  return [
    ratioTables(results),
    speeds((name) => BY_POPULATION.includes(name)),
    speeds((name) => !BY_POPULATION.includes(name) && !workloads[name].isGateway),
    tableIfAny(
      ["A gateway's calls", 'ns a call', 'garbage, bytes a call'],
      Object.keys(results)
        .filter((name) => workloads[name].isGateway)
        .flatMap((row) => Object.entries(results[row]))
        .map(([name, result]) => [name, speedCell(result), figure(result.garbageBytes)]),
    ),
    speedTable(results, measuredBy('fullLog')),
    list('scaling', ['Million decisions a second', '1 thread', '2 threads', 'gain'], (result) => [
      figure(1000 / result.oneThreadNs, 1),
      figure(1000 / result.ns, 1),
      `${figure(gainFromTwoThreads(result), 2)}x`,
    ]),
    list('latency', ['ns a call, every key new', 'median', 'p99.9', 'worst'], ({ ns, p999Ns, worstNs }) =>
      [ns, p999Ns, worstNs].map((each) => figure(each)),
    ),
    list('resident', ['Memory', 'MB', 'bytes a key', 'keys kept', 'maxKeys given'], (result) => [
      figure(result.residentBytes / 1e6, 1),
      ...[result.bytesPerKey, result.keysKept, result.maxKeysGiven].map((each) => figure(each)),
    ]),
  ]
    .flat()
    .join('\n\n');
}
