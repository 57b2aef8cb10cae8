import { describe, expect, it } from 'vitest';
import { concurrency, reserveAll } from 'weirgate';
import { KINDS_ON_ENGINES, rateLimiter } from './limiters.js';

describe.each(KINDS_ON_ENGINES)('reserveAll on a %s, %s', (kind, engine) => {
  const create = (name: string, limit: number, options = {}) =>
    rateLimiter(kind, { name, limit, window: '1 min', engine, ...options }).limiter;
  const createPermits = (limit: number) => concurrency({ name: 'permits', limit, maxKeys: 10, engine });

  it.each(['first', 'last'])('lets one user not drain the global limit, with their own claim %s', (position) => {
    const [perUser, global] = [create('user', 1), create('global', 10)];
    const passes = (key: string) => {
      const claims = [{ limiter: perUser, key }, { limiter: global }];
      return reserveAll(position === 'first' ? claims : claims.reverse()).allowed;
    };
    expect(Array(20).fill('greedy').filter(passes)).toHaveLength(1);
    expect([...'abcdefghijkl'].filter(passes)).toHaveLength(9);
    expect(perUser.peek('l').remaining).toBe(1);
  });

  it('names all who refuse, with the longest wait, and charges nobody', () => {
    const [short, long, free] = [create('short', 1, { window: '1s' }), create('long', 1), create('free', 1)];
    const permits = createPermits(1);
    for (const limiter of [short, long, permits]) limiter.tryAcquire();
    const grant = reserveAll([short, free, long, permits].map((limiter) => ({ limiter })));
    expect(grant).toMatchObject({ allowed: false, deniedBy: ['short', 'long', 'permits'], retryAfterMs: 60_000 });
    expect(grant.reservations.map(({ retryAfterMs }) => retryAfterMs)).toEqual([1000, 0, 60_000, 0]);
    grant.reservations[1].settle(1);
    grant.cancel();
    expect([free.peek().remaining, long.peek().remaining, permits.inFlight()]).toEqual([1, 0, 1]);
    expect([free.stats().allowed, free.stats().denied, long.stats().denied]).toEqual([0, 0, 1]);
  });

  it('adds up claims on one key', () => {
    const limiter = create('one', 5);
    const claim = (...costs: number[]) => reserveAll(costs.map((cost) => ({ limiter, key: 'k', cost })));
    expect(claim(3, 3)).toMatchObject({ allowed: false, deniedBy: ['one'], retryAfterMs: Infinity });
    expect([claim(2, 1).allowed, claim(1, 2).allowed, limiter.peek('k').remaining]).toEqual([true, false, 2]);
  });

  it.each([4, 30])('finds the claims on one key among %i others', (count) => {
    const limiter = create('one', 1);
    const others = Array.from({ length: count }, (_, key) => ({ limiter, key }));
    const { reservations } = reserveAll([{ limiter, key: 'k' }, ...others, { limiter, key: 'k' }]);
    expect(reservations.map(({ allowed }) => allowed)).toEqual([false, ...others.map(() => true), false]);
  });

  it('starts the lockout of a limiter that refuses, and of no other', () => {
    const [tight, loose] = [create('tight', 1, { blockFor: '1h' }), create('loose', 5, { blockFor: '1h' })];
    tight.consume();
    expect(reserveAll([{ limiter: loose }, { limiter: tight }]).retryAfterMs).toBe(3_600_000);
    expect(loose.peek().remaining).toBe(5);
  });

  it.each([
    [['release'], 4],
    [['cancel'], 10],
    [['release', 'cancel'], 4],
    [['cancel', 'release', 'cancel'], 10],
  ] as const)('after an excess and %j leaves %i', (verbs, remaining) => {
    const [limiter, permits] = [create('rate', 11), createPermits(3)];
    limiter.consume();
    permits.tryAcquire();
    const grant = reserveAll([
      { limiter, cost: 4 },
      { limiter: permits, cost: 2 },
    ]);
    grant.reservations[0].settle(6);
    grant.reservations[1].settle(0);
    expect(permits.inFlight()).toBe(3);
    for (const verb of verbs) grant[verb]();
    expect([limiter.peek().remaining, permits.inFlight()]).toEqual([remaining, 1]);
  });

  it('releases at the end of a `using` block, and can be settled afterwards', () => {
    const [limiter, permits] = [create('rate', 10), createPermits(1)];
    const work = () => {
      using grant = reserveAll([{ limiter, cost: 4 }, { limiter: permits }]);
      return grant.reservations[0];
    };
    const { settle } = work();
    expect([limiter.peek().remaining, permits.inFlight()]).toEqual([6, 0]);
    settle(1);
    expect(limiter.peek().remaining).toBe(9);
  });
});
