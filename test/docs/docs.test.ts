// The examples in the README and the manual, and the links between the pages.
import { spawn } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { existsSync, mkdirSync, mkdtempSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { beforeEach, describe, expect, it, onTestFinished, test, vi } from 'vitest';
import { slidingLog } from 'weirgate';
import { host } from 'weirgate/host';
import * as testing from 'weirgate/testing';
import { hasHost } from '../host/machine.js';
import { get, statuses } from '../http/client.js';
import { runCommand } from '../ops/command.js';
import { freePorts, hasRedis, startRedis } from '../redis/server.js';
import { ROOT, runProgram } from '../threads/harness.js';
import { blocksIn, read, runBlock } from './blocks.js';

const pagesIn = (folder: string) =>
  readdirSync(join(ROOT, folder)).flatMap((name) => (name.endsWith('.md') ? `${folder}/${name}` : []));

/** Inside the checkout, where `weirgate` and the frameworks resolve. */
function scratchFolder(): string {
  mkdirSync(join(ROOT, 'build'), { recursive: true });
  const folder = mkdtempSync(join(ROOT, 'build', 'docs-'));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  return folder;
}

describe('the README', () => {
  const blocks = blocksIn('README.md', 'js|yaml');

  /** Its files, on loopback and a free port, with an app name that no running service has. */
  async function project() {
    const [folder, appName, [port]] = [scratchFolder(), `readme-${randomUUID()}`, await freePorts(1)];
    for (const code of blocks) {
      const own = code
        .replace('listen(3000', `listen(${port}, '127.0.0.1'`)
        .replace('localhost:3000', `127.0.0.1:${port}`);
      writeFileSync(join(folder, /^\S+ (\w+\.\w+)\n/.exec(code)?.[1] ?? 'other.mjs'), own.replace('my-app', appName));
    }
    async function serve(file: string) {
      const child = spawn(process.execPath, [file], { cwd: folder, stdio: 'inherit' });
      onTestFinished(async () => void (child.kill() && (await once(child, 'exit'))));
      await vi.waitFor(() => get({ port }, {}, '/ready'), 30_000);
    }
    return { folder, appName, port, serve };
  }

  it('limits a route, and calls it', async () => {
    const { folder, port, serve } = await project();
    await serve('server.mjs');
    expect(await statuses({ port }, 6, '/search')).toEqual([200, 200, 200, 200, 200, 429]);
    // A shorter window, so that the test does not wait for long.
    const other = await project();
    const quicker = blocks[0].replace('1 min', '2s').replace('listen(3000', `listen(${other.port}, '127.0.0.1'`);
    writeFileSync(join(other.folder, 'server.mjs'), quicker);
    await other.serve('server.mjs');
    expect(await runProgram(process.execPath, ['client.mjs'], other.folder)).toBe(`${Array(7).fill(200)}\n`);
    expect(await runProgram(process.execPath, ['other.mjs'], folder)).toBe('');
  });

  it.skipIf(!hasHost)('puts plans in a file under cluster, and steers them', async () => {
    const { folder, appName, port, serve } = await project();
    onTestFinished(() => vi.waitUntil(() => host(appName).remove() && host(appName).list().length === 0, 10_000));
    await serve('cluster.mjs');
    const asAcme = (count: number) => statuses({ port }, Array(count).fill({ 'x-api-key': 'key-1' }));
    expect(await asAcme(4)).toEqual([200, 200, 200, 429]);
    const outputs = [];
    for (const [, words] of read('README.md').matchAll(/^npx weirgate (.*?) +#/gm))
      outputs.push((await runCommand([...words.split(' '), '--host', appName], { cwd: folder })).stdout);
    expect(outputs).toEqual([/50,000/, /monthly +3 +3 /, /acme is reset/].map((text) => expect.stringMatching(text)));
    expect(await asAcme(1)).toEqual([200]);
  });

  it('has code that type-checks', async () => {
    const folder = scratchFolder();
    const files = blocksIn('README.md').map(
      (code, index) => writeFileSync(join(folder, `${index}.ts`), code) ?? join(folder, `${index}.ts`),
    );
    const flags = '--ignoreConfig --noEmit --strict --skipLibCheck --types node --target es2022 --module nodenext';
    expect(await runProgram(process.execPath, ['node_modules/typescript/bin/tsc', ...files, ...flags.split(' ')])).toBe(
      '',
    );
  });
});

const PAGES = pagesIn('docs').filter((page) => blocksIn(page).length > 0 && page !== 'docs/testing.md');

it.each(PAGES.filter((page) => hasRedis || page !== 'docs/redis.md'))('runs every example of %s', async (page) => {
  if (page === 'docs/redis.md') {
    const redis = await startRedis();
    onTestFinished(redis.stop);
    vi.stubEnv('REDIS_URL', redis.url);
  }
  const count = await runProgram(process.execPath, [join(ROOT, 'test/docs/run-page.js'), page], scratchFolder());
  expect(Number(count)).toBe(blocksIn(page).length);
});

it('runs the commands of docs/policy.md that need no app', async () => {
  const folder = scratchFolder();
  writeFileSync(join(folder, 'limits.yaml'), blocksIn('docs/policy.md', 'yaml')[0]);
  for (const log of ['access.log', 'access.log.1.gz'])
    writeFileSync(join(folder, log), '192.0.2.1 - - [01/Mar/2026:12:00:00 +0000] "GET / HTTP/1.1" 200 5\n');
  const commands = [...read('docs/policy.md').matchAll(/^npx weirgate ((?:check|replay).*?) +#/gm)];
  const results = await Promise.all(commands.map(([, words]) => runCommand(words.split(' '), { cwd: folder })));
  expect(results.map(({ stdout }) => stdout)).toEqual(
    [/is valid/, /0 of 2 requests/].map((text) => expect.stringMatching(text)),
  );
});

describe('docs/testing.md', async () => {
  const limits = { logins: slidingLog({ limit: 5, window: '15 min' }) };
  const isolateHosts = vi.fn();
  const require = (name: string) => (name === './limits.js' ? limits : { ...testing, isolateHosts });
  for (const code of blocksIn('docs/testing.md')) await runBlock(code, { require, jest: vi, beforeEach, test, expect });
  it('isolates hosts', () => {
    vi.useRealTimers();
    expect(isolateHosts).toHaveBeenCalledOnce();
  });
});

it('has no link to a page or heading that does not exist', () => {
  const pages = [
    'README.md',
    'CONTRIBUTING.md',
    'CHANGELOG.md',
    'examples/gateway/README.md',
    ...pagesIn('docs'),
    ...pagesIn('docs/internals'),
  ];
  const anchorOf = (heading: string) =>
    heading
      .toLowerCase()
      .replace(/[^\w -]/g, '')
      .replaceAll(' ', '-');
  const broken = pages.flatMap((page) =>
    [...read(page).matchAll(/\]\((?!https?:)([^)#]*)#?([^)]*)\)/g)].flatMap(([link, path, anchor]) => {
      const target = path === '' ? page : join(dirname(page), path);
      const hasAnchor = () => [...read(target).matchAll(/^#+ (.*)/gm)].some(([, text]) => anchorOf(text) === anchor);
      return existsSync(join(ROOT, target)) && (anchor === '' || hasAnchor()) ? [] : `${page} ${link}`;
    }),
  );
  expect(broken).toEqual([]);
});
