// A host limiter's files, when something else has been at them.
import { spawnSync } from 'node:child_process';
import * as fs from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { describe, expect, it, onTestFinished } from 'vitest';
import { attach, fixedWindow } from 'weirgate';
import { host } from 'weirgate/host';
import { KINDS, optionsFor } from '../conformance/backend.js';
import { errorWith, eventually, sum } from '../threads/harness.js';
import { hasHost, machine, Process } from './machine.js';

const RULE = { limit: 10, window: '1d', maxKeys: 50 };
const isRoot = process.geteuid?.() === 0;
const use = ({ open }, rule) => open(rule).consume('k').remaining;
const openIn = (directory: string) => () => host('app', { directory }).shared('limit', () => fixedWindow(RULE));
const unavailable = (cause: RegExp) => errorWith('ERR_HOST_UNAVAILABLE', cause);

const asOfAnotherBoot = (generation: string) =>
  join(dirname(generation), '0'.repeat(32) + basename(generation).slice(32));

function overwrite(path: string, at: number, bytes: Uint8Array): void {
  const fd = fs.openSync(path, 'r+');
  fs.writeSync(fd, bytes, 0, bytes.length, at);
  fs.closeSync(fd);
}

describe.skipIf(!hasHost)("a host's directory", () => {
  it('holds only private entries, whatever the names', () => {
    const { directory, entries, files } = machine();
    const names = ['../x', '..', '/etc/passwd', 'a/b', 'a_b', '\0\n', 'día', 'x'.repeat(1000)];
    const app = host('../../app', { directory: join(directory, 'made') });
    for (const name of names) app.shared(name, () => fixedWindow(RULE));
    expect(app.list().map(({ name }) => name)).toEqual(names.sort());
    expect(files()).toHaveLength(names.length);
    expect(entries().filter((path) => (fs.lstatSync(path).mode & 0o077) !== 0)).toEqual([]);
  });

  it('is not made by looking', () => {
    const { directory, entries } = machine();
    const app = host('app', { directory: join(directory, 'absent') });
    expect([app.list(), app.remove(), entries()]).toEqual([[], [], []]);
  });

  it('is refused if others may write to it', () => {
    const { directory } = machine();
    fs.chmodSync(directory, 0o777);
    expect(openIn(directory)).toThrow(unavailable(/open to other users/));
  });

  it.skipIf(!isRoot)("is refused if it is someone else's", () => {
    const { directory } = machine();
    fs.chownSync(directory, 12_345, 12_345);
    expect(openIn(directory)).toThrow(unavailable(/belongs to another user/));
  });

  it.each([0, 1, 2, 3, 4])('is refused if level %i of it is a symbolic link', async (level) => {
    const { directory, once, files } = machine();
    const inner = join(directory, 'inner');
    await once(
      ({ host, fixedWindow }, { inner, rule }) =>
        void host('app', { directory: inner }).shared('limit', () => fixedWindow(rule)),
      { inner, rule: RULE },
    );
    const path = files()[0]
      .split('/')
      .slice(0, inner.split('/').length + level)
      .join('/');
    fs.renameSync(path, join(directory, 'elsewhere'));
    fs.symlinkSync(join(directory, 'elsewhere'), path);
    expect(openIn(inner)).toThrow(unavailable(/symbolic link/));
  });

  it('takes under 10 MB for ten limiters with the defaults', async () => {
    const { once, files } = machine();
    const rules = KINDS.map((kind) => ({ ...optionsFor(kind, { limit: 100, window: '1m' }), kind }));
    const ten = [...rules, ...rules.slice(0, 4), { kind: 'concurrency', limit: 9 }];
    await once(
      ({ open }, ten) => ten.map((rule: object, as: number) => !open({ ...rule, as: `${as}` }).tryAcquire('k')),
      ten,
    );
    expect(files()).toHaveLength(10);
    expect(sum(files().map((path) => fs.statSync(path).blocks * 512))).toBeLessThan(10e6);
  });
});

