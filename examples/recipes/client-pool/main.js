// A pool of API clients under one requests-per-minute and one tokens-per-minute budget.
// The estimates of the 60 calls come to three times the token budget. They fit because each is settled to its real use.
import assert from 'node:assert/strict';
import { Piscina } from 'piscina';
import { REQUEST_BURST, REQUESTS_PER_MINUTE, TOKENS_PER_MINUTE, tokens } from './limits.js';
import { startUpstream } from './upstream.js';

const { url, ledger, server } = await startUpstream();
const filename = new URL('./client.js', import.meta.url).href;
const pool = new Piscina({ filename, minThreads: 2, maxThreads: 2, concurrentTasksPerWorker: 3 });
const prompts = Array.from({ length: 60 }, (_, index) => 'word '.repeat(index % 30));

const results = await Promise.all(prompts.map((prompt) => pool.run({ url, prompt })));
await pool.destroy();
server.close();

const waits = results.flatMap((result) => result.waits);
const pauses = results.flatMap((result) => result.pauses);
const chargedTokens = TOKENS_PER_MINUTE - tokens.peek().remaining;
console.log(`${results.length} answers from ${ledger.requests} requests`);
console.log(`tokens: ${ledger.tokens} billed by the upstream, ${chargedTokens} charged to the budget`);
assert.equal(chargedTokens, ledger.tokens);

assert.equal(pauses.length, 1);
const [{ fromMs, untilMs }] = pauses;
const afterPause = waits.filter(({ askedAtMs }) => askedAtMs >= fromMs);
// A limiter's time moves in steps of less than a millisecond.
const duringPause = afterPause.filter(({ grantedAtMs }) => grantedAtMs < untilMs - 1);
console.log(`after the 429: ${afterPause.length} requests, ${duringPause.length} of them before Retry-After was over`);
assert.equal(duringPause.length, 0);

const spanMs = Math.max(...afterPause.map(({ grantedAtMs }) => grantedAtMs)) - (untilMs - 1);
const budget = REQUEST_BURST + Math.floor((spanMs * REQUESTS_PER_MINUTE) / 60_000);
console.log(`they took ${Math.round(spanMs)} ms, in which the budget allows ${budget}`);
assert.ok(afterPause.length <= budget);
