// A pool of API clients under one requests-per-minute and one tokens-per-minute budget.
// The estimates of the 60 calls come to three times the token budget. They fit because each is settled to its real use.
import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { Piscina } from 'piscina';
import { TOKENS_PER_MINUTE, tokens } from './limits.js';
import { startUpstream } from './upstream.js';

const { url, ledger, server } = await startUpstream();
const filename = new URL('./client.js', import.meta.url).href;
const pool = new Piscina({ filename, minThreads: 2, maxThreads: 2, concurrentTasksPerWorker: 3 });
const prompts = Array.from({ length: 60 }, (_, index) => 'word '.repeat(index % 30));

const results = await Promise.all(prompts.map((prompt) => pool.run({ url, prompt })));
const chargedTokens = () => TOKENS_PER_MINUTE - tokens.peek(url).remaining;
// The last call is settled a moment after its answer.
for (let tries = 0; tries < 100 && chargedTokens() !== ledger.tokens; tries++) await sleep(20);
await pool.destroy();
server.close();

console.log(`${results.length} answers from ${ledger.requests} requests, one of which met a 429`);
assert.equal(ledger.requests, results.length + 1);
console.log(`tokens: ${ledger.tokens} billed by the upstream, ${chargedTokens()} charged to the budget`);
assert.equal(chargedTokens(), ledger.tokens);
