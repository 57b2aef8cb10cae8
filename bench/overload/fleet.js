// Fair shares over four processes, on a host and on Redis. Tenants reach all of the processes, or each a different one.
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { startRedis } from '../../test/redis/server.js';
import { HOLD_MS, PER_SECOND, SECONDS } from './fleet-member.js';

const PROCESSES = 4;
const QUIET = Array.from({ length: 9 }, (_, index) => ({ tenant: `quiet ${index}`, perSecond: 5 }));
const FLOOD = { tenant: 'flood', perSecond: 1000 };
const HEAVY = { tenant: 'heavy', perSecond: 1000, weight: 3 };

const spread = (tenants) =>
  Array(PROCESSES).fill(tenants.map((tenant) => ({ ...tenant, perSecond: tenant.perSecond / PROCESSES })));
const LAYOUTS = {
  'reach all four': { quiet: spread([FLOOD, ...QUIET]), weights: spread([FLOOD, HEAVY]) },
  'reach different ones': { quiet: [[FLOOD], [FLOOD], [FLOOD], QUIET], weights: [[FLOOD], [FLOOD], [HEAVY], [HEAVY]] },
};

async function run(place, kind, tenantsByProcess) {
  const name = `${Math.random()}`;
  const children = tenantsByProcess.map(() => fork(new URL('fleet-member.js', import.meta.url)));
  const ask = (messages) =>
    Promise.all(children.map(async (child, at) => child.send(messages(at)) && (await once(child, 'message'))[0]));
  await ask(() => ({ ...place, name, kind }));
  const calls = (await ask((at) => tenantsByProcess[at])).flat();
  await Promise.all(children.map((child) => child.kill() && once(child, 'exit')));
  return (field, start = '') => calls.reduce((sum, each) => sum + (each.tenant.startsWith(start) ? each[field] : 0), 0);
}

export async function measureFleet() {
  const [redis, directory, rows] = [await startRedis(), mkdtempSync('/dev/shm/weirgate-bench-'), []];
  for (const [store, place] of Object.entries({ host: { directory }, Redis: { url: redis.url } })) {
    for (const [kind, limit] of [
      ['concurrency', `${(PER_SECOND * HOLD_MS) / 1000} permits`],
      ['tokenBucket', `${PER_SECOND} a second`],
    ]) {
      for (const [layout, { quiet, weights }] of Object.entries(LAYOUTS)) {
        const [beside, between] = [await run(place, kind, quiet), await run(place, kind, weights)];
        rows.push({
          store,
          limit,
          layout,
          quietServed: beside('served', 'quiet') / beside('asked', 'quiet'),
          used: beside('started') / SECONDS / PER_SECOND,
          heavyOverLight: between('started', 'heavy') / between('started', 'flood'),
        });
      }
    }
  }
  await redis.stop();
  rmSync(directory, { recursive: true });
  return rows;
}
