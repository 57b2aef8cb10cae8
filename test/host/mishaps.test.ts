// What happens to a machine besides a reboot.
import { randomBytes } from 'node:crypto';
import { closeSync, openSync, rmSync, writeSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, it } from 'vitest';
import { ROWS, SEATS, SECRET, WINDOW_TICKS } from '../../assembly/layout.js';
import { hasHost, machine } from './machine.js';

const take = ({ open }, [rule, cost]) => open(rule).consume('k', cost).allowed;
const limitOf = ({ open }) => open().stats({ estimate: true }).limit;
const eventually = (read: () => unknown) => expect.poll(read, { timeout: 20_000, interval: 20 });

describe.skipIf(!hasHost)('a machine', () => {
  it('whose directory is deleted under a process gives the next one, and its workers, the same counts', async () => {
    const { start, directory } = machine();
    const [first, next, rule] = [start(), start(), { limit: 1000, window: '10m' }];
    await first.run(take, [rule, 600]);
    rmSync(directory, { recursive: true });
    expect([await next.run(take, [rule, 401]), await next.run(take, [rule, 400])]).toEqual([false, true]);
    expect(await first.run(take, [rule, 1])).toBe(false);
    expect(await next.run(({ attach, open }) => attach(open().share(), { engine: 'js' }).peek('k').remaining)).toBe(0);
  });

  it.each([2, 1000])('takes back the limit %i of a release that crashed, and keeps an update', async (limit) => {
    const { start, once } = machine();
    const healthy = [start(), start()];
    for (const each of healthy) await each.run(take, [{ limit: 20, window: '10m' }, 1]);
    const crash = () => once(({ open }, limit) => open({ limit, window: '10m' }).stats().limit, limit);
    expect(await crash()).toBe(limit);
    await eventually(() => healthy[0].run(limitOf)).toBe(20);
    await healthy[0].run(({ open }) => open().update({ limit: 50 }));
    await crash();
    await eventually(() => healthy[0].run(limitOf)).toBe(50);
  });

  it('keeps the limit of the newest release while that lives, and an update made under it afterwards', async () => {
    const { start } = machine();
    const [old, next] = [start(), start()];
    await old.run(take, [{ limit: 20, window: '10m' }, 1]);
    await next.run(take, [{ limit: 30, window: '10m' }, 1]);
    await sleep(1200);
    expect(await old.run(limitOf)).toBe(30);
    await next.run(({ open }) => open().update({ limit: 40 }));
    await next.kill();
    await sleep(1200);
    expect(await old.run(limitOf)).toBe(40);
  });

  it('counts two names of one time zone together, and another zone apart', async () => {
    const { start, once, files } = machine();
    const inZone = (timeZone: string) => [{ limit: 10, calendar: 'month', timeZone }, 6];
    await start().run(take, inZone('Asia/Kolkata'));
    const before = files();
    expect([await once(take, inZone('Asia/Calcutta')), files()]).toEqual([false, before]);
    expect(await once(take, inZone('Asia/Tokyo'))).toBe(true);
  });

  it('that was suspended for 25 hours has a new day, in running processes and in new ones', async () => {
    const { start, once } = machine();
    const daily = { limit: 1, calendar: 'day' };
    const running = start();
    await running.run(take, [daily, 1]);
    await running.run(({ sleepFor }) => sleepFor(25 * 3_600_000));
    await eventually(() => running.run(take, [daily, 1])).toBe(true);
    await running.kill();
    const twoDaysOn = ({ sleepFor, open }, rule) =>
      sleepFor(50 * 3_600_000) ?? [1, 2].map(() => open(rule).tryAcquire('k'));
    expect(await once(twoDaysOn, daily)).toEqual([true, false]);
  });

  it('names a boot id that cannot be read', async () => {
    const hidden = ({ fs, syncBuiltinESMExports, open }) => {
      const { readFileSync } = fs;
      fs.readFileSync = (path, ...rest) =>
        readFileSync(`${path}`.endsWith('boot_id') ? '/proc/no-boot_id' : path, ...rest);
      syncBuiltinESMExports();
      open({ limit: 1, window: 1 });
    };
    await expect(machine().once(hidden)).rejects.toMatchObject({ message: expect.stringContaining('ProcSubset') });
  });

  it('lets one of several openers copy a large file', async () => {
    const { start, once } = machine();
    const rule = { limit: 5, window: '10m', maxKeys: 200_000 };
    await once(
      ({ open }, rule) => void open(rule).tryAcquireMany(Uint32Array.from({ length: 150_000 }, (_, key) => key)),
      rule,
    );
    const openCounting = ({ fs, syncBuiltinESMExports, open }, rule) => {
      const ftruncateSync = fs.ftruncateSync;
      let copies = 0;
      fs.ftruncateSync = (...args) => ++copies && ftruncateSync(...args);
      syncBuiltinESMExports();
      return [open(rule).stats().keys, copies];
    };
    const openers = [1, 2, 3, 4].map(() => start());
    await Promise.all(openers.map((each) => each.run(() => {})));
    const results = await Promise.all(openers.map((each) => each.run(openCounting, { ...rule, maxKeys: 300_000 })));
    expect(results.map(([keys]) => keys)).toEqual(Array(4).fill(150_000));
    // One may finish the first's last step.
    expect(results.filter(([, copies]) => copies > 0).length).toBeLessThanOrEqual(2);
  });
});

describe.skipIf(!hasHost).each([
  ['noise over the header', WINDOW_TICKS, randomBytes(65_536)],
  ['zeros over the header', WINDOW_TICKS, Buffer.alloc(65_536)],
  ['zeros from the secret on', SECRET + 4096, Buffer.alloc(65_536)],
  ['noise over the seats', SEATS, randomBytes(65_536)],
  ['zeros over the seats', SEATS, Buffer.alloc(65_536)],
  ['noise over the cells', ROWS + 8192, randomBytes(65_536)],
])('a file that nobody has open, with %s', (_, at, bytes) => {
  async function damaged(rule: object) {
    const box = machine();
    const first = box.start();
    await first.run(take, [rule, 6]);
    await first.stop();
    const fd = openSync(box.files()[0], 'r+');
    writeSync(fd, bytes, 0, bytes.length, at);
    closeSync(fd);
    return box.once(({ open }, rule) => open(rule).peek('k').remaining, rule);
  }

  it('gives way to what was saved', async () => {
    expect(await damaged({ limit: 10, calendar: 'month' })).toBe(4);
  });

  it('is named if nothing was', async () => {
    await expect(damaged({ limit: 10, window: '10m' })).rejects.toMatchObject({
      message: expect.stringContaining('is damaged'),
    });
  });
});
