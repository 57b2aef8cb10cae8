// Builds a release from git, for the benchmark to race and for tests to run beside today's code.
import { execFileSync, spawnSync } from 'node:child_process';
import { cpSync, existsSync, mkdirSync, mkdtempSync, readFileSync, renameSync, rmSync, symlinkSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';

/** Oldest first. Each stays, since the data that it stored must open for good. */
export const RELEASES = ['44e2376'];
export const RELEASE = RELEASES.at(-1);

const root = fileURLToPath(new URL('..', import.meta.url));
// Under node_modules, the release finds the checkout's own dependencies.
const cache = join(root, 'node_modules', '.cache');
const folderOf = (commit) => join(cache, `weirgate-${commit}`);

/** False in a shallow clone, and in a copy without its history. */
export function hasRelease(commit = RELEASE) {
  return (
    existsSync(folderOf(commit)) ||
    spawnSync('git', ['cat-file', '-e', `${commit}^{commit}`], { cwd: root }).status === 0
  );
}

/** Returns the folder of the built package. Only the first call in a checkout builds. */
export function buildRelease(commit = RELEASE) {
  const folder = folderOf(commit);
  if (existsSync(folder)) return folder;
  if (!hasRelease(commit)) {
    throw new Error(`Release ${commit} is not in this checkout's history. In a shallow clone: git fetch --unshallow`);
  }
  mkdirSync(cache, { recursive: true });
  const draft = mkdtempSync(`${folder}-`);
  // esbuild ignores a tsconfig.json under node_modules, so the build runs elsewhere.
  const source = mkdtempSync(join(tmpdir(), 'weirgate-release-'));
  try {
    execFileSync('git', ['archive', '--output', join(source, 'source.tar'), commit], { cwd: root });
    execFileSync('tar', ['-xf', 'source.tar'], { cwd: source });
    symlinkSync(join(root, 'node_modules'), join(source, 'node_modules'), 'junction');
    execFileSync(process.execPath, ['scripts/build.js'], { cwd: source, stdio: 'inherit' });
    for (const name of ['package.json', 'dist']) cpSync(join(source, name), join(draft, name), { recursive: true });
    renameSync(draft, folder);
  } catch (error) {
    // Another process may have finished the same build first.
    if (!existsSync(folder)) throw error;
  } finally {
    for (const path of [source, draft]) rmSync(path, { recursive: true, force: true });
  }
  return folder;
}

/** Imports an entry point of the release, named as in the export map: `'.'`, `'./redis'`. */
export function importRelease(entry = '.', commit = RELEASE) {
  const folder = buildRelease(commit);
  const { exports } = JSON.parse(readFileSync(join(folder, 'package.json'), 'utf8'));
  return import(pathToFileURL(join(folder, exports[entry].default)).href);
}
