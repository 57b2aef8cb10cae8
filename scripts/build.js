// Builds dist/ from the entry points and commands in package.json. For an entry point with the stem `x`:
//
//   x.js              The ES module, with the kernel inlined. Code that entry points share is in chunks.
//   x.cjs             What `require` gets. It hands on to x.js wherever the loader can, so that a program has one copy
//                     of the package. `#required/*` in package.json lists those loaders.
//   commonjs/x.cjs    The same code as CommonJS, for the others, such as Jest.
//   x.d.ts, x.d.cts   The types, which both take from types/.
import { execFile } from 'node:child_process';
import { cpSync, mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { posix } from 'node:path';
import { promisify } from 'node:util';
import { build } from 'esbuild';
import { compileKernel } from './compile-kernel.js';
import { commands, entryPoints } from './entry-points.js';

const FOR_NODE = { bundle: true, platform: 'node', target: 'node20.19', logLevel: 'warning' };

function write(path, text) {
  mkdirSync(posix.dirname(path), { recursive: true });
  writeFileSync(path, `${text}\n`);
}

/** Returns the files that it wrote. */
async function buildModules() {
  const { metafile } = await build({
    ...FOR_NODE,
    entryPoints: [...entryPoints, ...commands].map(({ stem }) => `src/${stem}.ts`),
    outbase: 'src',
    outdir: 'dist',
    splitting: true,
    format: 'esm',
    packages: 'external',
    // Built in, since yaml gives Node only CommonJS that requires built-ins, which fails in a user's ES bundle.
    alias: { yaml: './node_modules/yaml/browser/index.js' },
    loader: { '.wasm': 'base64', '.lua': 'text' },
    // Turns the layout's constants into literals.
    minifySyntax: true,
    metafile: true,
  });
  return Object.keys(metafile.outputs);
}

/** File by file, since esbuild shares chunks only between ES modules. */
async function convertToCommonJs(files) {
  const keepImports = ({ kind, path }) =>
    kind === 'entry-point' ? undefined : { path: path.replace(/^(\..*)\.js$/, '$1.cjs'), external: true };
  await build({
    ...FOR_NODE,
    entryPoints: files.filter((file) => !commands.some(({ stem }) => file === `dist/${stem}.js`)),
    outbase: 'dist',
    outdir: 'dist/commonjs',
    outExtension: { '.js': '.cjs' },
    format: 'cjs',
    define: { 'import.meta.url': '__filename' },
    supported: { 'dynamic-import': false },
    plugins: [{ name: 'keep-imports', setup: (bundler) => bundler.onResolve({ filter: /./ }, keepImports) }],
  });
  for (const { stem } of entryPoints) write(`dist/${stem}.cjs`, `module.exports = require('#required/${stem}');`);
}

/**
 * The declarations are CommonJS, which both kinds of module can import, so a limiter has one type in both. Only an
 * entry point's own file has an ES twin, so that it names a framework's types as its importer does.
 */
async function buildTypes() {
  await promisify(execFile)(process.execPath, ['node_modules/typescript/bin/tsc']).catch((error) => {
    throw new Error(`The types do not check:\n${error.stdout}${error.stderr}`);
  });
  cpSync('build/types/src', 'dist/types', { recursive: true });
  write('dist/types/package.json', '{ "type": "commonjs" }');
  const reexport = (file, target) => write(file, `export * from './${posix.relative(posix.dirname(file), target)}';`);
  for (const { subpath, stem } of entryPoints) {
    cpSync(`dist/types/${stem}.d.ts`, `dist/types/${stem}.d.mts`);
    reexport(`dist/${stem}.d.ts`, `dist/types/${stem}.mjs`);
    reexport(`dist/${stem}.d.cts`, `dist/types/${stem}.js`);
    // For `moduleResolution: node10`, which reads `typesVersions` and no export map.
    if (subpath !== '.') reexport(posix.join('dist/types/by-name', `${subpath}.d.ts`), `dist/types/${stem}.js`);
  }
}

async function buildCode() {
  writeFileSync('build/kernel.wasm', await compileKernel());
  await convertToCommonJs(await buildModules());
  cpSync('node_modules/yaml/LICENSE', 'dist/LICENSE-yaml');
}

for (const folder of ['build', 'dist']) rmSync(folder, { recursive: true, force: true });
mkdirSync('build');
await Promise.all([buildTypes(), buildCode()]);
