// `withRateLimit` with no server around it. The suite in test/http runs it on one.
import { Hono } from 'hono';
import { expect, test } from 'vitest';
import { grantOf, withRateLimit } from 'weirgate/fetch';
import { rateLimit } from 'weirgate/hono';
import { limiterError } from '../api/limiters.js';
import { items, perMinute, warningCodes } from '../http/client.js';
import { permits } from './upstream.js';

const ok = () => new Response('ok');
const from = (address?: string) =>
  new Request('http://127.0.0.1/', { headers: address ? { 'x-forwarded-for': address } : {} });

test.each([{}, { trustProxy: 1 }])('with no address and no key it throws, under %j', async (options) => {
  const limiter = perMinute(1);
  const handler = withRateLimit({ rules: [{ limiter }], ...options }, ok);
  await expect(handler(from())).rejects.toEqual(limiterError('ERR_INVALID_OPTION', 'no client address', 'trustProxy'));
  expect(limiter.stats().allowed).toBe(0);
  expect((await withRateLimit({ rules: [{ limiter, key: () => 'user' }] }, ok)(from())).status).toBe(200);
});

test("Hono's adapter counts such requests as one, and warns", async () => {
  const warnings = warningCodes();
  const app = new Hono().use(rateLimit({ rules: [{ limiter: perMinute(1) }] })).get('/', ok);
  expect([(await app.request('/')).status, (await app.request('/')).status]).toEqual([200, 429]);
  await expect.poll(() => warnings).toEqual(['WEIRGATE_NO_ADDRESS']);
});

test.each([
  ['a proxy', (address) => [from(address)], { trustProxy: 1 }],
  ['Deno', (hostname) => [from(), { remoteAddr: { hostname } }], {}],
  ['Bun', (address) => [from(), { requestIP: () => ({ address }) }], {}],
])('the address can come from %s', async (_, argumentsFor, options) => {
  const handler = withRateLimit({ rules: [{ limiter: perMinute(1) }], ...options }, ok);
  const statuses = [];
  for (const last of [1, 2, 1]) statuses.push((await handler(...argumentsFor(`192.0.2.${last}`))).status);
  expect(statuses).toEqual([200, 200, 429]);
});

test('further arguments pass through, the handler sees its grant, and immutable headers are added to', async () => {
  const handler = withRateLimit(
    { rules: [{ limiter: perMinute(5), key: 'all' }] },
    (request, context: { to: string }) =>
      Response.redirect(`http://127.0.0.1/${context.to}/${grantOf(request).reservations[0].remaining}`),
  );
  const { headers } = await handler(from(), { to: 'a' });
  expect([headers.get('location'), headers.get('ratelimit')]).toEqual(['http://127.0.0.1/a/4', '"minute";r=4;t=60']);
});

test('a handler that throws or gives nothing frees its permit, and a failure is settled as a 500', async () => {
  const [limiter, quota] = [permits(), perMinute(5)];
  const settle = (_request, _response, status) => (status === 500 ? 0 : 1);
  const rules = [
    { limiter, key: 'all' },
    { limiter: quota, key: 'all', settle },
  ];
  await expect(withRateLimit({ rules }, () => Promise.reject(new Error('broken')))(from())).rejects.toThrow('broken');
  expect([limiter.inFlight('all'), quota.peek('all').remaining]).toEqual([0, 5]);
  expect([await withRateLimit({ rules }, () => undefined)(from()), limiter.inFlight('all')]).toEqual([undefined, 0]);
});

test('under a cap, a body of text passes, and one that has been read is left as it is', async () => {
  const rules = [{ limiter: permits(), key: 'all' }];
  const events = await withRateLimit({ rules }, () => new Response(ReadableStream.from(['data: 1\n\n'])))(from());
  expect((await events.body.getReader().read()).value).toBe('data: 1\n\n');
  const used = ok();
  await used.text();
  expect(await withRateLimit({ rules, wait: '20s' }, () => used)(from())).toBe(used);
});

test('draft 12 tells what is available, for how long and at what cost', async () => {
  const rules = [
    { limiter: perMinute(5), key: 'all', cost: 3 },
    { limiter: permits(2), key: 'all' },
  ];
  const handler = withRateLimit({ rules, headers: 'draft-12' }, () => new Response(null));
  const [{ headers }, refused] = [await handler(from()), await handler(from())];
  expect(items(headers.get('ratelimit'))).toEqual([
    ['minute', { a: 2, w: 60, c: 3 }],
    ['default', { a: 1 }],
  ]);
  expect(items(headers.get('ratelimit-policy'))[0]).toEqual(['minute', { q: 5, w: 60 }]);
  expect([refused.status, refused.headers.get('retry-after')]).toEqual([429, '60']);
  expect(() => withRateLimit({ rules, headers: ['draft-11', 'draft-12'] }, ok)).toThrow('only one of');
});
