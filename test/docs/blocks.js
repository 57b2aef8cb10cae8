// Runs the code blocks of a page, in order. What one declares, the next can use.
import { readFileSync } from 'node:fs';
import { transformSync } from 'esbuild';

export const read = (page) => readFileSync(new URL(`../../${page}`, import.meta.url), 'utf8');

export function blocksIn(page, languages = 'js|ts') {
  return [...read(page).matchAll(new RegExp(`^\`\`\`(?:${languages})\\n(.*?)^\`\`\`$`, 'gms'))].map(([, code]) => code);
}

/** `scope` has the names that the reader's own program would have, and gets those that the block declares. */
export function runBlock(code, scope, load) {
  const declared = [...code.matchAll(/^(?:export )?const (\w+)/gm)].map(([, name]) => name);
  const body = code
    .replace(/^import (\{.*\}) from (.*);/gm, 'const $1 = await load($2);')
    .replace(/^import (\w+) from (.*);/gm, 'const $1 = (await load($2)).default;')
    .replace(/^import ('.*');/gm, 'await load($1);')
    .replace(/^export /gm, '');
  const lowered = transformSync(`async function block() {\n${body}\nkeep({ ${declared} });\n}`, {
    target: 'node20',
  }).code;
  const keep = (names) => Object.assign(scope, names);
  return new Function('scope', 'load', 'keep', `with (scope) { ${lowered}; return block(); }`)(scope, load, keep);
}
