// What `limitedFetch` makes of an upstream's word on its limits.
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { fixedWindow, leakyBucket, slidingLog, slidingWindow, tokenBucket } from 'weirgate';
import { limitedFetch } from 'weirgate/fetch';
import { withRedis } from 'weirgate/redis';
import { hasHost, machine } from '../host/machine.js';
import { hasRedis } from '../redis/server.js';
import { PATIENT, useRedis } from '../redis/setup.js';
import { seededRandom } from '../seeded.js';
import { once, permits, roomy, upstream } from './upstream.js';

/** The upstream's clock is far from this machine's. */
const DATE = { Date: 'Sun, 06 Nov 2011 08:49:37 GMT' };
const UNIX = Date.parse(DATE.Date) / 1000;

/** To the nearest five seconds, which a busy machine does not change. A backoff is 1. */
async function pauseSeconds(status: number, headers: object, options = {}): Promise<number> {
  const [limiter, origin] = [roomy(), 'http://127.0.0.1'];
  const fetch = async () => new Response('', { status, headers: headers as never });
  await limitedFetch({ rules: [{ limiter }], fetch, retries: 0, ...options })(origin);
  const seconds = limiter.peek(origin).retryAfterMs / 1000;
  return seconds > 1 ? Math.round(seconds / 5) * 5 : Math.ceil(seconds);
}

test.each([
  [429, { 'Retry-After': '30' }, 30],
  [503, { 'Retry-After': 'Sun, 06 Nov 2011 08:50:07 GMT', ...DATE }, 30],
  [403, { 'Retry-After': 'Sunday, 06-Nov-11 08:50:07 GMT', ...DATE }, 30],
  [429, { 'Retry-After': 'Sun Nov  6 08:50:07 2011', ...DATE }, 30],
  [429, { 'Retry-After-Ms': '30000', 'Retry-After': '60' }, 30],
  [429, { 'Retry-After': '30', RateLimit: '"a";r=0;t=90' }, 30],
  [200, { RateLimit: '"a";r=5;t=90, "b";r=0;t=30' }, 30],
  [200, { RateLimit: '"a";a=0;w=30' }, 30],
  [200, { RateLimit: '"a";a=4;w=30;c=5' }, 30],
  [200, { RateLimit: 'limit=9, remaining=0, reset=30' }, 30],
  [200, { 'RateLimit-Remaining': '0', 'RateLimit-Reset': '30' }, 30],
  [403, { 'x-ratelimit-remaining': '0', 'x-ratelimit-reset': `${UNIX + 30}`, ...DATE }, 30],
  [200, { 'x-ratelimit-remaining': '0', 'x-ratelimit-reset': `${(UNIX + 30) * 1000}`, ...DATE }, 30],
  [200, { 'X-RateLimit-Remaining': '0', 'X-RateLimit-Reset': '1', 'X-RateLimit-Reset-After': '29.9' }, 30],
  [200, { 'x-ratelimit-remaining-requests': '0', 'x-ratelimit-reset-requests': '6m0s' }, 360],
  [
    200,
    { 'x-ratelimit-remaining-requests': '0', 'x-ratelimit-reset-requests': '6m0s', 'x-ratelimit-limit-requests': '12' },
    30,
  ],
  [
    200,
    { 'x-ratelimit-remaining-tokens': '0', 'x-ratelimit-reset-tokens': '10m', 'x-ratelimit-limit-tokens': '9000' },
    30,
  ],
  [200, { 'x-ratelimit-remaining-tokens': '0', 'x-ratelimit-reset-tokens': '30' }, 30],
  [
    200,
    {
      'anthropic-ratelimit-tokens-remaining': '0',
      'anthropic-ratelimit-tokens-reset': '2011-11-06T08:50:07Z',
      ...DATE,
    },
    30,
  ],
  [429, {}, 1],
  [200, { 'x-ratelimit-remaining-requests': '0' }, 1],
  [429, { 'Retry-After': '-5' }, 1],
  [429, { 'Retry-After': 'soon 1' }, 1],
  [429, { 'Retry-After': '1e9', RateLimit: '"a";r=0;t=-3' }, 1],
  [429, { 'Retry-After': '9'.repeat(400) }, 3600],
  [200, { 'x-ratelimit-remaining-requests': '0', 'x-ratelimit-reset-requests': `${'9'.repeat(400)}h` }, 3600],
  [200, { 'x-ratelimit-remaining': '0', 'x-ratelimit-reset': '9'.repeat(400) }, 3600],
  [200, { 'x-ratelimit-remaining-requests': '-1', 'x-ratelimit-reset-requests': '30' }, 0],
  [200, { 'x-ratelimit-remaining': '', 'x-ratelimit-reset': '30' }, 0],
  [200, { RateLimit: '"a;r=0;t=30' }, 0],
  [200, { RateLimit: '"a";r=0;t=30', Age: '12' }, 0],
  [200, { RateLimit: '"a";r=0', 'RateLimit-Policy': '"a";q=1;qu="concurrent-requests"' }, 0],
  [200, { 'Retry-After': '30' }, 0],
  [403, { 'x-ratelimit-remaining': '7', 'x-ratelimit-reset': '30' }, 0],
  [503, {}, 0],
])('a %i with %j pauses for %i s', async (status, headers, seconds) => {
  expect(await pauseSeconds(status, headers)).toBe(seconds);
});

