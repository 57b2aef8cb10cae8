// Quotas on disk: reboots, kills, and a disk that fails.
import { execFileSync } from 'node:child_process';
import { once as onceEmitted } from 'node:events';
import { readFileSync, renameSync, rmSync, statSync, truncateSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, it, vi } from 'vitest';
import { KINDS, optionsFor } from '../conformance/backend.js';
import { hasHost, machine } from './machine.js';

const MONTHLY = { limit: 1000, calendar: 'month' };
const UNAVAILABLE = (text: string) => ({ code: 'ERR_HOST_UNAVAILABLE', message: expect.stringContaining(text) });
const preload = (code: string) => ['--import', `data:text/javascript,${encodeURIComponent(code)}`];
const withIntervalsOf = (ms: number) =>
  preload(`import timers from 'node:timers'; import { syncBuiltinESMExports } from 'node:module';
    const real = timers.setInterval; timers.setInterval = (callback) => real(callback, ${ms}); syncBuiltinESMExports();`);
const ON_A_MAC = preload("Object.defineProperty(process, 'platform', { value: 'darwin' })");

const spend = ({ open }, rule) => open(rule).consume('k', 400).remaining;
const look = ({ open }, rule) => open(rule).peek('k').remaining;
const until = (isTrue: () => unknown) => vi.waitUntil(isTrue, { timeout: 20_000, interval: 20 });

/** A machine on which 400 of the month were spent by a process that then ended by itself. */
async function withSaved(execArgv?: string[]) {
  const box = machine();
  const first = box.start(execArgv);
  await first.run(spend, MONTHLY);
  await first.stop();
  return box;
}

describe.skipIf(!hasHost).each([
  ['Linux', []],
  ['a platform with no host tier', ON_A_MAC],
])('on %s', (_, execArgv) => {
  it.each(KINDS)('use, views and blocks of a %s outlast a reboot', async (kind) => {
    const { start, reboot, saved } = machine();
    const rule = { kind, window: '366d', ...optionsFor(kind, { limit: 1000 }) };
    const first = start(execArgv);
    await first.run(({ open }, rule) => {
      open(rule).reserve('k', 900).settle(400);
      open().with({ limit: 700 }).consume('viewed', 600);
      open().block('blocked', '1h');
    }, rule);
    await first.stop();
    reboot();
    const left = ({ open }, rule) => ['k', 'viewed', 'blocked', 'new'].map((key) => open(rule).peek(key).remaining);
    expect(await start(execArgv).run(left, rule)).toEqual([600, 400, 0, 1000]);
    expect([saved().length, statSync(saved()[0]).mode & 0o077, statSync(dirname(saved()[0])).mode & 0o077]).toEqual([
      1, 0, 0,
    ]);
  });

  it('a killed process has saved its changes, and wrote nothing while there were none', async () => {
    const { start, reboot, saved } = machine();
    const first = start(execArgv);
    await first.run(spend, MONTHLY);
    await until(() => saved().length === 1);
    const before = saved();
    await first.run(({ open }) => [open().peek('k'), open().consume('k', 999)]);
    await sleep(2100);
    expect([saved(), await first.run(({ app }) => app.list()[0].savedAt)]).toEqual([before, expect.any(Date)]);
    await first.run(({ open }) => open().reset('k') ?? open().block('other', '1s'));
    await until(() => saved().length === 1 && saved()[0] !== before[0]);
    await first.kill();
    reboot();
    expect(await start(execArgv).run(look, MONTHLY)).toBe(1000);
  });

  it('another name of the time zone finds the same counts, and remove deletes them', async () => {
    const { start, reboot, saved } = await withSaved(execArgv);
    reboot();
    const next = start(execArgv);
    expect(await next.run(look, { ...MONTHLY, timeZone: 'Etc/UTC' })).toBe(600);
    expect([await next.run(({ app }) => app.remove()), saved().length]).toEqual([[], 1]);
    await next.run(({ app, open }) => open().close() ?? app.remove('limit'));
    await next.stop();
    expect(saved()).toEqual([]);
  });
});

describe.skipIf(!hasHost)('with no host tier', () => {
  it('a second process is refused while the first lives, and workers share its counts', async () => {
    const { start } = await withSaved(ON_A_MAC);
    const first = start(ON_A_MAC);
    const spendInWorker = async ({ open, load, directory }, rule) => {
      open(rule);
      const { Worker } = await load('node:worker_threads');
      const code = `Object.defineProperty(process, 'platform', { value: 'darwin' });
        const { host } = require('weirgate/host');
        host('app', { directory: '${directory}' }).shared('limit', () => {}).consume('k', 100);`;
      await new Promise((resolve, reject) => new Worker(code, { eval: true }).on('exit', resolve).on('error', reject));
      return open().peek('k').remaining;
    };
    expect(await first.run(spendInWorker, MONTHLY)).toBe(500);
    await expect(start(ON_A_MAC).run(look, MONTHLY)).rejects.toMatchObject(UNAVAILABLE(`process ${first.child.pid}`));
    await first.stop();
    expect(await start(ON_A_MAC).run(look, MONTHLY)).toBe(500);
  });
});

