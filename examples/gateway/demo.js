// Drives each limit past its edge, kills workers half-way, edits the limits, and checks that every total is exact.
import { once } from 'node:events';
import { appendFileSync, rmSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { PROCESSES } from './fleet.js';
import { Load } from './load.js';
import { LONG_TOKENS } from './upstream.js';

const PATIENCE_MS = 15_000;

/** What limits.yaml should admit. Bob's is raised on the way. */
export const LIMITS = {
  ...{ perIp: 300, perIpInFlight: 8, global: 1000, inFlight: 32 },
  ...{ alice: 100, bob: 120, carol: 250, dave: 10_000 / LONG_TOKENS, erin: 40, frank: 3 },
};

const times = (count, make) => Array.from({ length: count }, (_, index) => make(index));
const from = (apiKey, address, path) => () => ({ client: apiKey, apiKey, address, path });

/** Each half stays within the tenants' limits, so only counts that survive the kills can refuse anyone. */
const HALF_OF_THE_TENANTS_LOAD = [
  ...times(80, from('alice', '192.0.2.1')),
  ...times(80, from('bob', '192.0.2.2')),
  ...times(180, from('carol', '192.0.2.3')),
  ...times(15, from('dave', '192.0.2.4', '/long')),
  ...times(30, from('erin', '192.0.2.5')),
];

async function until(what, isTrue) {
  const deadline = performance.now() + PATIENCE_MS;
  while (!(await isTrue())) {
    if (performance.now() > deadline) throw new Error(`Gave up waiting until ${what}`);
    await sleep(5);
  }
}

/** A worker is asked, since this process does not open the limiters: their counts must last with nobody holding them. */
function permitsHeld({ members: [member] }) {
  return ask(member, 'countPermits');
}

async function ask({ worker, send }, order) {
  send(order);
  return (await once(worker, 'message'))[0];
}

async function raiseBobsLimit({ members }, policyFile) {
  appendFileSync(policyFile, `  - { when: { tenant: bob }, limits: { requests: ${LIMITS.bob} } }\n`);
  for (const member of members)
    await until('the edit is in force', async () => (await ask(member, 'tellBobsLimit')) === LIMITS.bob);
  console.log(`Raised bob's limit to ${LIMITS.bob} in limits.yaml, under load.`);
}

/** Sends all at once, and gives `during` its turn while the upstream holds those that were admitted. */
async function whileHeld({ load, fleet, upstream: { held } }, requests, during) {
  const [{ client }] = requests;
  await until('the gateway is idle', async () => (await permitsHeld(fleet)) === 0);
  const answers = Promise.allSettled(requests.map((request) => load.send({ ...request, path: '/hold' })));
  await until('each request is held or refused', () => held.size + load.count({ client }) === requests.length);
  await during?.();
  for (const { answer } of held) answer();
  await answers;
}

async function killWorkerWithMostPermits({ load, fleet, upstream: { held } }) {
  const heldBy = ({ name }) => [...held].filter(({ worker }) => worker === name).length;
  const [victim] = [...fleet.members].sort((a, b) => heldBy(b) - heldBy(a));
  const lost = heldBy(victim);
  const before = await permitsHeld(fleet);
  victim.kill();
  const [replacement] = await once(fleet, 'respawn');
  await until("the dead worker's permits are back", async () => (await permitsHeld(fleet)) === before - lost);
  console.log(
    `Killed ${victim.name} in mid-load. It held ${lost} of ${before} permits; now ${before - lost} are held.`,
  );
  console.log(`Started ${replacement.name} in its place.`);
  // Their clients saw only a broken connection, but the gateway had admitted them.
  load.answers.push(...times(lost, () => ({ client: 'slow', worker: victim.name, admitted: true })));
}

async function restartAll(fleet) {
  await fleet.killAll();
  await fleet.start();
  console.log(`Killed every worker at once, and started ${[...fleet.members].map(({ name }) => name).join(' and ')}.`);
}

function printTable(rows) {
  const widths = rows[0].map((_, column) => Math.max(...rows.map((row) => String(row[column]).length)));
  const pad = (cell, column) => String(cell)[column === 0 ? 'padEnd' : 'padStart'](widths[column]);
  for (const row of rows) console.log(row.map(pad).join('   '));
}

function report({ load, upstream }) {
  const workers = [...new Set(load.answers.map(({ worker }) => worker))].sort();
  const tally = (of) => `${load.count({ ...of, admitted: true })} / ${load.count({ ...of, admitted: false })}`;
  const checks = [
    ['free plan: alice', { client: 'alice' }, LIMITS.alice],
    ['raised by an edit: bob', { client: 'bob' }, LIMITS.bob],
    ['pro plan: carol', { client: 'carol' }, LIMITS.carol],
    [`tokens, ${LONG_TOKENS} a call: dave`, { client: 'dave' }, LIMITS.dave],
    ['monthly quota: erin', { client: 'erin' }, LIMITS.erin],
    ['calls in flight: frank', { client: 'frank' }, LIMITS.frank],
    ['in flight: slow requests', { client: 'slow' }, LIMITS.inFlight],
    ['per IP: one IPv6 subnet', { client: 'scraper' }, LIMITS.perIp],
    ['global: everyone', {}, LIMITS.global],
  ].map(([label, of, limit]) => ({ label, of, limit, isExact: load.count({ ...of, admitted: true }) === limit }));

  console.log();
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
  const hasHeld = checks.every(({ isExact }) => isExact) && upstream.served === LIMITS.global;
  console.log(hasHeld ? 'Every limit held, and no count was forgotten.' : 'A total differs from its limit.');
  return hasHeld;
}

/** The limits of a minute start afresh, so only the monthly quota can refuse. */
async function outlastsReboot(host, fleet, directory) {
  await fleet.drain();
  rmSync(directory, { recursive: true });
  await fleet.start();
  const load = new Load(host, fleet);
  await load.sendAll([from('erin', '192.0.2.5')(), from('alice', '192.0.2.1')()]);
  const hasHeld = ['erin', 'alice'].map((client) => load.count({ client, admitted: true })).join() === '0,1';
  console.log('\nStopped every worker, deleted the shared memory as a reboot would, and started again.');
  console.log(hasHeld ? "Erin's monthly quota is still spent." : 'The monthly quota did not hold.');
  return hasHeld;
}

/** Resolves to whether every limit held exactly. */
export async function runDemo(host, fleet, upstream, directory, policyFile) {
  const load = new Load(host, fleet);
  const demo = { load, fleet, upstream };
  const slow = times(LIMITS.inFlight + 8, (index) => ({ client: 'slow', address: `203.0.113.${index}` }));

  await load.sendAll(HALF_OF_THE_TENANTS_LOAD);
  await whileHeld(demo, times(8, from('frank', '192.0.2.6')));
  await whileHeld(demo, slow, () => killWorkerWithMostPermits(demo));
  if (fleet.kind === PROCESSES) await restartAll(fleet);
  await Promise.all([load.sendAll(HALF_OF_THE_TENANTS_LOAD), raiseBobsLimit(fleet, policyFile)]);
  await load.sendAll(times(40, from('bob', '192.0.2.2')));
  await load.sendAll(times(400, (index) => ({ client: 'scraper', address: `2001:db8::${index.toString(16)}` })));
  await load.sendAll(times(302, (index) => ({ client: 'crowd', address: `198.51.100.${index % 200}` })));
  await until('every permit is back', async () => (await permitsHeld(fleet)) === 0);
  const hasHeld = report(demo);
  return fleet.kind === PROCESSES ? (await outlastsReboot(host, fleet, directory)) && hasHeld : hasHeld;
}
