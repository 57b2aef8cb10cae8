// One noisy tenant and nine quiet ones on 20 permits, with and without fair shares, side by side in this thread.
import { setTimeout as sleep } from 'node:timers/promises';
import { concurrency } from 'weirgate';

const [PERMITS, HOLD_MS, SECONDS, QUIET_TENANTS] = [20, 100, 10, 9];
const [NOISY_PER_SECOND, QUIET_PER_SECOND] = [2000, 5];
export const CAPACITY_PER_SECOND = (PERMITS * 1000) / HOLD_MS;

/** For each order: the quiet calls served in each second, in percent, and all calls served. */
export async function measureTenants() {
  const zeros = () => Array(SECONDS).fill(0);
  const lanes = ['in order of arrival', 'by tenant'].map((name) => ({
    name,
    limiter: concurrency({ limit: PERMITS }),
    quiet: zeros(),
    servedBySecond: zeros(),
  }));
  const [asked, pending, startMs] = [zeros(), [], performance.now()];
  const perSecond = NOISY_PER_SECOND + QUIET_TENANTS * QUIET_PER_SECOND;
  for (let dueMs = 0; dueMs < SECONDS * 1000; dueMs += (-1000 * Math.log(1 - Math.random())) / perSecond) {
    while (performance.now() - startMs < dueMs) await sleep(1);
    const isQuiet = Math.random() * perSecond >= NOISY_PER_SECOND;
    const [tenant, second] = [isQuiet ? Math.floor(Math.random() * QUIET_TENANTS) : 'noisy', Math.floor(dueMs / 1000)];
    if (isQuiet) asked[second]++;
    for (const { name, limiter, quiet, servedBySecond } of lanes) {
      const work = () => {
        const startedSecond = Math.floor((performance.now() - startMs) / 1000);
        if (startedSecond < SECONDS) servedBySecond[startedSecond]++;
        if (isQuiet) quiet[second]++;
        return sleep(HOLD_MS);
      };
      const options = { timeout: '1s', tenant: name === 'by tenant' ? tenant : undefined };
      pending.push(limiter.run('all', work, options).catch(() => {}));
    }
  }
  await Promise.all(pending);
  const sum = (counts) => counts.reduce((total, count) => total + count);
  return lanes.map(({ name, quiet, servedBySecond }) => ({
    name,
    quietServed: sum(quiet) / sum(asked),
    used: sum(servedBySecond) / SECONDS / CAPACITY_PER_SECOND,
    quietPercentBySecond: quiet.map((count, second) => Math.round((100 * count) / asked[second])),
    servedBySecond,
  }));
}
