import { describe, expect, it } from 'vitest';
import { seededRandom } from '../seeded.js';
import {
  type Backend,
  BUCKETS,
  countPassing,
  HOUR_MS,
  KINDS,
  type Kind,
  type Limiter,
  open,
  passes,
  passesAt,
  remaining,
  rounds,
  WINDOWS,
} from './backend.js';

function settleCases(backend: Backend, kind: Kind): void {
  it.each([
    [250, 750],
    [0, 1000],
    [600, 400],
    [900, 100],
    [1500, 0],
  ])('settles 600 of 1000 to %i, once', async (actualCost, left) => {
    const { limiter } = await open(backend, kind, { limit: 1000, window: 60_000 });
    const reservation = await limiter.reserve('k', 600);
    expect(reservation).toMatchObject({ allowed: true, remaining: 400 });
    await reservation.settle(actualCost);
    await reservation.settle(100);
    expect(await remaining(limiter)).toBe(left);
  });

  it.each([0, 9])('ignores a settle to %i on a denial', async (actualCost) => {
    const { limiter } = await open(backend, kind, { limit: 10, window: 60_000 });
    await limiter.consume('k', 8);
    await (await limiter.reserve('k', 5)).settle(actualCost);
    expect(await remaining(limiter)).toBe(2);
  });

  it('charges the true cost of a reservation of 0', async () => {
    const { limiter } = await open(backend, kind, { limit: 10, window: 60_000 });
    await (await limiter.reserve('k', 0)).settle(4);
    expect(await remaining(limiter)).toBe(6);
  });

  it('charges an excess at the time of the settle', async () => {
    const { limiter, clock } = await open(backend, kind, { limit: 10, window: 1000 });
    const reservation = await limiter.reserve('k', 2);
    await clock.set(5000);
    await reservation.settle(5);
    expect(await remaining(limiter)).toBe(7);
  });
}

function lateRefundCases(backend: Backend, kind: Kind): void {
  const TEN = { limit: 10, window: 1000 };

  describe.each(['reserve', 'acquire'] as const)('after %s', (verb) => {
    const charge = (limiter: Limiter) =>
      verb === 'reserve' ? limiter.reserve('k', 10) : limiter.acquire('k', { cost: 10 });

    it.each(['rest', 'reset'])('is void after a %s', async (event) => {
      const { limiter, clock } = await open(backend, kind, TEN);
      const reservation = await charge(limiter);
      await (event === 'rest' ? clock.set(1000) : limiter.reset('k'));
      expect(await passes(limiter, 10)).toBe(true);
      await reservation.settle(0);
      expect(await passes(limiter)).toBe(false);
    });
  });

  it('lets nothing extra through, however many were saved up', async () => {
    const { limiter, clock } = await open(backend, kind, TEN);
    const saved = [];
    for (let second = 1; second <= 30; second++) {
      saved.push(await limiter.reserve('k', 10));
      await clock.set(second * 1000);
    }
    let passed = await countPassing(limiter, 11);
    for (const reservation of saved) {
      await reservation.settle(0);
      if (await passes(limiter)) passed++;
    }
    expect([saved.every(({ allowed }) => allowed), passed]).toEqual([true, 10]);
  });

  it('is void once its charge has aged away under a block', async () => {
    const { limiter, clock } = await open(backend, kind, TEN);
    const [old, other] = [await limiter.reserve('k', 10), await limiter.reserve('k', 0)];
    await limiter.block('k', 1500);
    await clock.set(1450);
    await other.settle(10);
    await old.settle(0);
    await clock.set(1500);
    expect(await passes(limiter)).toBe(false);
  });
}

