import { describe, expect, test } from 'vitest';
import { concurrency, fixedWindow, manualClock, reserveAll } from 'weirgate';
import { grantOf, rateLimit } from 'weirgate/http';
import { reserveAllAsync, withRedis } from 'weirgate/redis';
import { rateLimiter } from '../api/limiters.js';
import { KINDS } from '../conformance/backend.js';
import { hasRedis } from '../redis/server.js';
import { local, PATIENT, useRedis } from '../redis/setup.js';
import { eventually, get, perMinute } from './client.js';
import { FRAMEWORKS, type Native, start } from './frameworks.js';

/** The grant of a request that has passed these rules. */
function passing(...rules: Native[]): Native {
  const request: Native = { headers: {}, socket: { remoteAddress: '192.0.2.1' } };
  rateLimit({ rules, headers: false })(request, {} as Native, () => {});
  return grantOf(request);
}

describe('a grant', () => {
  test("settles each of that limiter's claims, once, and leaves the others", () => {
    const [tokens, requests] = [perMinute(100, 'tokens'), perMinute(100, 'requests')];
    const claims = ['user', 'org'].map((key) => ({ limiter: tokens, key, cost: 50 }));
    const { settle, reservations } = reserveAll([{ limiter: requests }, ...claims]);
    settle('tokens', '70');
    settle('tokens', 0);
    reservations[1].settle(0);
    expect([tokens.peek('user'), tokens.peek('org'), requests.peek()].map((each) => each.remaining)).toEqual([
      30, 30, 99,
    ]);
  });

  test('that was denied settles nothing', () => {
    const tokens = perMinute(100, 'tokens');
    reserveAll([{ limiter: tokens }, { limiter: perMinute(0) }]).settle('tokens', 50);
    expect(tokens.peek().remaining).toBe(100);
  });

  test.each([
    ['tokns', 1],
    ['permits', 1],
    ['twin', 1],
    ['tokens', -1],
  ])('refuses to settle %s at %i, and changes nothing', (name, cost) => {
    const tokens = perMinute(100, 'tokens');
    const others = [perMinute(9, 'twin'), perMinute(9, 'twin'), concurrency({ name: 'permits', limit: 1, maxKeys: 1 })];
    const grant = reserveAll([tokens, ...others].map((limiter) => ({ limiter })));
    expect(() => grant.settle(name, cost)).toThrow(expect.objectContaining({ code: 'ERR_INVALID_ARGUMENT' }));
    grant.settle('tokens', 5);
    expect(tokens.peek().remaining).toBe(95);
  });
});

describe.skipIf(!hasRedis)('on Redis', () => {
  const redis = useRedis();

  test('it resolves once the charge is corrected', async () => {
    const tokens = withRedis(local('slidingWindow', { limit: 100 }), { client: redis.client, timeout: PATIENT });
    await (await reserveAllAsync([{ limiter: tokens, cost: 50 }, { limiter: perMinute(1) }])).settle(tokens.name, 5);
    expect((await tokens.peek()).remaining).toBe(95);
  });
});

test.each(FRAMEWORKS)("a handler on %s settles by name, ahead of the rule's own settle", async (framework) => {
  const limiter = perMinute(100, 'tokens');
  const app = await start(framework, { rules: [{ limiter, key: 'k', cost: 50, settle: () => 99 }] });
  const answer = get(app, {}, '/work');
  await eventually(() => app.working.length, 1);
  grantOf(app.requests[0])?.settle('tokens', 5);
  app.working[0]();
  await answer;
  expect(limiter.peek('k').remaining).toBe(95);
});

test('a name that no rule has throws, unless a rule was skipped', () => {
  expect(() => passing({ limiter: perMinute(9) }).settle('tokens', 5)).toThrow('"minute"');
  expect(passing({ limiter: perMinute(9) }, { limiter: () => undefined }).settle('tokens', 5)).toBeUndefined();
});

describe.each(KINDS)('the rule of a %s that gives no cost', (kind) => {
  function charged() {
    const { limiter, clock } = rateLimiter(kind, { name: 'n', limit: 10, window: '1m' });
    limiter.consume('k', 2);
    return { limiter, clock, grant: passing({ limiter, key: 'k' }) };
  }

  test.each([0, 5])('is settled at %i', (cost) => {
    const { limiter, grant } = charged();
    grant.settle('n', cost);
    expect(limiter.peek('k').remaining).toBe(8 - cost);
  });

  test.each(['reset', 'clear', 'rest'])("is not refunded from others' use after a %s", (event) => {
    const { limiter, clock, grant } = charged();
    if (event === 'rest') clock.advance(60_000);
    else limiter[event as 'reset']('k');
    limiter.consume('k', 4);
    grant.settle('n', 0);
    expect(limiter.peek('k').remaining).toBe(6);
  });
});

test('rules that give no cost leave a limiter all of its room', () => {
  const limiter = fixedWindow({ limit: 9, window: '1m', clock: manualClock() });
  for (let key = 0; key < 1000; key++) passing({ limiter, key }, { limiter, key: 'all', cost: 0 });
  expect(limiter.stats()).toMatchObject({ keys: 1000, maxKeys: 10_000_000 });
});
