import { inspect } from 'node:util';
import { afterEach, describe, expect, it } from 'vitest';
import { acquireAll, concurrency, manualClock, reserveAll } from 'weirgate';
import { ENGINES, limiterError, rateLimiter } from './limiters.js';

const NOT_KEYS = [null, 0.5, NaN, Infinity, 2 ** 53, true, {}, ['a'], Symbol('a'), Buffer.from('a'), () => 'a'];
const NOT_COSTS = [null, -1, 0.5, NaN, Infinity, '1.5', '', 1n, true, { cost: 1 }];

describe.each(ENGINES)('bad arguments, %s', (engine) => {
  const { limiter } = rateLimiter('tokenBucket', { limit: 5, window: 1000, engine });
  const permits = concurrency({ limit: 5, maxKeys: 10, engine });
  const good = { limiter, key: 'good' };

  type Call = (key: never, cost?: never) => unknown;
  const throwing: Record<string, Call> = {
    tryAcquire: (key, cost) => limiter.tryAcquire(key, cost),
    consume: (key, cost) => limiter.consume(key, cost),
    peek: (key, cost) => limiter.peek(key, cost),
    reserve: (key, cost) => limiter.reserve(key, cost),
    reserveAll: (key, cost) => reserveAll([good, { limiter, key, cost }]),
    'tryAcquire of a permit': (key, cost) => permits.tryAcquire(key, cost),
  };
  const throwingOnKey: Record<string, Call> = {
    block: (key) => limiter.block(key, 1000),
    reset: (key) => limiter.reset(key),
    inFlight: (key) => permits.inFlight(key),
  };
  const rejecting: Record<string, Call> = {
    acquire: (key, cost) => limiter.acquire(key, { cost }),
    acquireAll: (key, cost) => acquireAll([good, { limiter, key, cost }]),
    'acquire of a permit': (key, cost) => permits.acquire(key, { cost }),
    run: (key, cost) => permits.run(key, () => {}, { cost }),
  };
  const invalid = (...parts: string[]) => limiterError('ERR_INVALID_ARGUMENT', ...parts);

  afterEach(() => {
    for (const each of [limiter, permits]) expect(each.stats()).toMatchObject({ allowed: 0, denied: 0, keys: 0 });
  });

  it.each(Object.entries({ ...throwing, ...throwingOnKey }))('%s throws on a bad key', (_verb, call) => {
    for (const key of NOT_KEYS) expect(() => call(key as never)).toThrow(invalid('Invalid key'));
    for (const key of [{ token: 'secret' }, ['secret'], Object('secret'), Symbol('secret')]) {
      expect(() => call(key as never)).toThrow(/^(?!.*secret)Invalid key/);
    }
  });

  it.each(Object.entries(throwing))('%s throws on a bad cost', (_verb, call) => {
    for (const cost of NOT_COSTS) expect(() => call('k' as never, cost as never)).toThrow(invalid(inspect(cost)));
  });

  it.each(Object.entries(rejecting))('%s rejects a bad key or cost', async (_verb, call) => {
    for (const key of NOT_KEYS) await expect(call(key as never)).rejects.toEqual(invalid('key'));
    for (const cost of NOT_COSTS) await expect(call('k' as never, cost as never)).rejects.toEqual(invalid('cost'));
  });

  it.each([
    [5, 'options'],
    [null, 'options'],
    [{ timeoutMs: 5 }, 'timeoutMs'],
    [{ timeout: '20' }, 'timeout'],
    [{ timeout: -1 }, 'timeout'],
    [{ signal: null }, 'signal'],
    [{ signal: new AbortController() }, 'signal'],
    [new AbortController().signal, '{ signal }'],
  ])('a wait rejects the options %o', async (options, named) => {
    const error = limiterError('ERR_INVALID_OPTION', named);
    await expect(limiter.acquire('k', options as never)).rejects.toEqual(error);
    await expect(permits.run('k', () => {}, options as never)).rejects.toEqual(error);
    await expect(acquireAll([good], options as never)).rejects.toEqual(error);
  });

  it('acquireAll rejects a cost among its options', async () => {
    await expect(acquireAll([good], { cost: 2 } as never)).rejects.toEqual(limiterError('ERR_INVALID_OPTION', 'cost'));
  });

  it('run rejects a task that is no function, or that stands where the key belongs', async () => {
    await expect(permits.run('k', Promise.resolve() as never)).rejects.toEqual(invalid('task'));
    await expect(permits.run((() => {}) as never, undefined as never)).rejects.toEqual(invalid('after the key'));
  });

  it('block throws on a bad duration', () => {
    for (const duration of [undefined, null, -1, NaN, Infinity, '20', 'for ever']) {
      expect(() => limiter.block('k', duration as never)).toThrow(invalid(`duration: ${inspect(duration)}`));
    }
  });

  it('block throws on a bad date', () => {
    for (const date of [new Date(NaN), new Date(8e15)])
      expect(() => limiter.block('k', date)).toThrow(invalid('end of a block'));
  });

  it('shows no key that was put in the wrong place', async () => {
    const calls = [
      () => limiter.tryAcquireMany('secret' as never),
      () => reserveAll({ limiter, key: 'secret' } as never),
      () => reserveAll([[limiter, 'secret']] as never),
      () => limiter.acquire(undefined, 'secret' as never),
      () => permits.run((() => {}) as never, 'secret' as never),
    ];
    for (const call of calls) await expect((async () => call())()).rejects.toThrow(/^(?!.*secret)Invalid/);
  });

  it('claims must be a list of limiters, keys and costs', async () => {
    const badClaims = [null, limiter, {}, { limiter: {} }, { limiter: limiter.share() }, { limiter, weight: 2 }];
    for (const claims of [undefined, good, ...badClaims.map((claim) => [good, claim])]) {
      expect(() => reserveAll(claims as never)).toThrow(invalid('claim'));
      await expect(acquireAll(claims as never)).rejects.toEqual(invalid('claim'));
    }
    expect(() => reserveAll([limiter] as never)).toThrow('not the bare limiter');
  });

  it('digits alone are told to take a unit', () => {
    expect(() => limiter.block('k', '60000')).toThrow("Expected a unit, as in '60000ms' or '60000s'");
  });
});

it('lets a reservation be settled after a bad settle', () => {
  const { limiter } = rateLimiter('tokenBucket', { limit: 5, window: 1000 });
  const reservation = limiter.reserve('k', 3);
  for (const cost of [...NOT_COSTS, undefined, 1e12 + 1]) {
    expect(() => reservation.settle(cost as never)).toThrow(limiterError('ERR_INVALID_ARGUMENT', 'actualCost'));
  }
  reservation.settle(1);
  expect(limiter.peek('k').remaining).toBe(4);
});

it('leaves a manual clock as it was after a bad time', () => {
  const clock = manualClock(5);
  for (const time of [NaN, Infinity, -6, 1e15, '1s', null, new Date(0)]) {
    for (const move of [manualClock, clock.set, clock.advance]) {
      expect(() => move(time as never)).toThrow(limiterError('ERR_INVALID_ARGUMENT', inspect(time)));
    }
  }
  expect(clock.now()).toBe(5);
});
