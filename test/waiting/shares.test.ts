// Fair shares between tenants, on simulated time.
import { setImmediate as nextTurn } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { acquireAll, concurrency, leakyBucket, manualClock, slidingWindow, tokenBucket } from 'weirgate';
import { eventually, perMinute } from '../http/client.js';
import { serve } from '../http/core.js';
import type { Native } from '../http/frameworks.js';
import { Timeline } from './timeline.js';

type Tenant = { everyMs: number; weight?: number; cost?: number; fromMs?: number };
const STEP_MS = 5;
const HOLD_MS = 100;

/** Each passes 200 a second. */
const LIMITERS = {
  concurrency: (clock) => concurrency({ limit: 20, clock, maxKeys: 20 }),
  tokenBucket: (clock) => tokenBucket({ limit: 200, window: '1s', burst: 5, clock, maxKeys: 20 }),
  slidingWindow: (clock) => slidingWindow({ limit: 20, window: 100, clock, maxKeys: 20 }),
  leakyBucket: (clock) => leakyBucket({ limit: 200, window: '1s', capacity: 150, clock, maxKeys: 20 }),
};

const WAYS = {
  acquire: (limiter, options) => limiter.acquire('all', options),
  acquireAll: (limiter, { cost, ...options }, perTenant) =>
    acquireAll(
      [
        { limiter: perTenant, key: options.tenant },
        { limiter, key: 'all', cost },
      ],
      options,
    ),
};

describe.each(Object.keys(LIMITERS))('on a %s', (kind) => {
  describe.each(Object.keys(WAYS))('by %s', (way) => {
    /** For each tenant, the cost that it asked for and got in the last 3 s of 4. */
    async function run(tenants: Tenant[]) {
      const clock = manualClock();
      const [limiter, perTenant] = [LIMITERS[kind](clock), concurrency({ limit: 1000, clock, maxKeys: 20 })];
      const totals = tenants.map(() => ({ asked: 0, got: 0 }));
      const releases = new Map<number, Native[]>();
      for (let nowMs = 0; nowMs < 4000; nowMs += STEP_MS, clock.advance(STEP_MS)) {
        for (const held of releases.get(nowMs) ?? []) held.release?.();
        tenants.forEach(({ everyMs, weight, cost = 1, fromMs = 0 }, tenant) => {
          const calls =
            nowMs < fromMs ? 0 : everyMs < STEP_MS ? STEP_MS / everyMs : Number((nowMs + tenant * 20) % everyMs === 0);
          for (let call = 0; call < calls; call++) {
            if (nowMs >= 1000) totals[tenant].asked += cost;
            const hold = (held: Native) => {
              if (clock.now() >= 1000) totals[tenant].got += cost;
              releases.set(clock.now() + HOLD_MS, [...(releases.get(clock.now() + HOLD_MS) ?? []), held]);
            };
            WAYS[way](limiter, { tenant, weight, cost, timeout: '1s' }, perTenant).then(hold, () => {});
          }
        });
        await nextTurn();
      }
      limiter.close();
      return totals;
    }

    test('quiet tenants get all that they ask for beside a flood, and the limit stays used', async () => {
      const [flood, ...quiet] = await run([{ everyMs: 1 }, ...Array(9).fill({ everyMs: 200 })]);
      for (const { asked, got } of quiet) expect(got).toBeGreaterThanOrEqual(asked - 1);
      expect(flood.got + quiet.reduce((sum, { got }) => sum + got, 0)).toBeGreaterThan(0.95 * 600);
    });

    test('two that flood split it by weight and cost, however long one has been idle', async () => {
      const [heavy, light] = await run([
        { everyMs: 2.5, weight: 3 },
        { everyMs: 5, cost: kind === 'concurrency' ? 1 : 2, fromMs: 500 },
      ]);
      expect(heavy.got / light.got / 3).toBeCloseTo(1, 0.7);
    });
  });
});

test('a full queue drops the newest of the longest line, so that a first caller for another key waits', async () => {
  const time = new Timeline();
  const limiter = concurrency({ limit: 1, maxWaiting: 4, maxKeys: 2, clock: time.clock });
  for (const key of ['busy', 'other']) limiter.tryAcquire(key);
  for (const label of 'abcd') time.watch(label, limiter.acquire('busy'));
  time.watch('other', limiter.acquire('other'));
  time.watch('tenant', limiter.acquire('busy', { tenant: 't' }));
  time.watch('e', limiter.acquire('busy'));
  expect(await time.events()).toEqual(['d', 'c', 'e'].map((label) => `${label}@0 ERR_QUEUE_FULL`));
  limiter.close();
});

test("a view with the limiter's own numbers shares its queue, and so its priorities", async () => {
  const time = new Timeline();
  const limiter = concurrency({ limit: 1, maxKeys: 1, clock: time.clock });
  const held = limiter.tryAcquire();
  for (let count = 0; count < 30; count++) limiter.acquire(undefined, { priority: -5 }).catch(() => {});
  time.watch('high', limiter.with({ limit: 1 }).acquire(undefined, { priority: 9 }));
  held?.release();
  expect(await time.events()).toEqual(['high@0']);
  limiter.close();
});

