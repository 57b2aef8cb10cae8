import { describe, expect, it } from 'vitest';
import {
  type Backend,
  BUCKETS,
  countPassing,
  HOUR_MS,
  KINDS,
  type Kind,
  type Limiter,
  open,
  optionsFor,
  passes,
  remaining,
  setLimit,
  WINDOWS,
} from './backend.js';

/** A limiter of 10 a window, and its views at other limits. */
async function tenants(backend: Backend, kind: Kind, options: { window?: number; blockFor?: number } = {}) {
  const room = kind === 'slidingLog' && { maxLimit: 100 };
  const subject = await open(backend, kind, { limit: 10, window: HOUR_MS, ...room, ...options });
  return { ...subject, subject, at: (limit: number): Limiter => subject.limiter.with(optionsFor(kind, { limit })) };
}

const codeOf = (call: Promise<unknown>) => call.then(() => 'passed').catch((error) => error.code);

function countCases(backend: Backend, kind: Kind): void {
  it('gives each key the limit of its view', async () => {
    const { limiter, at } = await tenants(backend, kind);
    const counts = [await countPassing(at(3), 12, 'a'), await countPassing(at(30), 40, 'b')];
    expect([...counts, await countPassing(limiter, 12, 'c')]).toEqual([3, 30, 10]);
    expect(await at(30).peek('b')).toMatchObject({ allowed: false, capacity: 30, remaining: 0 });
    expect(at(3).name).toBe(limiter.name);
  });

  it('keeps what a key has used, however its limit goes up and down', async () => {
    const { limiter, at } = await tenants(backend, kind);
    await at(50).consume('k', 20);
    for (const view of [at(5), limiter, at(0), at(20)]) expect(await passes(view)).toBe(false);
    expect([await remaining(at(21)), await countPassing(at(25), 9), await remaining(at(50))]).toEqual([1, 5, 25]);
  });

  it('is not touched by an update, unless it leaves the limit to the limiter', async () => {
    const { limiter, subject, at } = await tenants(backend, kind);
    const [own, following] = [at(30), limiter.with({})];
    setLimit(subject, kind, 0);
    expect([await countPassing(own, 40), await passes(following, 1, 'other')]).toEqual([30, false]);
  });

  it('shares blocks and resets with the limiter', async () => {
    const { limiter, at } = await tenants(backend, kind);
    await at(30).block('k', '1 min');
    expect([await passes(limiter), await passes(at(50))]).toEqual([false, false]);
    await at(2).reset('k');
    expect(await countPassing(limiter, 12)).toBe(10);
  });

  it('locks a key out of every view when one refuses it', async () => {
    const { limiter, at } = await tenants(backend, kind, { blockFor: 60_000 });
    expect([await countPassing(at(2), 3), await passes(limiter)]).toEqual([2, false]);
  });

  it('settles under its own limit', async () => {
    const { at } = await tenants(backend, kind);
    await (await at(50).reserve('k', 40)).settle(15);
    await (await at(50).reserve('k', 10)).settle(30);
    expect(await remaining(at(50))).toBe(5);
  });

  it('judges concurrent calls each by its own view', async () => {
    const { at } = await tenants(backend, kind);
    const decisions = await Promise.all([2, 2, 2, 4, 4, 4].map((limit) => at(limit).consume('k')));
    expect(decisions.map(({ allowed }) => allowed)).toEqual([true, true, false, true, true, false]);
  });

  it('passes or fails with the other rules of a request', async () => {
    const [first, second] = [await tenants(backend, kind), await tenants(backend, 'fixedWindow')];
    const claims = [first.at(30), second.at(24)].map((limiter) => ({ limiter, key: 'k', cost: 12 }));
    const verdicts = [];
    for (let call = 0; call < 3; call++) verdicts.push((await backend.chargeAll(claims)).allowed);
    expect([verdicts, await remaining(first.at(30))]).toEqual([[true, true, false], 6]);
  });

  it('waits by its own numbers, and is closed with its limiter', async () => {
    const { limiter, at } = await tenants(backend, kind);
    expect(await codeOf(at(3).acquire('k', { cost: 4 }))).toBe('ERR_COST_TOO_HIGH');
    expect(await at(40).acquire('k', { cost: 40 })).toMatchObject({ allowed: true, capacity: 40 });
    const waiter = codeOf(at(41).acquire('k', { cost: kind === 'leakyBucket' ? 1 : 2 }));
    await limiter.close();
    expect([await waiter, await codeOf(at(90).acquire('new'))]).toEqual(['ERR_CLOSED', 'ERR_CLOSED']);
  });

  it.each([
    [{ limit: -1 }, /limit: -1/],
    [{ limit: null }, /limit: null/],
    [{ limit: 1.5 }, /limit: 1\.5/],
    [{ limt: 5 }, /'limt'/],
    [5, /: 5\./],
    [Promise.resolve({ limit: 5 }), /a promise.*Await/],
    [new Map([['limit', 5]]), /an object with/],
    kind === 'fixedWindow' ? [{ resetAt: new Date(Number.NaN) }, /resetAt/] : [{ resetAt: 1 }, /'resetAt'/],
    kind === 'slidingLog' ? [{ limit: 101 }, /maxLimit/] : [{ limit: 1e12 + 1 }, /limit/],
  ])('refuses %o by name', async (numbers, message) => {
    const { limiter } = await tenants(backend, kind);
    const error = { code: 'ERR_INVALID_OPTION', message: expect.stringMatching(message) };
    expect(() => limiter.with(numbers as never)).toThrow(expect.objectContaining(error));
  });
}

