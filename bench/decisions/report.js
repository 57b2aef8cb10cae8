import { figure, table } from '../markdown.js';
import { contenders } from './contenders.js';
import { workloads } from './workloads.js';

const MAIN = ['no key', '10,000 keys', '1,000,000 keys'];

function namesIn(results, workloadNames) {
  return Object.keys(contenders).filter((name) => workloadNames.some((workload) => results[workload][name]));
}

function speedCell(result) {
  if (result === undefined) return '';
  return result.admitted < 0.995 ? `${figure(result.ns)} (${figure(result.admitted * 100)}% pass)` : figure(result.ns);
}

function speedTable(results, workloadNames, extraColumns = []) {
  if (workloadNames.length === 0) return [];
  const rows = namesIn(results, workloadNames).map((name) => [
    name,
    ...workloadNames.map((workload) => speedCell(results[workload][name])),
    ...extraColumns.map(([, workload, field]) => figure(results[workload]?.[name]?.[field])),
  ]);
  return table(['ns a decision', ...workloadNames, ...extraColumns.map(([title]) => title)], rows);
}

function latencyTable({ churn }) {
  if (churn === undefined) return [];
  const rows = Object.entries(churn).map(([name, { ns, p999Ns, worstNs }]) => [
    name,
    figure(ns),
    figure(p999Ns),
    figure(worstNs),
  ]);
  return table(['ns a call, every key new', 'median', 'p99.9', 'worst'], rows);
}

function scalingTable(results, workloadNames) {
  const rows = workloadNames.flatMap((workload) =>
    Object.entries(results[workload]).map(([name, { ns, oneThreadNs }]) => [
      `${workload.replace('two threads, ', '')}: ${name}`,
      figure(1000 / oneThreadNs, 1),
      figure(1000 / ns, 1),
      `${figure(oneThreadNs / ns, 2)}x`,
    ]),
  );
  return rows.length === 0 ? [] : table(['Million decisions a second', '1 thread', '2 threads', 'gain'], rows);
}

function ratios(results, field) {
  const ns = (workload, name = 'tokenBucket') => results[workload]?.[name]?.[field];
  function lead(workload, name) {
    const peers = Object.entries(results[workload] ?? {}).filter(([peer]) => contenders[peer].group === 'peer');
    return Math.min(...peers.map(([, result]) => result[field])) / ns(workload, name);
  }
  const cost = (name) => ns('10,000 keys', name) / ns('10,000 keys');
  return [
    ['Lead over the fastest peer, 10,000 keys', lead('10,000 keys')],
    ['The same with maxKeys: 10,000', lead('10,000 keys, maxKeys 10,000')],
    ['The same on the coarse clock', lead('10,000 keys', 'tokenBucket, coarse clock')],
    ['The same with integer keys, in batches', lead('10,000 integer keys', 'tokenBucket, batches')],
    ['The same with 36-character keys', lead('10,000 keys of 36 characters')],
    ['The same with 64-character keys', lead('10,000 keys of 64 characters')],
    ['Lead over the fastest peer, 1,000,000 keys', lead('1,000,000 keys')],
    ['Lead over the fastest peer, no key', lead('no key')],
    ['Lead over the hand-written Map bucket, 10,000 keys', cost('hand-written Map bucket')],
    ['Lead over the JS engine, 10,000 keys', cost('tokenBucket, JS engine')],
    ['Time with no key, over that of performance.now()', ns('no key') / ns('no key', 'performance.now() alone')],
    ["fixedWindow's time over the bucket's", cost('fixedWindow')],
    ["slidingWindow's time over the bucket's", cost('slidingWindow')],
    ["slidingLog's time over the bucket's", cost('slidingLog')],
    ["consume's time over tryAcquire's", cost('tokenBucket, consume')],
    ["A new key's time at a full table, over a hit's", ns('new keys at a full table') / ns('100,000 keys')],
  ].filter(([, ratio]) => Number.isFinite(ratio));
}

function ratioTable(results) {
  const ofMedians = ratios(results, 'medianNs');
  const rows = ratios(results, 'ns').map(([title, ratio], row) => [
    title,
    `${figure(ratio, 2)}x`,
    `${figure(ofMedians[row][1], 2)}x`,
  ]);
  return rows.length === 0 ? [] : table(['Token bucket', 'best rounds', 'median rounds'], rows);
}

export function report(results) {
  const measuredBy = (measure) => Object.keys(results).filter((name) => workloads[name].measure === measure);
  const speeds = measuredBy(undefined);
  const memoryColumns = [
    ['bytes a key', '1,000,000 keys', 'bytesPerKey'],
    ['garbage, bytes a call', '10,000 keys', 'garbageBytes'],
  ];
  return [
    ratioTable(results),
    speedTable(
      results,
      speeds.filter((name) => MAIN.includes(name)),
      memoryColumns,
    ),
    speedTable(
      results,
      speeds.filter((name) => !MAIN.includes(name)),
    ),
    scalingTable(results, measuredBy('scaling')),
    latencyTable(results),
  ]
    .flat()
    .join('\n\n');
}
