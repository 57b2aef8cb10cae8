import { describe, expect, it } from 'vitest';
import { leakyBucket } from 'weirgate';
import { ENGINES, limiterError } from '../api/limiters.js';
import { abortable, Timeline } from './timeline.js';

describe.each(ENGINES)('the queue of a leaky bucket of 10 a second, %s', (engine) => {
  function queue(options: { capacity?: number; maxWaiting?: number; blockFor?: string; maxKeys?: number } = {}) {
    const time = new Timeline();
    const limiter = leakyBucket({ limit: 10, window: '1s', capacity: 5, engine, clock: time.clock, ...options });
    const join = (labels: string, wait?: Parameters<typeof limiter.acquire>[1]) => {
      for (const label of labels) time.watch(label, limiter.acquire('k', wait));
    };
    return { time, limiter, join };
  }

  it('lets five leave evenly spaced, and rejects the rest at once', async () => {
    const { time, limiter, join } = queue({ blockFor: '1h' });
    join('abcdexxxxx');
    expect(await time.events()).toEqual(['a@0', ...Array(5).fill('x@0 ERR_QUEUE_FULL')]);
    expect(await time.runTo(500)).toEqual(['b@100', 'c@200', 'd@300', 'e@400']);
    expect(limiter.stats()).toMatchObject({ allowed: 5, denied: 5, keys: 0 });
  });

  it('tells a full queue from a cost that never fits', async () => {
    const { limiter } = queue();
    await limiter.acquire('k', { cost: 4 });
    await expect(limiter.acquire('k', { cost: 2 })).rejects.toEqual(limiterError('ERR_QUEUE_FULL', 'capacity 5'));
    await expect(limiter.acquire('k', { cost: 6 })).rejects.toEqual(limiterError('ERR_COST_TOO_HIGH'));
  });

  it('names maxKeys when it is the table that is full', async () => {
    const { limiter } = queue({ capacity: 1, maxKeys: 1 });
    for (let key = 0; limiter.tryAcquire(key); ) key++;
    await expect(limiter.acquire('new')).rejects.toEqual(limiterError('ERR_QUEUE_FULL', 'maxKeys (1)'));
  });

  it('spaces callers by their costs, behind the water of the meter', async () => {
    const { time, limiter, join } = queue({ capacity: 10 });
    limiter.tryAcquire('k', 2);
    join('a', { cost: 3 });
    join('bc');
    expect(limiter.peek('k').remaining).toBe(3);
    expect(await time.runTo(600)).toEqual(['a@200', 'b@500', 'c@600']);
  });

  it('saves up nothing while it is idle', async () => {
    const { time, join } = queue();
    join('a');
    await time.runTo(950);
    join('bc');
    expect(await time.runTo(1050)).toEqual(['b@950', 'c@1050']);
  });

  it('keeps its spacing and its bound after a stall', async () => {
    const { time, join } = queue();
    join('abcde');
    await time.events();
    time.clock.set(5000);
    join('fx');
    const events = await time.runTo(5400);
    expect(events).toEqual(['b@5000', 'x@5000 ERR_QUEUE_FULL', 'c@5100', 'd@5200', 'e@5300', 'f@5400']);
  });

  it('keeps its spacing after a block', async () => {
    const { time, limiter, join } = queue();
    join('abc');
    limiter.block('k', 1000);
    join('d');
    expect(await time.runTo(1200)).toEqual(['a@0', 'b@1000', 'c@1100', 'd@1200']);
  });

  it('moves callers up, and frees the room, when one gives up', async () => {
    const { time, join } = queue();
    const { signal, abort } = abortable();
    join('a');
    join('x', { signal });
    join('b');
    join('y', { signal });
    join('c');
    await time.runTo(50);
    abort();
    join('de');
    expect(await time.runTo(400)).toEqual(['x@50 aborted', 'y@50 aborted', 'b@100', 'c@200', 'd@300', 'e@400']);
  });

  it.each([
    [{}, { timeout: 199 }, 'ERR_TIMEOUT'],
    [{ maxWaiting: 1 }, {}, 'ERR_QUEUE_FULL'],
  ])('books no place for a caller refused under %j %j', async (options, wait, code) => {
    const { time, limiter, join } = queue(options);
    join('ab', { timeout: 100 });
    join('x', wait);
    expect(limiter.peek('k').remaining).toBe(3);
    expect(await time.runTo(100)).toEqual(['a@0', `x@0 ${code}`, 'b@100']);
  });

  it('rejects at once those whom a block makes late', async () => {
    const { time, limiter, join } = queue();
    join('ab');
    join('x', { timeout: 1050 });
    join('c', { timeout: 1100 });
    limiter.block('k', 1000);
    expect(await time.runTo(1100)).toEqual(['a@0', 'x@0 ERR_TIMEOUT', 'b@1000', 'c@1100']);
  });

  it('follows an update of the rate', async () => {
    const { time, limiter, join } = queue();
    join('abcd');
    await time.runTo(100);
    limiter.update({ limit: 20 });
    expect(await time.runTo(200)).toEqual(['c@150', 'd@200']);
  });

  it('keeps those it has booked when the capacity is lowered, and rejects all at limit 0', async () => {
    const { time, limiter, join } = queue();
    join('abcde');
    limiter.update({ capacity: 1 });
    expect(await time.runTo(200)).toEqual(['a@0', 'b@100', 'c@200']);
    limiter.update({ limit: 0 });
    expect(await time.events()).toEqual(['d@200 ERR_COST_TOO_HIGH', 'e@200 ERR_COST_TOO_HIGH']);
  });

  it('lets callers leave sooner when water ahead of them is refunded', async () => {
    const { time, limiter, join } = queue();
    const reservation = limiter.reserve('k', 3);
    join('ab');
    reservation.settle(1);
    expect(await time.runTo(400)).toEqual(['a@100', 'b@200']);
  });

  it('makes later callers wait for an excess charge', async () => {
    const { time, limiter, join } = queue();
    (await limiter.acquire('k')).settle(3);
    join('ab');
    expect(await time.runTo(400)).toEqual(['a@300', 'b@400']);
  });

  it.each(['reset', 'clear'] as const)('keeps its spacing after %s', async (verb) => {
    const { time, limiter, join } = queue();
    join('abcd');
    await time.runTo(30);
    limiter[verb]('k');
    expect(await time.runTo(300)).toEqual(['b@30', 'c@130', 'd@230']);
  });
});

it('keeps its spacing on the real clock after the event loop has stalled', async () => {
  const limiter = leakyBucket({ limit: 50, window: '1s', capacity: 5 });
  const all = Promise.all(Array.from({ length: 5 }, () => limiter.acquire()));
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 150);
  const resumedAtMs = performance.now();
  await all;
  // Three gaps of 20 ms among the four who were overdue. Load can only make this longer.
  expect(performance.now() - resumedAtMs).toBeGreaterThanOrEqual(59);
});