describe.skipIf(!hasHost)('what is saved', () => {
  it("is a short limiter only while it holds a long block, and Nest's storage only under a long ttl", async () => {
    const { start, reboot, saved } = machine();
    const use = async ({ open, app, load }, [blockFor, ttl]) => {
      const storage = new (await load('weirgate/nest')).WeirgateThrottlerStorage({ host: app });
      const isBlocked = !open({ limit: 5, window: '1s' }).peek('k').allowed;
      open().block('k', blockFor);
      return [isBlocked, (await storage.increment(`${ttl}`, ttl, 9, 0, 'default')).totalHits];
    };
    const seen = [];
    for (const input of [
      ['59m', 60_000],
      ['1h', 3_600_000],
      ['1h', 3_600_000],
    ]) {
      const each = start();
      seen.push([await each.run(use, input), await each.stop().then(() => saved().length)]);
      reboot();
    }
    expect(seen).toEqual([
      [[false, 1], 0],
      [[false, 1], 3],
      [[true, 2], 3],
    ]);
  });

  it('is kept apart by directory, and is nothing with stateDirectory: false', async () => {
    const { once, reboot, start } = await withSaved();
    reboot();
    const lookWith = ({ host, directory, fixedWindow }, [suffix, stateDirectory]) =>
      host('app', { directory: directory + suffix, stateDirectory })
        .shared('limit', () => fixedWindow({ limit: 1000, calendar: 'month' }))
        .consume('k').remaining;
    const unsaved = start();
    expect([await once(lookWith, ['/other']), await unsaved.run(lookWith, ['', false])]).toEqual([999, 999]);
    await unsaved.stop();
    reboot();
    expect(await once(look, MONTHLY)).toBe(600);
  });

  it('ages by the wall clock, and is deleted once it is at rest', async () => {
    const { once, reboot, saved } = await withSaved();
    reboot();
    const lookLater = ({ open, sleepFor }, rule) => sleepFor(32 * 86_400_000) ?? open(rule).peek('k').remaining;
    expect([await once(lookLater, MONTHLY), saved()]).toEqual([1000, []]);
  });

  it('takes in what the command changes while the app is stopped', async () => {
    const { directory, once, reboot } = await withSaved();
    execFileSync(process.execPath, [
      'dist/ops/cli.js',
      '--host',
      'app',
      '--directory',
      directory,
      'reset',
      'limit',
      'k',
    ]);
    reboot();
    expect(await once(look, MONTHLY)).toBe(1000);
  });

  it('is saved by the last of several processes that end together', async () => {
    const { start, once, reboot } = machine();
    const all = [1, 2, 3, 4].map(() => start(withIntervalsOf(1e9)));
    await Promise.all(all.map((each) => each.run(({ open }, rule) => open(rule).consume('k', 100).allowed, MONTHLY)));
    await Promise.all(all.map((each) => each.stop()));
    reboot();
    expect(await once(look, MONTHLY)).toBe(600);
  });

  it.each([
    ['damaged', (path: string) => writeFileSync(path, readFileSync(path).fill(7, 200, 204))],
    ['damaged or cut short', (path: string) => truncateSync(path, 5000)],
    ['not from snapshot', (path: string) => truncateSync(path, 0)],
    ['newer format', (path: string) => renameSync(path, path.replace(/1$/, '2'))],
  ])('is kept and named if it is %s', async (why, spoil) => {
    const { once, reboot, saved } = await withSaved();
    reboot();
    spoil(saved()[0]);
    const error = await once(look, MONTHLY).catch((thrown) => thrown);
    expect([error, error]).toMatchObject([UNAVAILABLE(why), UNAVAILABLE(saved()[0])]);
  });

  it('of format 1 opens for good', async () => {
    const { once, reboot, saved } = await withSaved();
    const bytes = readFileSync(saved()[0]);
    expect([saved()[0], bytes.toString('latin1', 0, 8), bytes.readUInt32LE(8)]).toEqual([
      expect.stringMatching(
        /-state\/weirgate\/app-[0-9a-f]{16}\.[0-9a-f]{16}\/limit-[0-9a-f]{16}\.[0-9a-f]{16}\/1-\d+\.saved1$/,
      ),
      'weirsnap',
      1,
    ]);
    reboot();
    expect(await once(look, MONTHLY)).toBe(600);
  });
});

