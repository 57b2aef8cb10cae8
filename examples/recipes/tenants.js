// An LLM API whose limits come from each tenant's row. Four limiters serve any number of tenants.
import assert from 'node:assert/strict';
import { concurrency, fixedWindow, manualClock, reserveAll, slidingWindow, tokenBucket } from 'weirgate';

// The clock is manual only so that this script can skip minutes and months.
const clock = manualClock(Date.UTC(2030, 0, 15));
const requests = tokenBucket({ name: 'requests', limit: 60, window: '1 min', clock });
const tokens = slidingWindow({ name: 'tokens', limit: 10_000, window: '1 min', clock });
const calls = concurrency({ name: 'calls', limit: 2, clock });
const monthly = fixedWindow({ name: 'monthly', limit: 1000, calendar: 'month', clock });

async function complete(tenant, maxTokens, callModel) {
  const key = tenant.id;
  const grant = reserveAll([
    { limiter: tokens.with({ limit: tenant.tokensPerMinute }), key, cost: maxTokens },
    { limiter: requests.with({ limit: tenant.requestsPerMinute }), key },
    { limiter: calls.with({ limit: tenant.callsInFlight }), key },
    { limiter: monthly.with({ limit: tenant.callsPerMonth }), key },
  ]);
  if (!grant.allowed) return { deniedBy: grant.deniedBy, retryAfterMs: grant.retryAfterMs };
  try {
    const answer = await callModel();
    grant.settle('tokens', answer.usedTokens);
    return answer;
  } finally {
    grant.release();
  }
}

const ada = { id: 'ada', requestsPerMinute: 10, tokensPerMinute: 5000, callsInFlight: 2, callsPerMonth: 30 };
const grace = { id: 'grace', requestsPerMinute: 100, tokensPerMinute: 5000, callsInFlight: 4, callsPerMonth: 1000 };

/** Each call may use 1,000 tokens. */
const call = (tenant, usedTokens = 10) => complete(tenant, 1000, async () => ({ usedTokens }));
const atOnce = (count, tenant) => Promise.all(Array.from({ length: count }, () => call(tenant)));

async function inTurn(count, tenant, usedTokens) {
  const answers = [];
  while (answers.length < count) answers.push(await call(tenant, usedTokens));
  return answers;
}

function check(what, answers, expectedAdmitted, ...expectedDeniers) {
  const admitted = answers.filter(({ deniedBy }) => !deniedBy).length;
  const deniers = [...new Set(answers.flatMap(({ deniedBy }) => deniedBy ?? []))];
  console.log(`${what}: ${admitted} of ${answers.length} admitted`, ...deniers.map((name) => `(then ${name})`));
  assert.deepEqual([admitted, deniers], [expectedAdmitted, expectedDeniers]);
}

check('ada, all at once', await atOnce(10, ada), 2, 'calls');
check('grace, all at once', await atOnce(10, grace), 4, 'calls');
check('ada, in turn', await inTurn(20, ada), 8, 'requests');
check('grace, with long answers', await inTurn(20, grace, 1000), 4, 'tokens');

ada.requestsPerMinute = 15;
check('ada, raised from 10 a minute to 15', await inTurn(20, ada), 5, 'requests');

ada.requestsPerMinute = 100;
check('ada, raised to 100, with 30 a month', await inTurn(20, ada), 15, 'monthly');
clock.set(Date.UTC(2030, 1, 1));
check('ada, in February', await inTurn(1, ada), 1);
