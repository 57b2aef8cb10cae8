// Many views of one key.
import { setImmediate } from 'node:timers/promises';
import { describe, expect, test, vi } from 'vitest';
import { concurrency, fixedWindow, manualClock, tokenBucket } from 'weirgate';
import { seededRandom } from '../seeded.js';

const TARGET = Symbol.for('weirgate.target.2');

/** Counts the charges that are tried on a limiter's store. */
function spyOnTakes(limiter) {
  return vi.spyOn(Object.getPrototypeOf(limiter[TARGET].store.account('k')), 'take');
}

describe('the store is asked a few times for each waiter, however many views wait', () => {
  const [VIEWS, WAITERS] = [500, 2000];

  test('for permits', async () => {
    const limiter = concurrency({ limit: 1, maxKeys: 2 });
    const held = await limiter.with({ limit: VIEWS + 1 }).acquire('k', { cost: VIEWS + 1 });
    const takes = spyOnTakes(limiter);
    const all = Array.from({ length: WAITERS }, (_, index) => {
      const limit = 2 + (index % VIEWS);
      return limiter.with({ limit }).run('k', async () => {}, { cost: limit });
    });
    held.release();
    await Promise.all(all);
    expect(takes.mock.calls.length / WAITERS).toBeLessThan(6);
    takes.mockRestore();
  });

  test('on a bucket', async () => {
    const clock = manualClock();
    const limiter = tokenBucket({ limit: 1000, window: '1s', maxKeys: 2, clock });
    limiter.consume('k', 1000);
    const takes = spyOnTakes(limiter);
    let served = 0;
    for (let index = 0; index < WAITERS; index++) {
      const view = limiter.with({ burst: 1000 - (index % VIEWS) });
      view.acquire('k').then(() => served++);
    }
    for (let ms = 0; ms < WAITERS + VIEWS; ms++) clock.advance(1);
    await setImmediate();
    expect([served, takes.mock.calls.length / WAITERS < 6]).toEqual([WAITERS, true]);
    takes.mockRestore();
  });
});

test('a quick view does not rest behind a slow one', async () => {
  const clock = manualClock();
  const limiter = tokenBucket({ limit: 100, window: '1s', burst: 100, maxKeys: 2, clock });
  limiter.reserve('k', 100).settle(200);
  const [controller, passed] = [new AbortController(), []];
  const wait = (name: string, limit: number, burst: number, signal?: AbortSignal) =>
    limiter
      .with({ limit, burst })
      .acquire('k', { signal })
      .then(
        () => passed.push(name),
        () => {},
      );
  wait('quickest', 200, 150, controller.signal);
  wait('quick', 100, 100);
  wait('slow', 1, 120);
  controller.abort();
  for (let ms = 0; ms < 1100; ms += 10) clock.advance(10);
  await setImmediate();
  expect(passed).toContain('quick');
  limiter.close();
});

test.each([1, 2, 3, 4, 5])('the first waiter of a view never sleeps while it fits, seed %i', async (seed) => {
  const below = seededRandom(seed);
  const limiter = concurrency({ limit: 12, maxKeys: 2 });
  const [held, waiting] = [[], []];
  for (let step = 0; step < 400; step++) {
    const choice = below(10);
    if (choice < 5) {
      const waiter = { limit: 3 + below(10), cost: 1 + below(3), controller: new AbortController() };
      waiting.push(waiter);
      limiter
        .with({ limit: waiter.limit })
        .acquire('k', { cost: waiter.cost, signal: waiter.controller.signal })
        .then((permit) => held.push({ permit, cost: waiter.cost }))
        .catch(() => {})
        .finally(() => waiting.splice(waiting.indexOf(waiter), 1));
    } else if (choice < 6) waiting[below(waiting.length || 1)]?.controller.abort();
    else held.splice(below(held.length || 1), 1)[0]?.permit.release();
    await setImmediate();
    const used = held.reduce((sum, { cost }) => sum + cost, 0);
    const firsts = waiting.filter((waiter) => waiting.find(({ limit }) => limit === waiter.limit) === waiter);
    expect(firsts.filter(({ limit, cost }) => used + cost <= limit)).toEqual([]);
  }
  limiter.close();
  await setImmediate();
  expect(waiting).toEqual([]);
});

test("a waiter passes when another view's resetAt has ended the window early", async () => {
  const clock = manualClock();
  const limiter = fixedWindow({ limit: 1, window: '30d', clock });
  limiter.consume('k');
  const waiting = limiter.acquire('k');
  expect(limiter.with({ resetAt: clock.now() + 1000 }).tryAcquire('k')).toBe(false);
  clock.advance(1000);
  expect((await waiting).allowed).toBe(true);
});