test('any number of priorities are served in their order', async () => {
  const limiter = concurrency({ limit: 1, maxKeys: 1 });
  const [held, served] = [limiter.tryAcquire(), [] as number[]];
  const priorities = Array.from({ length: 5000 }, (_, index) => (index * 7919) % 5003);
  const all = priorities.map((priority) => limiter.run(undefined, () => served.push(priority), { priority }));
  held?.release();
  await Promise.all(all);
  expect(served).toEqual(priorities.toSorted((a, b) => b - a));
});

test("a timeout is judged by the tenant's share, and not by the whole queue", async () => {
  const time = new Timeline();
  const limiter = tokenBucket({ limit: 10, window: '1s', burst: 1, clock: time.clock, maxKeys: 1 });
  for (const tenant of 'ab'.repeat(50)) limiter.acquire('k', { tenant }).catch(() => {});
  time.watch('quiet', limiter.acquire('k', { tenant: 'quiet', timeout: 500 }));
  time.watch('flooder', limiter.acquire('k', { tenant: 'a', timeout: '7s' }));
  expect(await time.runTo(300)).toEqual(['flooder@0 ERR_TIMEOUT', expect.stringMatching(/^quiet@[123]00$/)]);
  limiter.close();
});

describe('acquireAll', () => {
  test('gets its turn on two permits that others keep busy in turn', async () => {
    const limiters = [1, 2].map(() => concurrency({ limit: 1, maxKeys: 1 }));
    const held: Native[] = limiters.map((limiter) => limiter.tryAcquire());
    let isGranted = false;
    acquireAll(limiters.map((limiter) => ({ limiter }))).then((grant) => {
      isGranted = true;
      grant.release();
    });
    for (let step = 0; step < 8 && !isGranted; step++) {
      limiters[step % 2].acquire().then((permit) => Object.assign(held, { [step % 2]: permit }));
      held[step % 2].release();
      await nextTurn();
    }
    expect(isGranted).toBe(true);
  });

  test('is paced on a leaky bucket', async () => {
    const time = new Timeline();
    const limiter = leakyBucket({ limit: 10, window: '1s', capacity: 20, clock: time.clock, maxKeys: 1 });
    for (const label of 'abc') time.watch(label, acquireAll([{ limiter }, { limiter: perMinute(9) }]));
    expect(await time.runTo(200)).toEqual(['a@0', 'b@100', 'c@200']);
  });

  test('asks the stores as often for a grant however many wait', async () => {
    async function callsPerGrant(waiters: number) {
      const [own, all] = [18, 20].map((limit) => concurrency({ limit, maxKeys: 5 }));
      const { engine } = (own as Native)[Symbol.for('weirgate.target.2')].store;
      const held: Native[] = [];
      const ask = (tenant: string) =>
        acquireAll([{ limiter: own, key: tenant }, { limiter: all }], { tenant }).then(
          (grant) => held.push(grant),
          () => {},
        );
      for (let count = 0; count < waiters; count++) ask(count % 10 === 0 ? 'other' : 'flood');
      let calls = 0;
      const { run } = engine;
      engine.run = (...args: unknown[]) => ++calls && run.apply(engine, args);
      for (let grant = 0; grant < 300; grant++) {
        if (grant === 150) calls = 0;
        await nextTurn();
        held.splice(grant % 7, 1)[0].release();
      }
      own.close();
      return calls / 150;
    }
    expect(await callsPerGrant(5000)).toBeLessThan(2 * (await callsPerGrant(500)));
  });
});

test.each([
  [{ tenant: (request: Native) => request.org }, 'abab'],
  [{ tenant: (request: Native) => request.org, weight: async ({ org }: Native) => (org === 'b' ? 9 : 1) }, 'abba'],
  [{ tenant: 'all' }, 'aabb'],
])('waiting requests are served under %o as %s', async (options, expected) => {
  const clock = manualClock();
  const limiter = tokenBucket({ limit: 1, window: 10, clock, maxKeys: 1 });
  limiter.consume('all');
  const send = serve({ rules: [{ limiter, key: 'all' }], wait: '1s', ...options });
  let order = '';
  for (const org of 'aabb') send({ org }).then(() => (order += org));
  for (let served = 1; served <= 4; served++) {
    await nextTurn();
    clock.advance(10);
    await eventually(() => order.length, served);
  }
  expect(order).toBe(expected);
});

test.each([{ tenant: {} }, { weight: 0 }, { weight: -1 }, { weight: Number.NaN }, { weight: 'heavy' }])(
  '%o is refused',
  async (options) => {
    await expect(perMinute(1).acquire('k', options as never)).rejects.toMatchObject({ code: 'ERR_INVALID_OPTION' });
  },
);
