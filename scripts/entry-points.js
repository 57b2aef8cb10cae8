// The package's entry points, as package.json lists them.
import { readFileSync } from 'node:fs';

export const manifest = JSON.parse(readFileSync(new URL('../package.json', import.meta.url), 'utf8'));

/** `./dist/http/node.js` is built from `src/http/node.ts`, and its stem is `http/node`. */
function stemOf(path) {
  return path.replace(/^(?:\.\/)?dist\/(.*)\.js$/, '$1');
}

export const entryPoints = Object.entries(manifest.exports)
  .filter(([subpath]) => subpath !== './package.json')
  .map(([subpath, target]) => {
    const stem = stemOf(target.default ?? '');
    const expected = JSON.stringify({ require: `./dist/${stem}.cjs`, default: `./dist/${stem}.js` });
    if (JSON.stringify(target) !== expected) throw new Error(`In package.json, "${subpath}" must be ${expected}`);
    return { subpath, specifier: manifest.name + subpath.slice(1), stem };
  });

export const commands = Object.entries(
  typeof manifest.bin === 'string' ? { [manifest.name]: manifest.bin } : (manifest.bin ?? {}),
).map(([name, path]) => ({ name, stem: stemOf(path) }));
