// Values as environment variables and databases give them. The conformance suite has those that every store takes.
import { describe, expect, it } from 'vitest';
import { acquireAll, concurrency, reserveAll } from 'weirgate';
import { WeirgateStore } from 'weirgate/express-rate-limit';
import { perMinute } from '../http/client.js';
import { serve } from '../http/core.js';
import { ENGINES, limiterError, rateLimiter } from './limiters.js';

describe.each(ENGINES)('bigint keys and costs as digits, %s', (engine) => {
  it('serve in tryAcquire, batches and claims', async () => {
    const { limiter } = rateLimiter('tokenBucket', { limit: 10, window: '1h', engine });
    const claims = (cost: string) => [42n, 42].map((key) => ({ limiter, key, cost }));
    expect(limiter.tryAcquire(42n, '2')).toBe(true);
    expect([...limiter.tryAcquireMany([42n, 42, '42'])]).toEqual([1, 1, 1]);
    expect(reserveAll(claims('6')).retryAfterMs).toBe(Infinity);
    (await acquireAll(claims('2'))).reservations[0].settle('1');
    expect(limiter.peek('42').remaining).toBe(2);
  });

  it('serve for permits', async () => {
    const limiter = concurrency({ limit: 10, maxKeys: 10, engine });
    const permits = [limiter.tryAcquire(42n, '2'), await limiter.acquire(42n, { cost: '3' })];
    expect(await limiter.run(42n, () => limiter.inFlight('42'), { cost: '4' })).toBe(9);
    for (const permit of permits) permit?.release();
    expect(limiter.inFlight(42n)).toBe(0);
  });
});

it("a rule's cost function may give digits", async () => {
  const limiter = perMinute(10);
  await serve({ rules: [{ limiter, key: () => 'k', cost: () => '3' }] })();
  expect(limiter.peek('k').remaining).toBe(7);
});

it("a boolean option takes 'true' and 'false', and no other text", async () => {
  const status = async (shadow: string) => (await serve({ rules: [{ limiter: perMinute(0) }], shadow })()).status;
  expect([await status('true'), await status('false')]).toEqual([200, 429]);
  await expect(status('no')).rejects.toEqual(limiterError('ERR_INVALID_OPTION', 'shadow', 'no'));
});

it.each([
  ['true', [200, 200]],
  ['false', [200, 429]],
])("trustProxy takes '%s'", async (trustProxy, expected) => {
  const send = serve({ rules: [{ limiter: perMinute(1) }], trustProxy });
  const status = async (address: string) => (await send({ headers: { 'x-forwarded-for': address } })).status;
  expect([await status('198.51.100.1'), await status('198.51.100.2')]).toEqual(expected);
});

it('an option named in milliseconds takes digits, and a duration still does not', () => {
  const store = new WeirgateStore({ name: 'digits', windowMs: '60000' });
  store.init({ windowMs: '60000' as never });
  expect(() => store.init({ windowMs: 60 })).toThrow(limiterError('ERR_INVALID_OPTION', '60000'));
  expect(() => rateLimiter('fixedWindow', { limit: 1, window: '60000' })).toThrow(limiterError('ERR_INVALID_OPTION'));
});

describe('a lone capital M', () => {
  const create = (window: string) => rateLimiter('fixedWindow', { limit: 1, window }).limiter;

  it.each(['1M', '1 M', ' 12M '])('throws in %j, since it may mean months', (duration) => {
    expect(() => create(duration)).toThrow(limiterError('ERR_INVALID_OPTION', "'min'", "calendar: 'month'"));
    expect(() => create('1s').block('k', duration)).toThrow(limiterError('ERR_INVALID_ARGUMENT', "'min'"));
  });

  it.each(['1m', '1 MIN', '60000MS'])('is not seen in %j', (window) => {
    expect(create(window).consume().resetAfterMs).toBe(60_000);
  });
});