function bucketCases(backend: Backend, kind: Kind): void {
  it('refills at the rate of the last call that tried to charge it', async () => {
    const { clock, at } = await tenants(backend, kind, { window: 1000 });
    await at(100).consume('k', 100);
    await clock.set(100);
    expect(await at(10).consume('k')).toMatchObject({ allowed: false, resetAfterMs: 9000 });
    await clock.set(1100);
    expect(await remaining(at(100))).toBe(20);
  });

  it('keeps its rate through a peek and a limit of 0, and peeks as it would consume', async () => {
    const { clock, at } = await tenants(backend, kind, { window: 1000 });
    await at(10).consume('k', 10);
    expect(await at(100).peek('k', 100)).toMatchObject({ allowed: false, retryAfterMs: 100 });
    await at(0).consume('k');
    await clock.set(500);
    expect(await remaining(at(10))).toBe(5);
  });

  it("keeps a view's rate through an update of the limiter", async () => {
    const { clock, at, subject } = await tenants(backend, kind, { window: 1000 });
    await at(20).consume('k', 20);
    setLimit(subject, kind, 1000);
    await clock.set(500);
    expect(await remaining(at(20))).toBe(10);
  });
}

function resetAtCases(backend: Backend): void {
  it('ends the window that a call opens, and never makes one that is open longer', async () => {
    const { limiter, clock } = await tenants(backend, 'fixedWindow');
    const until = (resetAtMs: number) => limiter.with({ limit: 2, resetAt: new Date(resetAtMs) });
    const endMs = 40 * 24 * HOUR_MS;
    expect(await until(endMs).consume('k')).toMatchObject({ allowed: true, resetAfterMs: endMs });
    expect(await limiter.consume('k')).toMatchObject({ allowed: true, resetAfterMs: endMs });
    await clock.set(endMs - 1);
    expect(await until(2 * endMs).consume('k')).toMatchObject({ allowed: false, retryAfterMs: 1 });
    await clock.set(endMs);
    expect(await until(2 * endMs).consume('k', 2)).toMatchObject({ allowed: true, resetAfterMs: endMs });
  });

  it.each([{ window: '30d' }, { calendar: 'month' }])(
    'admits one limit in a period that a late call opened, with %o',
    async (rule) => {
      const { limiter, clock } = await backend.create('fixedWindow', { limit: 100, ...rule } as never);
      const [oldEndMs, newEndMs] = ['2026-01-15', '2026-02-15'].map(Date.parse);
      await clock.set(oldEndMs + 30_000);
      let passed = Number(await passes(limiter.with({ resetAt: oldEndMs })));
      for (const timeMs of [oldEndMs + 60_000, newEndMs - 1]) {
        await clock.set(timeMs);
        for (const cost of [99, 1]) if (await passes(limiter.with({ resetAt: newEndMs }), cost)) passed += cost;
      }
      await clock.set(newEndMs);
      expect([passed, await remaining(limiter)]).toEqual([100, 100]);
    },
  );

  it('brings the end forward on a denied call, but not on a peek, and keeps the use', async () => {
    const { limiter, clock } = await backend.create('fixedWindow', { limit: 1000, calendar: 'month' } as never);
    const [nowMs, midnightMs, monthEndMs] = ['2026-03-02T12:00Z', '2026-03-03', '2026-04-01'].map(Date.parse);
    await clock.set(nowMs);
    await limiter.with({ resetAt: monthEndMs }).consume('k', 1000);
    const daily = limiter.with({ limit: 10, resetAt: midnightMs });
    const refusal = { allowed: false, remaining: 0, retryAfterMs: 12 * HOUR_MS };
    expect(await daily.peek('k')).toMatchObject(refusal);
    expect((await limiter.peek('k')).retryAfterMs).toBe(monthEndMs - nowMs);
    expect(await daily.consume('k')).toMatchObject(refusal);
    await clock.set(midnightMs);
    expect(await countPassing(limiter.with({ limit: 10, resetAt: midnightMs + 24 * HOUR_MS }), 11)).toBe(10);
  });

  it('is read from a getter, and throws in seconds', async () => {
    const { limiter, clock } = await tenants(backend, 'fixedWindow');
    await clock.set(Date.UTC(2026, 0));
    class Row {
      limit = 3;
      get resetAt() {
        return Date.UTC(2026, 0) + 5000;
      }
    }
    expect(await limiter.with(new Row()).consume('k')).toMatchObject({ capacity: 3, resetAfterMs: 5000 });
    for (const resetAt of [1_800_000_000, '1800000000', new Date(1_800_000_000)]) {
      expect(() => limiter.with({ resetAt })).toThrow(/resetAt.*seconds/);
    }
  });

  it.each([-1, 0])('is ignored %i ms from now', async (fromNowMs) => {
    const { limiter, clock } = await tenants(backend, 'fixedWindow');
    await clock.set(5000);
    const view = limiter.with({ resetAt: 5000 + fromNowMs });
    expect(await view.consume('k')).toMatchObject({ resetAfterMs: HOUR_MS });
  });
}

