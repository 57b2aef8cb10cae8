// Builds dist/: one ES module for each entry of the export map, with the kernel inlined, and their types.
import { execFileSync } from 'node:child_process';
import { cpSync, mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { build } from 'esbuild';
import { compileKernel } from './compile-kernel.js';

const { exports } = JSON.parse(readFileSync('package.json', 'utf8'));
const entryPoints = Object.values(exports)
  .filter((target) => target.default)
  .map((target) => target.default.replace(/^\.\/dist(.*)\.js$/, 'src$1.ts'));

for (const folder of ['build', 'dist']) rmSync(folder, { recursive: true, force: true });
mkdirSync('build');
writeFileSync('build/kernel.wasm', await compileKernel());

await build({
  entryPoints,
  outbase: 'src',
  outdir: 'dist',
  bundle: true,
  splitting: true,
  format: 'esm',
  platform: 'node',
  target: 'node20.19',
  packages: 'external',
  loader: { '.wasm': 'base64', '.lua': 'text' },
  // Turns the layout's constants into literals.
  minifySyntax: true,
  logLevel: 'warning',
});

execFileSync(process.execPath, ['node_modules/typescript/bin/tsc'], { stdio: 'inherit' });
cpSync('build/types/src', 'dist/types', { recursive: true });
