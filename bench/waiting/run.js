// npm run bench:waiting [-- <pattern>] [--rounds 6]
import { parseArgs } from 'node:util';
import { crowd } from './crowd.js';
import { permits } from './permits.js';
import { coarseLag, evenness, wakeUp } from './threads.js';

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: { rounds: { type: 'string', default: '6' } },
});
const rounds = Number(values.rounds);
if (!(Number.isInteger(rounds) && rounds > 0)) throw new Error('--rounds takes a whole number above 0.');
const pattern = new RegExp(positionals[0] ?? '', 'i');

for (const [name, measure] of Object.entries({ permits, wakeUp, evenness, crowd, coarseLag })) {
  if (!pattern.test(name)) continue;
  console.error(`${name} ...`);
  console.log(`${await measure(rounds)}\n`);
}