export function viewCases(backend: Backend): void {
  describe.each(KINDS)('%s', (kind) => countCases(backend, kind));
  describe.each(BUCKETS)('%s', (kind) => bucketCases(backend, kind));
  describe('resetAt', () => resetAtCases(backend));

  it.each([
    [undefined, undefined, 30],
    [20, undefined, 20],
    [20, null, 20],
    [20, 5, 5],
  ])('gives a bucket with burst %s, seen with limit 30 and burst %s, a burst of %i', async (own, burst, capacity) => {
    const { limiter } = await backend.create('tokenBucket', { limit: 10, window: HOUR_MS, burst: own });
    expect(await limiter.with({ limit: '30', burst }).peek('k')).toMatchObject({ capacity });
  });

  it('reads a burst that is a getter of its class', async () => {
    const { limiter } = await backend.create('tokenBucket', { limit: 10, window: HOUR_MS });
    class Row {
      limit = 30;
      get burst() {
        return 4;
      }
    }
    expect(await limiter.with(new Row()).peek('k')).toMatchObject({ capacity: 4 });
  });

  it.each(WINDOWS)("does not queue a %s's other callers behind a lower view", async (kind) => {
    const { limiter, at } = await tenants(backend, kind);
    await limiter.consume('k', 8);
    const batch = codeOf(at(8).acquire('k'));
    expect(await limiter.acquire('k')).toMatchObject({ remaining: 1 });
    await limiter.reset('k');
    expect(await batch).toBe('passed');
  });
}