test('no headers throw, or pause past maxPause, over many answers', async () => {
  const values = [
    '0',
    '1',
    '-1',
    '',
    '9'.repeat(400),
    '0.5',
    '1h9999h',
    'NaN',
    '9999-12-31T23:59:59Z',
    '"a";r=0;t=999999999',
  ];
  const names = ['retry-after', 'date', 'ratelimit', 'x-ratelimit-remaining', 'x-ratelimit-reset'].concat(
    ['remaining', 'reset', 'limit'].map((part) => `x-ratelimit-${part}-requests`),
  );
  const [below, limiter, origin] = [seededRandom(1), roomy(), 'http://127.0.0.1'];
  const headers = () => names.filter(() => below(3) > 0).map((name) => [name, values[below(values.length)]]);
  const fetch = async () => new Response('', { status: [200, 403, 429][below(3)], headers: headers() as never });
  const send = limitedFetch({ rules: [{ limiter }], fetch, retries: 0, maxPause: '9s' });
  for (let round = 0; round < 1000; round++) {
    await send(origin);
    expect(limiter.peek(origin).retryAfterMs).toBeLessThanOrEqual(9001);
    limiter.reset(origin);
  }
});

test('without a time, the pause doubles, and the last refusal is given to the caller', async () => {
  const { url, seen } = await upstream((response, number) => response.writeHead(429).end(`${number}`));
  const response = await limitedFetch({ rules: [{ limiter: roomy() }] })(url);
  expect([response.status, await response.text()]).toEqual([429, '3']);
  expect([seen[1].atMs - seen[0].atMs > 999, seen[2].atMs - seen[1].atMs > 1999]).toEqual([true, true]);
});

test('a refusal whose pause outlasts the wait is given at once, and the next call is not sent', async () => {
  const { url, seen } = await once(429, { 'Retry-After': 120 });
  const send = limitedFetch({ rules: [{ limiter: roomy() }, { limiter: permits() }] });
  expect(await (await send(url)).text()).toBe('first');
  await expect(send(url)).rejects.toMatchObject({ code: 'ERR_TIMEOUT', retryAfterMs: expect.closeTo(115_000, -4.1) });
  await expect(send(url)).rejects.toThrow('The upstream has asked for a pause');
  expect(seen.length).toBe(1);
});

test('an abort ends the wait for a repeat', async () => {
  const { url } = await once(429, { 'Retry-After': 50 });
  const pending = limitedFetch({ rules: [{ limiter: roomy() }] })(url, { signal: AbortSignal.timeout(300) });
  await expect(pending).rejects.toMatchObject({ name: 'TimeoutError' });
});

test('one origin does not pause a limit on all of them, but a limit with no rule by origin is paused', async () => {
  const [byOrigin, forAll] = [roomy(), roomy()];
  const fetch = async () => new Response('', { status: 429 });
  const paused = async (rules) => {
    await limitedFetch({ rules, fetch, retries: 0 })('http://127.0.0.1');
    return !forAll.peek('all').allowed;
  };
  const rule = { limiter: forAll, key: 'all' };
  expect([await paused([{ limiter: byOrigin }, rule]), await paused([rule])]).toEqual([false, true]);
});

const RULE = { name: 'api', limit: 20, window: '1s', maxKeys: 10 };
const RULES = {
  tokenBucket: () => tokenBucket(RULE),
  leakyBucket: () => leakyBucket({ ...RULE, capacity: 20 }),
  fixedWindow: () => fixedWindow(RULE),
  slidingWindow: () => slidingWindow(RULE),
  slidingLog: () => slidingLog(RULE),
};

