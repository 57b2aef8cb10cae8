import { once } from 'node:events';
import { readdirSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { buffer, text } from 'node:stream/consumers';
import { describe, expect, it } from 'vitest';
import { fixedWindow } from 'weirgate';
import { clientKey } from 'weirgate/http';
import manifest from '../../package.json';
import { hasHost } from '../host/machine.js';
import { runCommand, service, start } from './command.js';

it('explains itself, and every command that it explains exists', async () => {
  const [help, wrong] = await Promise.all([runCommand(['--help']), runCommand(['toString'])]);
  expect([help.code, wrong.code]).toEqual([0, 2]);
  expect(help.stdout).toContain('Examples:\n  weirgate --host');
  const explained = help.stdout.split('\n\n')[2].match(/(?<=^ {2})\w+/gm);
  expect(wrong.stderr).toContain(`The commands are: ${explained?.join(', ')}.`);
});

it('prints its version', async () => {
  expect(await runCommand(['--version'])).toMatchObject({ code: 0, stdout: `${manifest.version}\n` });
});

describe.runIf(hasHost)('the command', () => {
  it('shows who is refused and why, and lets them back in', async () => {
    const { weirgate, json, call, app } = await service({ blockFor: '10 min' });
    const client = clientKey('203.0.113.7');
    await call(...Array(5).fill(client), 'bob', 'bob', 'bob', 'carol', 'carol');
    await app.run(({ open }) => void open({ as: 'db', kind: 'concurrency', limit: 1000 }).tryAcquire('main', 7));
    const [list, top, blocked, peek, atLimit, permits] = await Promise.all([
      weirgate('list'),
      weirgate('top', 'api'),
      json('blocked', 'api'),
      weirgate('peek', 'api', '--ip', '::ffff:203.0.113.7'),
      json('peek', 'api', 'carol'),
      json('peek', 'db', 'main'),
    ]);
    expect(list.stdout.split('\n')).toEqual([
      expect.stringMatching(/^LIMITER {2}ALGORITHM {4}LIMIT {2}WINDOW {2}KEYS {2}ALLOWED {2}DENIED +SAVED {2}NOTES$/),
      expect.stringMatching(/^api {6}fixedWindow {6}2 {6}1h {5}3 {8}6 {7}4 +(-|\S.* ago) {2}tracked$/),
      expect.stringMatching(/^db {7}concurrency {2}1,000 {7}- {5}1 {8}1 {7}0 +-$/),
      '',
    ]);
    expect(top.stdout).toMatch(/^DENIED {2}BLOCKED FOR {2}KEY\n {5}3 .{12} {2}<ip:203.0.113.7>\n {5}1 .{12} {2}bob\n$/);
    expect(blocked).toMatchObject({ keys: { length: 2 }, omitted: 0 });
    expect(peek.stdout).toMatch(/denied: blocked {2}2 of 2 +59m \d+s +9m \d+s {2}<ip:203.0.113.7>/);
    expect(atLimit).toMatchObject({ allowed: false, cause: 'limit', blockedForMs: 0 });
    expect(permits).toMatchObject({ allowed: true, cause: null, used: 7, remaining: 993 });

    expect(await json('peek', 'api', 'carol', '--limit', '5')).toMatchObject({ allowed: true, remaining: 3 });

    expect((await weirgate('peek', 'api', 'carol')).stderr).toContain('give that with --limit');

    const missed = await weirgate('reset', 'api', '203.0.113.7');
    expect(missed).toMatchObject({
      stdout: expect.stringContaining('had used nothing'),
      stderr: expect.stringContaining('add --ip'),
    });
    const { stdout } = await weirgate('reset', 'api', '--ip', '203.0.113.7');
    expect(stdout).toBe('<ip:203.0.113.7> is reset. It had used 2, and was blocked.\n');
    expect(await call(client, 'bob')).toEqual([true, false]);
  });

  it('blocks any key that it can show, and changes a limit under a waiter', async () => {
    const { weirgate, json, call, app } = await service({ kind: 'tokenBucket' });
    const blocks = [['--ip', '2001:db8::/48'], ['--no-key'], ['--quoted', '"a\\u001b"'], ['--', '-7'], ['42']];
    const results = await Promise.all(blocks.map((key) => weirgate('block', 'api', ...key, '1h')));
    expect(results[0].stdout).toMatch(/^<ip:2001:db8::\/48> is blocked for (1h|59m \d+s).\n$/);
    const keys = [clientKey('2001:db8:0:ff::1', 48), undefined, 'a\x1b', -7, 42];
    expect(await call(...keys, 'other', 'other')).toEqual([...keys.map(() => false), true, true]);
    const waited = app.run(({ kept }) => kept.api.acquire('other').then(() => 'passed'));
    const update = await json('update', 'api', '--limit', '3', '--burst', '9');
    expect(update).toEqual({ name: 'api', before: { limit: 2, burst: 2 }, after: { limit: 3, burst: 9 } });
    expect(await waited).toBe('passed');
  });

  it("never lets a client's control characters reach the terminal", async () => {
    const { weirgate, call } = await service({ limit: 0 });
    const keys = [
      '\x1b]0;x\x07',
      'a\r\n9 - b',
      '\x9b2J\x7f',
      'evil\u202e',
      '\u2028\ud800\u{e0041}',
      '(no key)',
      '',
      'é',
    ];
    await call(...keys, undefined, 'x'.repeat(200));
    const [table, json, error] = await Promise.all([
      weirgate('top', 'api'),
      weirgate('top', 'api', '--json'),
      weirgate('top', '\x1b[2J', '--\x9b'),
    ]);
    expect(table.stdout + json.stdout + error.stderr).toMatch(/^[ -~é\n]+$/);
    const shown = table.stdout
      .split('\n')
      .slice(1, -1)
      .map((line) => line.slice('DENIED  BLOCKED FOR  '.length));
    const expected = [...keys, '(no key)', `${'x'.repeat(100)} (truncated)`];
    expect(shown.map((key) => (key[0] === '"' ? JSON.parse(key) : key)).sort()).toEqual(expected.sort());
    expect(shown).toEqual(expect.arrayContaining(['(no key)', '"(no key)"']));
    const parsed = JSON.parse(json.stdout).map(({ key }: { key: string }) => key);
    expect(parsed.sort()).toEqual([...keys, null, 'x'.repeat(100)].sort());
  });

  it('names the cause of a mistake, and makes and changes nothing', async () => {
    const { weirgate, directory, entries, app, call } = await service();
    await app.run(({ open }) => void open({ as: 'db', kind: 'concurrency', limit: 1 }));
    const before = entries();
    const mistakes: [string, number, RegExp][] = [
      ['top apu', 3, /app has no limiter apu\. It has: api, db\./],
      ['list --host ap', 3, /The apps in .* are: app\./],
      ['list --host=', 2, /Name the app with --host\. The apps in .* are: app\./],
      [`top api --directory ${directory}/none`, 3, /There are no apps in/],
      ['top db', 1, /Give it track: true/],
      ['top api --count many', 2, /Invalid count: 'many'/],
      ['top api --limit 5', 2, /top does not take --limit/],
      ['reset api', 2, /reset takes LIMITER KEY here, and was given api/],
      ['reset db a', 2, /reset is for rate limiters/],
      ['block api a 20', 2, /DURATION needs a unit, such as 20s/],
      ['block api --ip 10.0.0.0/8 1h', 2, /must be an address/],
      ['update api', 2, /takes --limit/],
      ['update api --limit 0 --burst 5', 2, /'burst'/],
      ['remove api', 1, /a process has it open: api\./],
    ];
    for (const [line, code, message] of mistakes) {
      expect(await weirgate(...line.split(' ')), line).toEqual({
        code,
        stdout: '',
        stderr: expect.stringMatching(message),
      });
    }
    expect(entries()).toEqual(before);
    expect(await call('a')).toEqual([true]);
  });

  it('saves a snapshot that restores, and removes a limiter once its app has stopped', async () => {
    const { weirgate, call, app, directory, target, files } = await service();
    await call('a', 'a');
    const file = join(directory, 'api.bin');
    const [saved, folder, piped] = await Promise.all([
      weirgate('snapshot', 'api', file),
      weirgate('snapshot', 'api', directory),
      buffer(start([...target, 'snapshot', 'api', '-']).stdout),
    ]);
    expect([saved.code, folder.code, statSync(file).mode & 0o777, readdirSync(directory).length]).toEqual([
      0, 1, 0o600, 2,
    ]);
    for (const restore of [readFileSync(file), piped]) {
      expect(fixedWindow({ limit: 3, window: '1h', restore }).peek('a').remaining).toBe(1);
    }
    await app.kill();
    expect((await weirgate('remove', 'api')).stdout).toBe('Removed api.\n');
    expect([files(), (await weirgate('remove', '--all')).code]).toEqual([[], 3]);
  });

  it('watches across a full stop that it does not hold up, until Ctrl-C', async () => {
    const { call, target, app, once: inNewProcess } = await service({ limit: 0 });
    const child = start([...target, 'top', 'api', '--watch', '--json']);
    const frames = createInterface(child.stdout)[Symbol.asyncIterator]();
    const until = async (part: string) => {
      while (!(await frames.next()).value.includes(part));
    };
    await until('[]');
    await call('a');
    await until('"key":"a"');
    // Between two frames.
    child.kill('SIGSTOP');
    await app.kill();
    const maxKeys = await inNewProcess(({ open }) => {
      const api = open({ as: 'api', limit: 0, window: '1h', maxKeys: 77, track: true });
      api.tryAcquire('b');
      return api.stats().maxKeys;
    });
    expect(maxKeys).toBe(77);
    child.kill('SIGCONT');
    await until('"key":"b"');
    child.kill('SIGINT');
    expect(await once(child, 'exit')).toEqual([130, null]);
  });

  it('ends quietly when its reader has gone', async () => {
    const { target } = await service();
    const child = start([...target, 'top', 'api', '--watch']);
    child.stdout.destroy();
    expect(await Promise.all([text(child.stderr), once(child, 'exit')])).toEqual(['', [0, null]]);
  });
});
