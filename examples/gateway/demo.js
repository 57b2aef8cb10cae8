// Drives each limit past its edge, kills a worker half-way, and checks that every total is exact.
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { EVERYONE, inFlight, LIMITS } from './limits.js';
import { Load } from './load.js';

const PATIENCE_MS = 15_000;

const times = (count, make) => Array.from({ length: count }, (_, index) => make(index));
const permitsHeld = () => inFlight.inFlight(EVERYONE);

async function until(what, isTrue) {
  const deadline = performance.now() + PATIENCE_MS;
  while (!isTrue()) {
    if (performance.now() > deadline) throw new Error(`Gave up waiting until ${what}`);
    await sleep(2);
  }
}

/** Each half stays within the plans, so only counts that survive the kill can refuse anyone. */
const HALF_OF_THE_CUSTOMERS = [
  ...times(80, () => ({ client: 'alice', apiKey: 'alice', address: '192.0.2.1' })),
  ...times(80, () => ({ client: 'bob', apiKey: 'bob', address: '192.0.2.2' })),
  ...times(180, () => ({ client: 'carol', apiKey: 'carol', address: '192.0.2.3' })),
];

async function killWorkerWithRequestsInFlight(load, fleet, { held }) {
  const client = 'slow';
  const sent = LIMITS.inFlight + 8;
  await until('the gateway is idle', () => permitsHeld() === 0);
  const requests = Promise.allSettled(times(sent, () => load.send({ client, address: '192.0.2.4' }, '/hold')));
  await until('each slow request is held or refused', () => held.size + load.count({ client }) === sent);

  const heldBy = ({ name }) => [...held].filter(({ worker }) => worker === name).length;
  const [victim] = [...fleet.members].sort((a, b) => heldBy(b) - heldBy(a));
  const lost = heldBy(victim);
  const before = permitsHeld();
  const respawned = once(fleet, 'respawn');
  await victim.thread.terminate();
  await until("the dead worker's permits are back", () => permitsHeld() === before - lost);
  console.log(
    `Killed ${victim.name} in mid-load. It held ${lost} of ${before} permits; now ${permitsHeld()} are held.`,
  );

  // Their clients saw only a broken connection, but the gateway had admitted them.
  load.answers.push(...times(lost, () => ({ client, worker: victim.name, admitted: true })));
  for (const { answer } of held) answer();
  await requests;
  const [replacement] = await respawned;
  console.log(`Started ${replacement.name} in its place.\n`);
}

function printTable(rows) {
  const widths = rows[0].map((_, column) => Math.max(...rows.map((row) => String(row[column]).length)));
  const pad = (cell, column) => String(cell)[column === 0 ? 'padEnd' : 'padStart'](widths[column]);
  for (const row of rows) console.log(row.map(pad).join('   '));
}

function report(load, upstream) {
  const workers = [...new Set(load.answers.map(({ worker }) => worker))].sort();
  const tally = (of) => `${load.count({ ...of, admitted: true })} / ${load.count({ ...of, admitted: false })}`;
  const checks = [
    ['free plan: alice', { client: 'alice' }, LIMITS.free],
    ['free plan: bob', { client: 'bob' }, LIMITS.free],
    ['pro plan: carol', { client: 'carol' }, LIMITS.pro],
    ['in flight: slow requests', { client: 'slow' }, LIMITS.inFlight],
    ['per IP: one IPv6 subnet', { client: 'scraper' }, LIMITS.perIp],
    ['global: everyone', {}, LIMITS.global],
  ].map(([label, of, limit]) => ({ label, of, limit, isExact: load.count({ ...of, admitted: true }) === limit }));

  printTable([
    ['admitted / refused', ...workers, 'total', 'limit', ''],
    ...checks.map(({ label, of, limit, isExact }) => [
      label,
      ...workers.map((worker) => tally({ ...of, worker })),
      tally(of),
      limit,
      isExact ? 'exact' : 'WRONG',
    ]),
  ]);
  console.log(`\nThe upstream saw ${upstream.served} of the ${load.answers.length} requests.`);
  return checks.every(({ isExact }) => isExact) && upstream.served === LIMITS.global;
}

/** Resolves to whether every limit held exactly. */
export async function runDemo(host, fleet, upstream) {
  const load = new Load(host, fleet);
  await load.sendAll(HALF_OF_THE_CUSTOMERS);
  await killWorkerWithRequestsInFlight(load, fleet, upstream);
  await load.sendAll(HALF_OF_THE_CUSTOMERS);
  await load.sendAll(times(400, (index) => ({ client: 'scraper', address: `2001:db8::${index.toString(16)}` })));
  await load.sendAll(times(400, (index) => ({ client: 'crowd', address: `198.51.100.${index % 200}` })));
  await until('every permit is back', () => permitsHeld() === 0);
  return report(load, upstream);
}
