import { AsyncLocalStorage } from 'node:async_hooks';
import { setImmediate } from 'node:timers/promises';
import { describe, expect, it } from 'vitest';
import { concurrency, type Permit } from 'weirgate';
import { ENGINES, limiterError } from '../api/limiters.js';
import { abortable, Timeline } from './timeline.js';

describe.each(ENGINES)('concurrency, %s', (engine) => {
  function semaphore(limit: number, options: { maxKeys?: number; maxWaiting?: number } = {}) {
    const time = new Timeline();
    const limiter = concurrency({ limit, engine, maxKeys: 100, clock: time.clock, ...options });
    return { time, limiter, hold: (cost = 1) => limiter.tryAcquire('k', cost) as Permit };
  }

  it('counts weighted permits for each key, and time returns none', () => {
    const { time, limiter, hold } = semaphore(5);
    const three = hold(3);
    time.clock.advance(1e12);
    expect([hold(3), hold(6)]).toEqual([null, null]);
    expect([hold(2), hold(0), limiter.tryAcquire('other', 5)]).not.toContain(null);
    three.release();
    expect([limiter.inFlight('k'), limiter.inFlight('other'), limiter.inFlight()]).toEqual([2, 5, 0]);
    expect(limiter.stats()).toMatchObject({ allowed: 4, denied: 2, keys: 2 });
  });

  it('frees one place for a permit that is released twice', () => {
    const { limiter, hold } = semaphore(2);
    hold();
    const { release } = hold();
    release();
    release();
    expect(limiter.inFlight('k')).toBe(1);
  });

  it('releases at the end of a `using` block, also on a throw', async () => {
    const { limiter } = semaphore(2);
    const work = async () => {
      using _first = limiter.tryAcquire('k');
      using _second = await limiter.acquire('k');
      using _refused = limiter.tryAcquire('k');
      throw new Error(`${limiter.inFlight('k')} in flight`);
    };
    await expect(work()).rejects.toThrow('2 in flight');
    expect(limiter.inFlight('k')).toBe(0);
  });

  it('frees one place however a task ends', async () => {
    const { limiter, hold } = semaphore(2);
    hold();
    const failure = new Error('failed');
    const throwAtOnce = () => {
      throw failure;
    };
    await expect(limiter.run('k', throwAtOnce)).rejects.toBe(failure);
    await expect(limiter.run('k', () => Promise.reject(failure))).rejects.toBe(failure);
    await expect(limiter.run('k', () => limiter.inFlight('k'))).resolves.toBe(2);
    expect(limiter.inFlight('k')).toBe(1);
  });

  it('starts tasks in order, and never runs more than the limit', async () => {
    const { limiter } = semaphore(3);
    const started: number[] = [];
    let running = 0;
    const order = Array.from({ length: 200 }, (_, index) => index);
    const task = async (index: number) => {
      started.push(index);
      const seen = ++running;
      for (let turns = index % 4; turns >= 0; turns--) await setImmediate();
      running--;
      return seen;
    };
    const seen = await Promise.all(order.map((index) => limiter.run(undefined, () => task(index))));
    expect([started, Math.max(...seen), limiter.inFlight()]).toEqual([order, 3, 0]);
  });

  it('gives each queued task its own async context', async () => {
    const { limiter } = semaphore(1);
    const storage = new AsyncLocalStorage<number>();
    const viaRun = () => limiter.run('k', () => storage.getStore());
    const viaAcquire = async () => {
      using _permit = await limiter.acquire('k');
      return storage.getStore();
    };
    const seen = [viaRun, viaRun, viaAcquire, viaRun, viaAcquire].map((task, index) => storage.run(index, task));
    expect(await Promise.all(seen)).toEqual([0, 1, 2, 3, 4]);
  });

  it.each([
    ['aborts', 'a@0 aborted', 'b@0'],
    ['times out', 'a@100 ERR_TIMEOUT', 'b@100'],
  ])('lets a small waiter in, with no release, when the large one ahead %s', async (how, ...events) => {
    const { time, limiter, hold } = semaphore(2);
    const { signal, abort } = abortable();
    hold();
    time.watch('a', limiter.acquire('k', { cost: 2, signal, timeout: 100 }));
    time.watch('b', limiter.acquire('k'));
    expect(await time.events()).toEqual([]);
    if (how === 'aborts') abort();
    expect(await time.runTo(100)).toEqual(events);
  });

  it.each([
    ['before', 'a@0', 1],
    ['within', 'a@0 aborted', 0],
    ['after', 'a@0 aborted', 0],
  ])('loses no permit when the release comes %s the abort', async (when, event, inFlight) => {
    const { time, limiter, hold } = semaphore(1);
    const { signal, abort } = abortable();
    const { release } = hold();
    if (when === 'within') signal.addEventListener('abort', release);
    time.watch('a', limiter.acquire('k', { signal }));
    if (when === 'before') release();
    abort();
    release();
    expect([await time.events(), limiter.inFlight('k')]).toEqual([[event], inFlight]);
  });

  it('never runs a task that is refused', async () => {
    const { limiter, hold } = semaphore(1, { maxWaiting: 1 });
    const { release } = hold();
    const ran: string[] = [];
    const run = (label: string, options = {}) => limiter.run('k', () => ran.push(label), options);
    await expect(run('hasty', { timeout: 0 })).rejects.toEqual(limiterError('ERR_TIMEOUT'));
    await expect(run('large', { cost: 2 })).rejects.toEqual(limiterError('ERR_COST_TOO_HIGH'));
    const queued = run('queued');
    await expect(run('surplus')).rejects.toEqual(limiterError('ERR_QUEUE_FULL'));
    release();
    await queued;
    expect(ran).toEqual(['queued']);
  });

  it('lowered from 4 to 2, lets nobody in until 3 have released', async () => {
    const { time, limiter, hold } = semaphore(4);
    const permits = [hold(), hold(), hold(), hold()];
    limiter.update({ limit: 2 });
    for (const label of 'ab') time.watch(label, limiter.acquire('k'));
    const events: string[][] = [];
    for (const permit of permits) {
      permit.release();
      events.push(await time.events());
    }
    expect(events).toEqual([[], [], ['a@0'], ['b@0']]);
  });

  it('reconsiders waiters on update', async () => {
    const { time, limiter, hold } = semaphore(3);
    hold(3);
    for (const cost of [1, 3, 2]) time.watch(cost, limiter.acquire('k', { cost }));
    limiter.update({ limit: 2 });
    expect(await time.events()).toEqual(['3@0 ERR_COST_TOO_HIGH']);
    limiter.update({ limit: 6 });
    expect(await time.events()).toEqual(['1@0', '2@0']);
  });

  it('evicts no holder from a full table, and lets a waiter in once one has left', async () => {
    const { time, limiter } = semaphore(5, { maxKeys: 1 });
    const permits = Array.from({ length: 100 }, (_, key) => limiter.tryAcquire(key)).filter((permit) => permit);
    expect(limiter.stats()).toMatchObject({ keys: permits.length, evicted: 0 });
    time.watch('new', limiter.acquire('new'));
    expect(await time.runTo(200)).toEqual([]);
    permits[0]?.release();
    expect(await time.runTo(300)).toEqual([expect.stringMatching(/^new@\d+$/)]);
  });
});
