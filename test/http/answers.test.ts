import { describe, expect, test } from 'vitest';
import {
  concurrency,
  fixedWindow,
  type Grant,
  leakyBucket,
  manualClock,
  slidingLog,
  slidingWindow,
  tokenBucket,
} from 'weirgate';
import { get, items, perMinute } from './client.js';
import { FRAMEWORKS, header, type Native, start } from './frameworks.js';

const byClient = (_: Native, client: string) => client;
const PROBLEM_TYPES = 'https://iana.org/assignments/http-problem-types';

describe.each(FRAMEWORKS)('%s', (framework) => {
  const serve = (limiters: unknown[], options = {}) =>
    start(framework, { rules: limiters.map((limiter) => ({ limiter, key: byClient })), ...options });
  const limitHeaders = (headers: object) => Object.keys(headers).filter((name) => /ratelimit|retry/.test(name));

  test('the default is the two lists, and they follow update', async () => {
    const limiter = perMinute(100);
    const app = await serve([limiter]);
    const { headers } = await get(app);
    expect(limitHeaders(headers).sort()).toEqual(['ratelimit', 'ratelimit-policy']);
    expect(items(headers['ratelimit-policy'])).toEqual([['minute', { q: 100, w: 60 }]]);
    expect(items(headers.ratelimit)).toEqual([['minute', { r: 99, t: 60 }]]);
    limiter.update({ limit: 7 });
    expect(items((await get(app)).headers['ratelimit-policy'])).toEqual([['minute', { q: 7, w: 60 }]]);
  });

  test("a view's own numbers are shown, and a calendar month counts as 30 days", async () => {
    const clock = manualClock(Date.UTC(2030, 1, 28));
    const quota = fixedWindow({ name: 'quota', limit: 100, calendar: 'month', clock, maxKeys: 1 });
    const app = await serve([(request: Native) => quota.with({ limit: header('x-limit')(request) })]);
    const shown = [];
    for (const limit of ['5', '7', '2']) {
      const { status, headers } = await get(app, { 'x-limit': limit });
      shown.push(`${status} ${headers['ratelimit-policy']} ${headers.ratelimit}`);
    }
    expect(shown).toEqual([
      '200 "quota";q=5;w=2592000 "quota";r=4;t=86400',
      '200 "quota";q=7;w=2592000 "quota";r=5;t=86400',
      '429 "quota";q=2;w=2592000 "quota";r=0;t=86400',
    ]);
  });

  test('a rate denial is a 429 with a problem document', async () => {
    const app = await serve([perMinute(1), concurrency({ limit: 5, maxKeys: 1 })]);
    await get(app);
    const { status, headers, body } = await get(app);
    expect([status, headers['content-type']]).toEqual([429, 'application/problem+json']);
    expect(JSON.parse(body)).toEqual({
      type: `${PROBLEM_TYPES}#quota-exceeded`,
      title: 'Too Many Requests',
      status: 429,
      'violated-policies': ['minute'],
    });
  });

  test('a denial by concurrency alone is a 503', async () => {
    const permits = concurrency({ name: 'busy', limit: 1, maxKeys: 1 });
    const rate = perMinute(1);
    const app = await start(framework, { rules: [permits, rate].map((limiter) => ({ limiter, key: () => 'k' })) });
    permits.tryAcquire('k');
    const { status, headers, body } = await get(app);
    expect([status, headers['retry-after']]).toEqual([503, '1']);
    expect(items(headers['ratelimit-policy'])[0]).toEqual(['busy', { q: 1, qu: 'concurrent-requests' }]);
    expect(items(headers.ratelimit)[0]).toEqual(['busy', { r: 0 }]);
    expect(JSON.parse(body)).toMatchObject({ type: `${PROBLEM_TYPES}#temporary-reduced-capacity`, status: 503 });
    expect(rate.tryAcquire('k')).toBe(true);
    expect(JSON.parse((await get(app)).body)).toMatchObject({ status: 429, 'violated-policies': ['busy', 'minute'] });
  });

  test.each([
    [4800, '5'],
    [1, '1'],
    [2000, '2'],
  ])('%i ms left is Retry-After %s, and a 0 is still sent', async (leftMs, seconds) => {
    const clock = manualClock();
    const app = await serve([perMinute(1, 'minute', clock)], { headers: ['draft-11', 'draft-6', 'legacy'] });
    await get(app);
    clock.set(60_000 - leftMs);
    const beforeMs = Date.now();
    const { headers } = await get(app);
    expect(headers).toMatchObject({
      'retry-after': seconds,
      ratelimit: `"minute";r=0;t=${seconds}`,
      'ratelimit-limit': '1',
      'ratelimit-remaining': '0',
      'ratelimit-reset': seconds,
      'x-ratelimit-limit': '1',
      'x-ratelimit-remaining': '0',
    });
    expect(Number(headers['x-ratelimit-reset'])).toBeGreaterThanOrEqual((beforeMs + leftMs) / 1000);
    expect(Number(headers['x-ratelimit-reset'])).toBeLessThanOrEqual(Math.ceil((Date.now() + leftMs) / 1000));
  });

  test('two rules: lists name both, single values show the tighter, Retry-After is the longer wait', async () => {
    const clock = manualClock();
    const second = fixedWindow({ name: 'second', limit: 1, window: '1s', clock });
    const app = await serve([second, perMinute(2, 'minute', clock)], { headers: ['draft-11', 'draft-6'] });
    const { headers } = await get(app);
    expect(items(headers.ratelimit)).toEqual([
      ['second', { r: 0, t: 1 }],
      ['minute', { r: 1, t: 60 }],
    ]);
    expect(headers).toMatchObject({ 'ratelimit-limit': '1', 'ratelimit-remaining': '0', 'ratelimit-reset': '1' });
    // No `t` is later than Retry-After.
    expect((await get(app)).headers).toMatchObject({ 'retry-after': '1', ratelimit: '"second";r=0;t=1, "minute";r=1' });
    clock.advance(1000);
    await get(app);
    expect((await get(app)).headers).toMatchObject({ 'retry-after': '59', 'ratelimit-limit': '2' });
  });

  test('single values show a quota before free permits', async () => {
    const app = await serve([concurrency({ limit: 2, maxKeys: 1 }), perMinute(100)], { headers: 'legacy' });
    expect((await get(app)).headers['x-ratelimit-remaining']).toBe('99');
  });

  test('a drained bucket tells when the next request passes, not when it is full', async () => {
    const app = await serve([tokenBucket({ limit: 6, window: '1m', burst: 2, clock: manualClock() })]);
    await get(app);
    expect((await get(app)).headers.ratelimit).toBe('"default";r=0;t=10');
    expect((await get(app)).headers).toMatchObject({ 'retry-after': '10', ratelimit: '"default";r=0;t=10' });
  });

  test.each([
    [tokenBucket, {}, 1],
    [leakyBucket, { capacity: 3600 }, 1],
    [slidingLog, {}, 3000],
    [slidingWindow, { segments: 6 }, 3000],
    [fixedWindow, {}, 3000],
  ])('with nothing left, the reset is when there is more: %o', async (create: Native, options, seconds) => {
    const clock = manualClock();
    const limiter = create({ limit: 3600, window: '1h', maxKeys: 1, clock, ...options });
    const app = await start(framework, { rules: [{ limiter, key: () => 'k' }], headers: ['draft-11', 'draft-6'] });
    limiter.consume('k');
    clock.advance(600_000);
    limiter.consume('k', limiter.peek('k').remaining - 1);
    const expected = { ratelimit: `"default";r=0;t=${seconds}`, 'ratelimit-reset': `${seconds}` };
    expect(await get(app)).toMatchObject({ status: 200, headers: expected });
    expect(limiter.peek('k').retryAfterMs).toBe(seconds * 1000);
  });

  test.each([
    [5, '1', '"d%C3%ADa";r=4, "d%C3%ADa-2";r=0;t=1'],
    [1, '60', '"d%C3%ADa";r=0;t=60, "d%C3%ADa-2";r=0;t=1'],
  ])('two middlewares agree on names and times, when the first allows %i', async (limit, retryAfter, ratelimit) => {
    const second = fixedWindow({ name: 'día', limit: 1, window: '1s', clock: manualClock() });
    second.consume('k');
    const optionSets = [perMinute(limit, 'día'), second].map((limiter) => ({ rules: [{ limiter, key: () => 'k' }] }));
    const { headers, body } = await get(await start(framework, optionSets));
    expect(headers).toMatchObject({ 'retry-after': retryAfter, ratelimit });
    expect(JSON.parse(body)['violated-policies']).toEqual(['d%C3%ADa-2']);
  });

  test.each([
    ['alone', [], undefined],
    ['with another rule', [perMinute(9)], undefined],
    ['while it waits', [], 1],
  ])('a full table is a 503 that says nothing of the quota, %s', async (_, others, wait) => {
    const limiter = fixedWindow({ name: 'full', limit: 5, window: '1m', maxKeys: 1, whenFull: 'deny' });
    for (let other = 0; limiter.tryAcquire(other); ) other++;
    const { status, headers } = await get(await serve([limiter, ...others], { wait }));
    expect([status, headers.ratelimit ?? '']).toEqual([503, expect.not.stringContaining('full')]);
  });

  test('a request that can never pass has no Retry-After', async () => {
    const { status, headers } = await get(await serve([perMinute(0)], { headers: ['draft-11', 'draft-6'] }));
    expect([status, headers['retry-after'], headers['ratelimit-reset']]).toEqual([429, undefined, '0']);
    expect(items(headers.ratelimit)).toEqual([['minute', { r: 0, t: 0 }]]);
  });

  test.each([
    [10, 250, { q: 40, w: 1 }],
    [3, 1500, { q: 4, w: 2 }],
    [1e12, 1, { q: 999_999_999_999_999, w: 1 }],
  ])('%i per %i ms is told in whole seconds', async (limit, window, parameters) => {
    const { headers } = await get(await serve([fixedWindow({ limit, window, maxKeys: 1 })]));
    expect(items(headers['ratelimit-policy'])).toEqual([['default', parameters]]);
  });

  test('any name stays well formed, and none comes twice', async () => {
    const names = ['a"b\\', 'x\r\nSet-Cookie: y', 'größe', '\ud800', 'same', 'same', 'same'];
    const { headers, body } = await get(await serve(names.map((name) => perMinute(0, name))));
    const shown = ['a"b\\', 'x%0D%0ASet-Cookie: y', 'gr%C3%B6%C3%9Fe', '%EF%BF%BD', 'same', 'same-2', 'same-3'];
    for (const field of ['ratelimit', 'ratelimit-policy']) {
      expect(items(headers[field]).map(([name]) => name)).toEqual(shown);
    }
    expect(JSON.parse(body)['violated-policies']).toEqual(shown);
  });

  test('headers: false leaves only Retry-After', async () => {
    const app = await serve([perMinute(1)], { headers: false });
    expect(limitHeaders((await get(app)).headers)).toEqual([]);
    expect(limitHeaders((await get(app)).headers)).toEqual(['retry-after']);
  });

  test('respond replaces the body, and finds the status and headers set', async () => {
    const respond = {
      hono: async (c: Native, grant: Grant) => c.text(`by ${grant.deniedBy}`),
      fetch: async (_: Native, grant: Grant) => new Response(`by ${grant.deniedBy}`),
      koa: async (ctx: Native, grant: Grant) => void Object.assign(ctx, { body: `by ${grant.deniedBy}` }),
      fastify: async (_: Native, reply: Native, grant: Grant) => reply.send(`by ${grant.deniedBy}`),
    }[framework];
    const plain = (_: Native, response: Native, grant: Grant) => response.end(`by ${grant.deniedBy}`);
    const app = await serve([perMinute(1)], { respond: respond ?? plain });
    await get(app);
    expect(await get(app)).toMatchObject({ status: 429, body: 'by minute', headers: { 'retry-after': '60' } });
  });

  test.each([
    ['an object', () => ({ error: 'slow down' })],
    ['text, later', async () => 'slow down'],
  ])('a respond that returns %s does not leave the request hanging', async (_, respond) => {
    const app = await serve([perMinute(0)], { respond });
    const isSent = framework === 'fastify' || framework === 'koa';
    const { status, body } = await get(app);
    expect([status, body.includes('slow down'), body.includes('result of respond')]).toEqual([
      isSent ? 429 : 500,
      true,
      !isSent,
    ]);
  });
});