function blockCases(backend: Backend, kind: Kind): void {
  it('blocks one key until the block ends, and never shortens it', async () => {
    const subject = await open(backend, kind, { limit: 10, window: 1000 });
    const { limiter } = subject;
    await limiter.block('k', '1 min');
    await limiter.block('k', '1s');
    const blocked = { allowed: false, remaining: 0, retryAfterMs: 60_000, resetAfterMs: 60_000 };
    expect(await limiter.consume('k')).toMatchObject(blocked);
    expect(await passes(limiter, 1, 'other')).toBe(true);
    expect([await passesAt(subject, 59_999), await passesAt(subject, 60_000, 10)]).toEqual([false, true]);
  });

  it('blocks until a date, and not at all for one that has passed', async () => {
    const { limiter, clock } = await open(backend, kind, { limit: 10, window: 1000 });
    // Redis is told a duration, which the machine's clock works out.
    await clock.set(Date.now());
    await limiter.block('k', new Date(Date.now() + HOUR_MS) as never);
    await limiter.block('other', new Date(Date.now() - HOUR_MS) as never);
    expect(Math.abs((await limiter.peek('k')).retryAfterMs - HOUR_MS)).toBeLessThan(30_000);
    expect(await passes(limiter, 1, 'other')).toBe(true);
  });

  it('keeps use under a block, and lets it age', async () => {
    const subject = await open(backend, kind, { limit: 1, window: 10_000 });
    await subject.limiter.consume('k');
    await subject.limiter.block('k', 2000);
    expect((await subject.limiter.peek('k')).retryAfterMs).toBe(10_000);
    expect([await passesAt(subject, 9999), await passesAt(subject, 10_000)]).toEqual([false, true]);
  });

  it('keeps a block through a refund', async () => {
    const { limiter } = await open(backend, kind, { limit: 1, window: 1000 });
    const reservation = await limiter.reserve('k');
    await limiter.block('k', 5000);
    await reservation.settle(0);
    expect(await limiter.peek('k')).toMatchObject({ allowed: false, retryAfterMs: 5000 });
  });

  it('forgets the use and the block of one key on reset', async () => {
    const { limiter } = await open(backend, kind, { limit: 3, window: 1000 });
    await limiter.consume('k', 3);
    await limiter.consume('other', 3);
    await limiter.block('k', '1h');
    await limiter.reset('k');
    await limiter.reset('never seen');
    expect([await countPassing(limiter, 4), await countPassing(limiter, 4, 'other')]).toEqual([3, 0]);
  });

  it('locks out from the first denial, and later denials do not extend that', async () => {
    const subject = await open(backend, kind, { limit: 10, window: 1000, blockFor: 60_000 });
    expect(await passesAt(subject, 500, 10)).toBe(true);
    expect(await subject.limiter.consume('k')).toMatchObject({ allowed: false, remaining: 0, retryAfterMs: 60_000 });
    const answers: boolean[] = [];
    for (const timeMs of [30_000, 60_499, 60_500]) answers.push(await passesAt(subject, timeMs));
    expect(answers).toEqual([false, false, true]);
  });

  it('does not lock out for a peek or an impossible cost', async () => {
    const subject = await open(backend, kind, { limit: 10, window: 1000, blockFor: 60_000 });
    await subject.limiter.consume('k', 10);
    expect((await subject.limiter.peek('k')).allowed).toBe(false);
    expect(await passes(subject.limiter, 11)).toBe(false);
    expect(await passesAt(subject, 1000, 10)).toBe(true);
  });
}

function windowCases(backend: Backend, kind: Kind): void {
  it('does not refund into a later window', async () => {
    const subject = await open(backend, kind, { limit: 2, window: 1000 });
    const reservation = await subject.limiter.reserve('k');
    expect(await passesAt(subject, 1000, 2)).toBe(true);
    await subject.clock.set(1100);
    await reservation.settle(0);
    expect(await passes(subject.limiter)).toBe(false);
  });

  it('forgets an excess as the window moves on', async () => {
    const subject = await open(backend, kind, { limit: 10, window: 1000 });
    await (await subject.limiter.reserve('k', 10)).settle(35);
    expect([await passesAt(subject, 999), await passesAt(subject, 1000, 10)]).toEqual([false, true]);
  });
}