describe.skipIf(!hasHost)('a host file', () => {
  it.each([
    ['empty', (path: string) => fs.truncateSync(path, 0)],
    ['cut short', (path: string) => fs.truncateSync(path, 40_000)],
    ["another program's", (path: string) => fs.writeFileSync(path, 'hello')],
    ['garbled', (path: string) => overwrite(path, 64, Buffer.from('!!!!'))],
  ])('that is %s is an error that names it, and can be removed', async (_, damage) => {
    const { directory, once, files } = machine();
    await once(use, RULE);
    damage(files()[0]);
    expect(openIn(directory)).toThrow(unavailable(/counts" is damaged/));
    expect(host('app', { directory }).remove('limit')).toHaveLength(1);
    expect(await once(use, RULE)).toBe(9);
  });

  it('of a newer format is refused by name, and left alone', async () => {
    const { directory, once, files } = machine();
    await once(use, RULE);
    overwrite(files()[0], 16, Uint8Array.of(7));
    expect(openIn(directory)).toThrow(unavailable(/newer format 7.*up to 2/));
    expect(files()).toHaveLength(1);
  });

  it('from an earlier boot starts afresh, whatever it holds', async () => {
    const { once, files } = machine();
    await once(use, RULE);
    const generation = dirname(files()[0]);
    fs.truncateSync(files()[0], 0);
    fs.renameSync(generation, asOfAnotherBoot(generation));
    expect(await once(use, RULE)).toBe(9);
    expect(files()).toHaveLength(1);
  });

  it('that another boot id is using is left alone', async () => {
    const { directory, start, files } = machine();
    await start().run(use, RULE);
    fs.renameSync(dirname(files()[0]), asOfAnotherBoot(dirname(files()[0])));
    expect(openIn(directory)).toThrow(unavailable(/another boot id/));
    expect(files()).toHaveLength(1);
  });

  it('that has gone cannot be attached, even if another has taken its place', async () => {
    const { directory, once, files } = machine();
    const handle = openIn(directory)().share();
    fs.rmSync(files()[0]);
    await once(use, RULE);
    expect(() => attach(handle, { engine: 'js' })).toThrow(unavailable(/has been removed/));
  });

  it.each([
    ['deleted', (file: string) => fs.rmSync(file)],
    ['moved', (file: string) => fs.renameSync(dirname(dirname(file)), join(dirname(dirname(dirname(file))), 'moved'))],
  ])(
    'that is %s under a process is reported once, that process goes on, and the next has its save',
    async (_, lose) => {
      const { start, once, files } = machine();
      const running = start();
      await running.run(use, RULE);
      lose(files()[0]);
      await eventually(async () => (await running.warnings()).map(({ code }) => code)).toEqual([
        'WEIRGATE_HOST_FILE_DELETED',
      ]);
      expect(await running.run(use)).toBe(8);
      expect([7, 8]).toContain(await once(use, RULE));
    },
  );
});

describe.skipIf(!hasHost)('a file system with little space', () => {
  /** Undefined where this user may not mount one. */
  function smallDirectory(size: string): string | undefined {
    const { directory } = machine();
    if (spawnSync('mount', ['-t', 'tmpfs', '-o', `size=${size},mode=700`, 'tmpfs', directory]).status !== 0)
      return undefined;
    onTestFinished(() => void spawnSync('umount', ['--lazy', directory]));
    return directory;
  }

  it('gives an error at opening', async ({ skip }) => {
    const directory = smallDirectory('64k') ?? skip();
    await expect(new Process(directory).run(use, { limit: 1, window: '1d' })).rejects.toEqual(unavailable(/no space/));
  });

  it('has room for one file, however many race to make it, and for a new rule in place of an idle one', async ({
    skip,
  }) => {
    const directory = smallDirectory('4m') ?? skip();
    const racers = [0, 1, 2, 3].map(() => new Process(directory));
    await Promise.all(racers.map((each) => each.run(() => {})));
    const look = ({ open }, window) => open({ limit: 1, window }).peek().remaining;
    expect(await Promise.all(racers.map((each) => each.run(look, '1d')))).toEqual([1, 1, 1, 1]);
    await Promise.all(racers.map((each) => each.kill()));
    expect(await new Process(directory).run(look, '1h')).toBe(1);
  });

  it.for([
    { kind: 'fixedWindow', limit: 1, window: '1d' },
    { kind: 'slidingLog', limit: 200, window: '1d' },
    { kind: 'concurrency', limit: 1, maxKeys: 300_000 },
  ])('gives a $kind a full table, and no SIGBUS', async (rule, { skip }) => {
    const flooded = new Process(smallDirectory('4m') ?? skip());
    const stats = await flooded.run(({ open }, rule) => {
      const limiter = open(rule);
      for (let key = 0; key < 200_000; key++) limiter.tryAcquire(key, rule.limit);
      return limiter.stats();
    }, rule);
    expect(stats.full).toBeGreaterThan(0);
    expect(stats.keys).toBe(stats.allowed);
    expect((await flooded.warnings()).map(({ code }) => code)).toContain('WEIRGATE_HOST_NO_SPACE');
  });
});