describe.skipIf(!hasHost)('a disk that fails', () => {
  const failures = async ({ load, open }) => {
    const [{ toPrometheus }, { Registry }] = [await load('weirgate/metrics'), await load('prom-client')];
    const registry = new Registry();
    toPrometheus([open()], registry);
    return Number(/^weirgate_save_failures_total.* (\d+)$/m.exec(await registry.metrics())?.[1]);
  };

  it('stops a calendar quota from opening, and only warns for another', async () => {
    const { start, stateHome } = machine();
    writeFileSync(stateHome, '');
    const each = start();
    await expect(each.run(look, MONTHLY)).rejects.toMatchObject(UNAVAILABLE('stateDirectory'));
    expect([await each.run(look, { limit: 5, window: '1d' }), await each.run(failures)]).toEqual([5, 1]);
    expect(await each.warnings()).toMatchObject([{ code: 'WEIRGATE_HOST_NOT_SAVED' }]);
    const given = ({ host, directory, fixedWindow }, stateDirectory) =>
      void host('other', { directory, stateDirectory }).shared('day', () => fixedWindow({ limit: 5, window: '1d' }));
    await expect(each.run(given, stateHome)).rejects.toMatchObject(UNAVAILABLE('stateDirectory'));
  });

  it.each(['ENOSPC', 'EROFS'])('with %s keeps the last good file, and says so', async (code) => {
    const { start, once, reboot, saved } = await withSaved();
    const [before, each] = [saved(), start(withIntervalsOf(20))];
    await each.run(
      async ({ fs, open }, [rule, code]) => {
        const handle = await fs.promises.open(process.execPath);
        await handle.close();
        Object.getPrototypeOf(handle).sync = () => Promise.reject(Object.assign(new Error(code), { code }));
        open(rule).consume('k', 100);
      },
      [MONTHLY, code],
    );
    await until(async () => (await each.run(failures)) === 1);
    expect([await each.warnings(), saved()]).toMatchObject([[{ message: expect.stringContaining(code) }], before]);
    await each.kill();
    reboot();
    expect(await once(look, MONTHLY)).toBe(600);
  });

  it('is written again if its folder is deleted', async () => {
    const { start, stateHome, saved } = await withSaved();
    const each = start(withIntervalsOf(20));
    await each.run(look, MONTHLY);
    rmSync(stateHome, { recursive: true });
    await each.run(spend, MONTHLY);
    await until(() => saved().length === 1);
    expect(saved()).toHaveLength(1);
  });
});

describe.skipIf(!hasHost)('a saver that is halted', () => {
  const RULE = { limit: 1e9, window: '30d' };
  const KEYS = 300;
  const KILLS = Number(process.env.SAVING_KILLS ?? 24);
  /** Gives the least and the most that a key has used. */
  const used = ({ open }, [rule, keys]) => {
    const all = Array.from({ length: keys }, (_, key) => rule.limit - open(rule).peek(key).remaining);
    return [Math.min(...all), Math.max(...all)];
  };
  const chargeAll = ({ open }, [rule, keys]) => {
    for (let key = 0; key < keys; key++) open(rule).tryAcquire(key);
  };

  it('at any step of a save or a restore counts nothing twice, and loses nothing that was saved', {
    timeout: KILLS * 5000,
  }, async () => {
    const { start, reboot } = machine();
    let [least, most] = [0, 0];
    for (let round = 0; round < KILLS; round++) {
      const [restorer, saver, other] = [start(), start(withIntervalsOf(5)), start(withIntervalsOf(1e9))];
      await saver.run(({ signalAtSavingStep }, step) => signalAtSavingStep(step, 'SIGKILL'), round % 12);
      await restorer.run(({ signalAtStep }, step) => signalAtStep(step, 'SIGKILL'), round % 24);
      const halted = Promise.race([restorer.exited, restorer.run(look, RULE).then(() => restorer.kill())]);
      const [found, foundByOther] = await Promise.all([saver, other].map((each) => each.run(used, [RULE, KEYS])));
      await halted;
      expect([foundByOther, found[0] >= least, found[1] <= most], `round ${round}`).toEqual([found, true, true]);
      [least, most] = found;
      saver.child.kill('SIGSTOP');
      await other.run(chargeAll, [RULE, KEYS]);
      saver.child.kill('SIGCONT');
      for (most++; saver.child.signalCode === null; most++) await other.run(chargeAll, [RULE, KEYS]);
      await other.kill();
      reboot();
    }
    // Past its tenth step a save has been published, though one that began early may hold none of its round's charges.
    expect(least).toBeGreaterThan(0);
  });

  it('and wakes late replaces nothing newer', async () => {
    const { start, once, reboot, saved } = machine();
    const late = start(withIntervalsOf(20));
    await late.run(({ signalAtSavingStep }) => signalAtSavingStep(6, 'SIGSTOP'));
    await Promise.all([onceEmitted(late.child.stdout as never, 'data'), late.run(spend, MONTHLY)]);
    const other = start(withIntervalsOf(20));
    await other.run(spend, MONTHLY);
    await until(() => saved().length === 1);
    await other.kill();
    late.child.kill('SIGCONT');
    await sleep(100);
    await late.kill();
    reboot();
    expect(await once(look, MONTHLY)).toBe(200);
  });
});
