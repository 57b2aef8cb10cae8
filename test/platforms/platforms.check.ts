// Runs the built package on what is too large to be a devDependency. It installs all of that into temporary folders.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { cpSync, readdirSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, describe, expect, test } from 'vitest';
import { APP_OUTPUT, addKoffi, install, node, pack, scratchFolder } from '../package/project.js';
import { ROOT, runProgram } from '../threads/harness.js';

Object.assign(process.env, {
  NEXT_TELEMETRY_DISABLED: '1',
  DENO_NO_UPDATE_CHECK: '1',
  DO_NOT_TRACK: '1',
  NO_COLOR: '1',
});
// The programs under test must not take this run for their own test runner.
for (const name of ['VITEST', 'NODE_ENV']) delete process.env[name];

const { engines } = JSON.parse(readFileSync(join(ROOT, 'package.json'), 'utf8'));
const OLDEST_NODES: string[] = engines.node.match(/\d+\.\d+(?=\.)/g);
const VITEST = ['node_modules/vitest/vitest.mjs', 'run'];

const packing = scratchFolder();
let tarball: string;
beforeAll(async () => {
  ({ tarball } = await pack(packing));
});

/** A user's project, with the tarball, these packages and the tests for test runners. */
function projectWith(...packages: string[]): string {
  const project = scratchFolder();
  beforeAll(async () => {
    await install(project, tarball, ...packages);
    addKoffi(project);
    cpSync(join(ROOT, 'test', 'runners'), join(project, 'runners'), {
      recursive: true,
      filter: (path) => !path.endsWith('.ts'),
    });
  });
  return project;
}

describe.concurrent.for([
  ['bun', ['--bun']],
  ['deno', ['run', '--allow-all']],
] as const)('%s', ([name, flags]) => {
  const project = projectWith(name);
  const run = (cwd: string, ...args: string[]) =>
    runProgram(join(project, 'node_modules', '.bin', name), [...flags, ...args], cwd);

  test('passes the conformance suite, and shares between workers', async () => {
    const threads = ['sharing', 'deaths', 'waiting', 'racing', 'time'].map((file) => `test/threads/${file}`);
    expect(await run(ROOT, ...VITEST, 'test/conformance', ...threads)).toMatch(/Test Files +\d+ passed/);
  });

  test('limits a handler by address on its own server, and calls it', async () => {
    expect(await run(project, 'serving.mjs')).toBe('200 true r=1 a,200 true r=0 b,429 true r=0 { 0\n');
  });

  test('runs the installed package, and refuses a host limiter', async () => {
    for (const app of ['app.mjs', 'app.cjs']) expect(await run(project, app)).toBe(APP_OUTPUT);
    expect(await run(project, 'entries.mjs')).toBe(await node(project, 'entries.mjs'));
    expect(await run(project, 'hosted.mjs', join(project, 'hosts'))).toMatch(/ERR_HOST_UNAVAILABLE.*It needs Node/);
  });
});

describe.concurrent.for(['jest@29', 'jest@30'])('%s', (jest) => {
  const project = projectWith(jest);

  test('runs its tests with no configuration, one file after another in one process', async () => {
    // Jest 29 looks only for .js files.
    const folder = join(project, 'runners', 'jest');
    for (const file of readdirSync(folder)) renameSync(join(folder, file), join(folder, file.replace(/cjs$/, 'js')));
    writeFileSync(join(project, 'package.json'), '{}');
    const report = JSON.parse(await node(project, 'node_modules/jest/bin/jest.js', '--runInBand', '--json'));
    expect(report).toMatchObject({ success: true, numPassedTestSuites: 6 });
  });
});

describe.concurrent('Sinon', () => {
  const project = projectWith('sinon');

  test('moves the time', async () => {
    expect(await node(project, '--test-reporter=tap', 'runners/sinon.cjs')).toMatch(/# pass [1-9]\d*\n# fail 0/);
  });
});

describe.concurrent.for(OLDEST_NODES)('Node %s, the oldest of its line in `engines`', (version) => {
  const project = projectWith();

  test('loads every entry point once, and shares with a worker that dies', async () => {
    const prefix = join(project, 'node');
    await runProgram('micromamba', ['create', '-yq', '-p', prefix, '-c', 'conda-forge', `nodejs=${version}`]);
    const oldNode = (...args: string[]) => runProgram(join(prefix, 'bin', 'node'), args, project);
    expect(await oldNode('--version')).toContain(`v${version}.`);
    for (const app of ['app.mjs', 'app.cjs']) expect(await oldNode(app)).toBe(APP_OUTPUT);
    expect(await oldNode('entries.mjs')).toBe(await node(project, 'entries.mjs'));
    const death = `require('./runners/worker-death.cjs')(require('weirgate'), 'slots').then(() => console.log('back'))`;
    expect(await oldNode('--eval', death)).toBe('back\n');
  });
});

describe.concurrent('Next.js', () => {
  const project = projectWith('next', 'react', 'react-dom');
  const NEXT = 'node_modules/next/dist/bin/next';

  test.sequential.for(['turbopack', 'webpack'])(
    'built with %s, two routes share each limit',
    async (bundler, context) => {
      cpSync(new URL('./next-app', import.meta.url), project, { recursive: true });
      await node(project, NEXT, 'build', `--${bundler}`);
      const env = { ...process.env, HOST_DIRECTORY: join(project, bundler) };
      const server = spawn(process.execPath, [NEXT, 'start', '-H', '127.0.0.1', '-p', '0'], { cwd: project, env });
      context.onTestFinished(async () => void (server.kill() && (await once(server, 'exit'))));
      let output = '';
      for (const stream of [server.stdout, server.stderr]) stream.on('data', (text) => (output += text));
      await context.expect.poll(() => output, { timeout: 60_000 }).toContain('Ready');
      const origin = /http:\/\/127\.0\.0\.1:\d+/.exec(output)?.[0];
      const answers: string[] = [];
      for (const route of ['one', 'other'])
        answers.push(await (await fetch(`${origin}/${route}`, { method: 'POST' })).text());
      expect(answers, output).toEqual(['["wasm",8,8]', '["wasm",7,7]']);
      const limited: string[] = [];
      for (const last of [1, 2, 1]) {
        const response = await fetch(`${origin}/items/7`, { headers: { 'x-forwarded-for': `192.0.2.${last}` } });
        limited.push(response.ok ? await response.text() : `${response.status} ${response.headers.has('retry-after')}`);
      }
      expect(limited, output).toEqual(['/items/7 7', '/items/7 7', '429 true']);
    },
  );
});