/** The second client has seen no response of its own. */
async function expectPauseAndPace(first, second, gapMs = 50) {
  const { url, seen } = await once(200, { 'X-RateLimit-Remaining': 0, 'X-RateLimit-Reset-After': 0.6 });
  await limitedFetch({ rules: [{ limiter: first }] })(url);
  await sleep(10);
  const send = limitedFetch({ rules: [{ limiter: second }] });
  await Promise.all(Array.from({ length: 8 }, () => send(url)));
  const afterMs = seen.slice(1).map(({ atMs }) => atMs - seen[0].atMs);
  expect(afterMs.filter((ms, index) => ms < 595 + index * gapMs * 0.9)).toEqual([]);
}

test.each(Object.keys(RULES))('after a pause, callers leave at the rate of a %s', async (kind) => {
  const limiter = RULES[kind]();
  await expectPauseAndPace(limiter, limiter);
});

test.each(['its origin', 'another key'])('with a leaky bucket on %s, no call leaves in a pause', async (where) => {
  const { url, seen } = await upstream((response, number) =>
    setTimeout(() => response.writeHead(number === 1 ? 429 : 200, { 'Retry-After': 1 }).end(), 100),
  );
  const pace = leakyBucket({ limit: 100, window: '1s', capacity: 20, maxKeys: 2 });
  const rules = where === 'its origin' ? [{ limiter: pace }] : [{ limiter: roomy() }, { limiter: pace, key: 'all' }];
  const send = limitedFetch({ rules: [...rules, { limiter: permits() }] });
  await Promise.all(Array.from({ length: 4 }, () => send(url)));
  expect(seen.slice(1).map(({ atMs }) => atMs - seen[0].atMs > 1000)).toEqual([true, true, true, true]);
});

test("another's short gap is not taken for a pause", async () => {
  const [limiter, origin] = [tokenBucket({ limit: 10, window: '1 min', maxKeys: 2 }), 'http://127.0.0.1'];
  const send = limitedFetch({ rules: [{ limiter }], fetch: async () => new Response(), wait: '3s' });
  limiter.block(origin, 10);
  await send(origin);
  expect(limiter.peek(origin).allowed).toBe(true);
});

test('a concurrency limiter alone is paused too', async () => {
  const limiter = permits(4);
  await expectPauseAndPace(limiter, limiter, 0);
});

describe.skipIf(!hasRedis)('on Redis, another machine is paused and paced', () => {
  const redis = useRedis();
  const open = (create) => withRedis(create(), { client: redis.client, timeout: PATIENT });
  test.each(Object.keys(RULES))('by a %s', (kind) => expectPauseAndPace(open(RULES[kind]), open(RULES[kind])));
});

test.skipIf(!hasHost)('on a host, another process is paused and paced', async () => {
  const { url, seen } = await once(429, { 'Retry-After': 2 });
  const { start } = machine();
  const [first, second] = [start(), start()];
  const call = async ({ open, load }, { url, calls }) => {
    const limiter = open({ kind: 'tokenBucket', limit: 20, window: '1s' });
    const send = (await load('weirgate/fetch')).limitedFetch({ rules: [{ limiter }], retries: 0 });
    await Promise.all(Array.from({ length: calls }, () => send(url)));
  };
  await second.run(call, { url, calls: 0 });
  await first.run(call, { url, calls: 1 });
  await second.run(call, { url, calls: 6 });
  expect(seen.slice(1).filter(({ atMs }, index) => atMs - seen[0].atMs < 1995 + index * 45)).toEqual([]);
});

test('a limit that is far too high meets next to no 429 where the upstream tells what is left', async () => {
  let [used, endMs, refused] = [0, 0, 0];
  const { url } = await upstream((response) => {
    if (performance.now() >= endMs) [used, endMs] = [0, performance.now() + 500];
    const status = ++used > 40 ? 429 : 200;
    if (status === 429) refused++;
    const reset = ((endMs - performance.now()) / 1000).toFixed(3);
    response.writeHead(status, { 'X-RateLimit-Remaining': Math.max(0, 40 - used), 'X-RateLimit-Reset-After': reset });
    setTimeout(() => response.end(), 10);
  });
  const send = limitedFetch({ rules: [{ limiter: tokenBucket({ limit: 200, window: '1s', maxKeys: 2 }) }] });
  await send(url);
  const all = await Promise.all(Array.from({ length: 160 }, () => send(url)));
  expect([all.every(({ ok }) => ok), refused < 40]).toEqual([true, true]);
});
