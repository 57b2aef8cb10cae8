// Prints what each entry point exports, if `import` and `require` give the very same things.
import { deepStrictEqual } from 'node:assert';
import { createRequire } from 'node:module';

const require = createRequire(import.meta.url);
const names = {};
for (const subpath of Object.keys(require('weirgate/package.json').exports)) {
  if (subpath === './package.json') continue;
  const specifier = `weirgate${subpath.slice(1)}`;
  const [required, imported] = [require(specifier), await import(specifier)];
  names[subpath] = Object.keys(imported);
  for (const name of names[subpath]) deepStrictEqual(required[name], imported[name]);
}
console.log(JSON.stringify(names));