function bucketCases(backend: Backend, kind: Kind): void {
  it('refunds up to full and no further', async () => {
    const { limiter, clock } = await open(backend, kind, { limit: 10, window: 1000 });
    const reservation = await limiter.reserve('k', 8);
    await clock.set(500);
    await reservation.settle(0);
    expect(await countPassing(limiter, 16)).toBe(10);
  });

  it('refunds no more than if the true cost had been charged at first', async () => {
    const subject = await open(backend, kind, { limit: 100, window: 60_000 });
    const reservation = await subject.limiter.reserve('k', 100);
    expect(await passesAt(subject, 59_400, 99)).toBe(true);
    await reservation.settle(0);
    expect(await countPassing(subject.limiter, 3)).toBe(1);
  });

  it('refunds in whole to a key that has stayed busy, however late', async () => {
    const subject = await open(backend, kind, { limit: 100, window: 1000 });
    const reservation = await subject.limiter.reserve('k', 50);
    await passes(subject.limiter, 50);
    for (let step = 1; step <= 40; step++) expect(await passesAt(subject, step * 300, 30)).toBe(true);
    await reservation.settle(0);
    expect(await remaining(subject.limiter)).toBe(50);
  });

  it('refunds in whole what it charged after a quiet spell', async () => {
    const subject = await open(backend, kind, { limit: 100, window: 1000 });
    await subject.limiter.reserve('k', 10);
    await subject.clock.set(90);
    const reservation = await subject.limiter.reserve('k', 99);
    for (let step = 1; step <= 20; step++) expect(await passesAt(subject, 90 + step * 100, 10)).toBe(true);
    await reservation.settle(19);
    expect(await remaining(subject.limiter)).toBe(80);
  });

  it('refunds any number of charges made at once, in any order', async () => {
    const { limiter } = await open(backend, kind, { limit: 60, window: 60_000 });
    const reservations = [];
    while (reservations.length < 60) reservations.push(await limiter.reserve('k'));
    for (let index = 0; index < 60; index++) await reservations[(index * 37) % 60].settle(0);
    expect(await remaining(limiter)).toBe(60);
  });

  it.each([1, 2, 3])('stays at or a little under the true costs with many calls open, seed %i', async (seed) => {
    const [limit, windowMs] = [2000, 20_000];
    const { limiter, clock } = await open(backend, kind, { limit, window: windowMs });
    const random = seededRandom(seed);
    const calls: { atMs: number; cost: number; settle?(cost: number): unknown }[] = [];
    const gaps = [];
    for (let step = 0, nowMs = 0; step < rounds(backend, 400); step++) {
      nowMs += random(20) === 0 ? random(3000) : random(120);
      await clock.set(nowMs);
      const reservation = await limiter.reserve('k', 50);
      if (reservation.allowed) calls.push({ atMs: nowMs, cost: 50, settle: reservation.settle });
      const unsettled = calls.filter(({ settle }) => settle);
      const ending = unsettled[random(unsettled.length + 4)];
      if (ending?.settle) {
        ending.cost = random(25);
        await ending.settle(ending.cost);
        ending.settle = undefined;
      }
      // The level had each cost been right from the start, in tokens times milliseconds.
      let [level, lastMs] = [0, 0];
      for (const { atMs, cost } of [...calls, { atMs: nowMs, cost: 0 }]) {
        level = Math.max(0, level - (atMs - lastMs) * limit) + cost * windowMs;
        lastMs = atMs;
      }
      gaps.push(limit - Math.ceil(level / windowMs) - (await remaining(limiter)));
    }
    expect(Math.min(...gaps)).toBe(0);
    expect(gaps.reduce((sum, gap) => sum + gap) / gaps.length).toBeLessThan(limit / 10);
  });

  it('voids a refund once another has brought the key to rest', async () => {
    const { limiter, clock } = await open(backend, kind, { limit: 10, window: 1000 });
    const [first, second] = [await limiter.reserve('k', 5), await limiter.reserve('k', 5)];
    await clock.set(500);
    await first.settle(0);
    expect(await passes(limiter, 10)).toBe(true);
    await second.settle(0);
    expect(await passes(limiter)).toBe(false);
  });

  it('carries an excess as a debt', async () => {
    const subject = await open(backend, kind, { limit: 10, window: 1000 });
    await (await subject.limiter.reserve('k', 10)).settle(35);
    expect(await subject.limiter.peek('k')).toMatchObject({ remaining: 0, retryAfterMs: 2600, resetAfterMs: 3500 });
    expect([await passesAt(subject, 2599), await passesAt(subject, 2600)]).toEqual([false, true]);
  });
}

export function correctionCases(backend: Backend): void {
  describe.each(KINDS)('%s settle', (kind) => settleCases(backend, kind));
  describe.each(KINDS)('%s late refund', (kind) => lateRefundCases(backend, kind));
  describe.each(KINDS)('%s block', (kind) => blockCases(backend, kind));
  describe.each(WINDOWS)('%s', (kind) => windowCases(backend, kind));
  describe.each(BUCKETS)('%s', (kind) => bucketCases(backend, kind));

  it.each(['slidingWindow', 'slidingLog'] as const)('%s refunds the hit that was charged', async (kind) => {
    const subject = await open(backend, kind, { limit: 4, window: 1000 });
    const reservation = await subject.limiter.reserve('k', 2);
    await passesAt(subject, 500, 2);
    await reservation.settle(0);
    await subject.clock.set(1000);
    expect(await subject.limiter.peek('k')).toMatchObject({ remaining: 2, resetAfterMs: 500 });
  });
}
