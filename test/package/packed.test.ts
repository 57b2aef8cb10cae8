import { cpSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { build } from 'esbuild';
import { beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { entryPoints } from '../../scripts/entry-points.js';
import { ROOT } from '../threads/harness.js';
import { APP_OUTPUT, addKoffi, expectAllToRun, install, node, pack, scratchFolder } from './project.js';

const [packing, project, elsewhere, withPeers] = [0, 1, 2, 3].map(scratchFolder);
const installed = join(project, 'node_modules', 'weirgate');
const SPECIFIERS = entryPoints.map(({ specifier }) => specifier);
let packed: Awaited<ReturnType<typeof pack>>;

beforeAll(async () => {
  packed = await pack(packing);
  await install(project, packed.tarball);
}, 180_000);

function tool(name: string, cwd: string, ...args: string[]): Promise<string> {
  return node(cwd, join(ROOT, 'node_modules', '.bin', name), ...args);
}

function compile(cwd: string, file: string, ...flags: string[]): Promise<string> {
  return tool('tsc', cwd, file, '--strict', '--target', 'es2022', '--module', 'nodenext', ...flags);
}

describe('the tarball', () => {
  test('holds the build, the manifest, the manual and the licence, and no sources', () => {
    const besideBuild = packed.files.filter((path) => !path.startsWith('dist/') && path !== 'README.md');
    const others = besideBuild.filter((path) => !path.startsWith('docs/'));
    expect(others.sort()).toEqual(['CHANGELOG.md', 'LICENSE', 'package.json', 'policy.schema.json']);
    expect(besideBuild).toContain('docs/operations.md');
  });

  test('is clean under publint', async () => {
    expect(await tool('publint', packing, 'run', packed.tarball, '--strict')).toContain('All good');
  });

  test('is clean under attw, in every resolution mode', async () => {
    const report = await tool('attw', packing, packed.tarball);
    expect(report).toContain('weirgate/redis');
  });
});

describe.each(['esm', 'cjs'] as const)('bundled into one %s file', (format) => {
  /** Runs it where the package is not installed. */
  async function runBundled(file: string, ...args: string[]): Promise<string> {
    const outfile = join(elsewhere, format === 'esm' ? 'bundle.mjs' : 'bundle.cjs');
    await build({ entryPoints: [join(project, file)], outfile, format, bundle: true, platform: 'node', minify: true });
    return node(elsewhere, outfile, ...args);
  }

  test('it runs with a worker', async () => {
    expect(await runBundled(format === 'esm' ? 'app.mjs' : 'app.cjs')).toBe(APP_OUTPUT);
  });

  test('every entry point is there once, for import and require', async () => {
    const checks = SPECIFIERS.map(
      (specifier, index) => `import * as entry${index} from '${specifier}';
        console.log(Object.entries(entry${index}).every(([name, value]) => require('${specifier}')[name] === value));`,
    );
    writeFileSync(join(project, 'all.mjs'), checks.join('\n'));
    expect(await runBundled('all.mjs')).toBe('true\n'.repeat(SPECIFIERS.length));
  });

  test.runIf(process.platform === 'linux')('a host limiter finds koffi beside it, or asks for it', async () => {
    const directory = join(elsewhere, format);
    expect(await runBundled('hosted.mjs', directory)).toMatch(/ERR_HOST_UNAVAILABLE.*npm install koffi/);
    addKoffi(elsewhere);
    onTestFinished(() => rmSync(join(elsewhere, 'node_modules'), { recursive: true }));
    expect([await runBundled('hosted.mjs', directory), await runBundled('hosted.mjs', directory)]).toEqual([
      '8\n',
      '7\n',
    ]);
  });
});

describe('a consumer compiles', () => {
  test('with the ES2022 library alone, and its `using` releases', async () => {
    await compile(project, 'core.ts', '--lib', 'es2022', '--declaration', '--exactOptionalPropertyTypes');
    expect(await node(project, 'core.js')).toBe('2 0 9\n');
  });

  test('as CommonJS under module node16, beside an ES module', async () => {
    await compile(project, 'mixed.mts', '--module', 'node16', '--lib', 'es2022', '--declaration');
    expect(await node(project, 'mixed.mjs')).toBe('true\n');
  });

  test('against the real frameworks and clients', async () => {
    const app = join(withPeers, 'app');
    cpSync(project, app, { recursive: true });
    symlinkSync(join(ROOT, 'node_modules'), join(withPeers, 'node_modules'), 'junction');
    expect(await compile(app, 'adapters.ts', '--types', 'node', '--declaration', '--skipLibCheck')).toBe('');
  });
});

const ADAPTER_TYPES = ['Rule', 'RequestGrant'];

/** The types that each entry point exports. test/contract lists the values. */
const TYPES = {
  '.': [
    ...['RateLimiter', 'Decision', 'Reservation', 'WaitOptions', 'Stats', 'ConcurrencyLimiter', 'Permit'],
    ...['Claim', 'Grant', 'Handle', 'Key', 'Duration', 'Count', 'TrackedKey', 'BlockedKeys'],
  ],
  './http': ['Rule', ...ADAPTER_TYPES],
  './fastify': ['Rule', ...ADAPTER_TYPES],
  './fetch': ['RequestGrant', 'Rule'],
  './policy': ['Policy'],
  './hono': ['Rule', ...ADAPTER_TYPES],
  './koa': ADAPTER_TYPES,
  './redis': ['RemoteLimiter', 'RemoteConcurrencyLimiter', 'RemoteGrant', 'RemotePermit', 'RemoteStats'],
};

function exportMap() {
  return JSON.parse(readFileSync(join(installed, 'package.json'), 'utf8')).exports;
}

/** An export of any other form comes out as its whole line, and so matches no list. */
function declaredNames(declarations: string): string[] {
  return [...declarations.matchAll(/^export (?:type )?\{([^}]*)\}|^export .*/gm)].flatMap(([line, list]) => {
    if (list !== undefined) return list.match(/\w+(?=\s*(,|$))/g) ?? [];
    return /^export (?:declare )?(?:function|const|class|type|interface) (\w+)/.exec(line)?.[1] ?? line;
  });
}

test('everything runs with no peer installed, and declares exactly its names', async () => {
  const values = await expectAllToRun(project);
  for (const { subpath, stem } of entryPoints) {
    const declared = declaredNames(readFileSync(join(installed, 'dist', 'types', `${stem}.d.ts`), 'utf8'));
    expect(new Set(declared), subpath).toEqual(new Set([...values[subpath], ...(TYPES[subpath] ?? [])]));
  }
});

test('where require cannot load ES modules, both copies have the same limiters and errors', async () => {
  const script = `const required = require('weirgate');
    for (const specifier of ${JSON.stringify(SPECIFIERS)}) require(specifier);
    import('weirgate').then(async (imported) => {
      const [one, other] = [required, imported].map((copy) => copy.shared('x', () => copy.concurrency({ limit: 1 })));
      const error = await one.run(1, () => other.acquire(1, { timeout: 0 })).catch((error) => error);
      console.log(required.shared === imported.shared, error.code, error instanceof required.LimiterError);
    });`;
  const flags = ['--no-experimental-require-module', '--input-type=commonjs'];
  expect(await node(project, ...flags, '--eval', script)).toBe('false ERR_TIMEOUT true\n');
});

describe("importing 'weirgate'", () => {
  /** The build marks each source file's code with its path. */
  async function reachedFrom(entry: string): Promise<string> {
    const entryPoints = [join(installed, exportMap()[entry].default)];
    const options = { bundle: true, platform: 'node', write: false, metafile: true, absWorkingDir: project } as const;
    const files = Object.keys((await build({ entryPoints, ...options })).metafile.inputs);
    const sources = files.flatMap((file) => readFileSync(join(project, file), 'utf8').match(/^\/\/ src\/.*/gm) ?? []);
    return [...files, ...sources].join('\n');
  }

  test('loads no HTTP or Redis code', async () => {
    expect(await reachedFrom('./http')).toMatch(/src\/http\//);
    expect(await reachedFrom('./redis')).toMatch(/src\/stores\/redis\//);
    expect(await reachedFrom('.')).not.toMatch(/src\/(http|stores\/redis)\/|ipaddr|proxy-addr/);
  });

  test('warns of nothing, and leaves node:http unloaded', async () => {
    const script = `process.on('warning', console.log);
      await import('weirgate');
      console.log(process.moduleLoadList.includes('NativeModule http'));`;
    expect(await node(project, '--input-type=module', '--eval', script)).toBe('false\n');
  });
});
