import { Piscina } from 'piscina';
import { describe, expect, onTestFinished, test } from 'vitest';
import { attach, concurrency, manualClock, shared, tokenBucket } from 'weirgate';
import { errorWith, fixture, runFixture, spawn } from './harness.js';

const create = () => tokenBucket({ limit: 10, window: '1s', maxKeys: 10, clock: manualClock() });

function takeShared({ shared }, name) {
  const limiter = shared(name, () => {
    throw new Error('create ran in a worker');
  });
  return { name: limiter.name, remaining: limiter.consume('key').remaining };
}

function inChild({ Thread }, { source, input }) {
  return new Thread().run(source, input);
}

describe('shared', () => {
  test('gives the first limiter for a repeated name, and throws if its options differ', () => {
    const bucket = (options = {}) => shared('repeated', () => tokenBucket({ limit: 1, window: '1s', ...options }));
    const first = bucket();
    first.update({ limit: 5 });
    // More than there would be address space for.
    for (let again = 0; again < 20_000; again++) bucket({ window: 1000 });
    expect(bucket()).toBe(first);
    for (const [name, value] of Object.entries({
      limit: 2,
      window: '2s',
      maxKeys: 5,
      blockFor: 1,
      clock: manualClock(),
    })) {
      expect(() => bucket({ [name]: value })).toThrow(new RegExp(`"repeated" exists already, with another ${name}\\.`));
    }
    expect(() => shared('repeated', () => concurrency({ limit: 1 }))).toThrow('another algorithm');
  });

  test('throws in a cluster worker, unless a limit for each process is meant or Redis has the count', async () => {
    const { primary, worker } = await runFixture('cluster-worker.js');
    const isMeant = (use: string) => ['stats', 'perProcess', 'a store per process', 'withRedis'].includes(use);
    expect(new Set(Object.values(primary))).toEqual(new Set(['works']));
    for (const [use, outcome] of Object.entries(worker)) {
      expect(outcome, use).toMatch(isMeant(use) ? /^works$/ : /^ERR_NOT_SHARED .*host\(.*perProcess: true/);
    }
  });

  test('is one limiter in a worker, a nested worker and a pool', async () => {
    const limiter = shared('everywhere', create);
    const task = { source: String(takeShared), input: 'everywhere' };
    const pool = new Piscina({ filename: fixture('task.js'), minThreads: 1, maxThreads: 1 });
    onTestFinished(() => pool.destroy());
    const thread = spawn();
    expect(await thread.run(takeShared, 'everywhere')).toEqual({ name: 'everywhere', remaining: 9 });
    expect(await thread.run(inChild, task)).toEqual({ name: 'everywhere', remaining: 8 });
    expect(await pool.run(task)).toEqual({ name: 'everywhere', remaining: 7 });
    expect(limiter.peek('key').remaining).toBe(7);
  });

  test('throws in a worker that was started before it, and says what to do', async () => {
    const thread = spawn();
    shared('too-late', create);
    await expect(thread.run(takeShared, 'too-late')).rejects.toEqual(
      errorWith('ERR_NOT_SHARED', /"too-late".*import '\.\/limits\.js'.*ifMissing: 'create'/),
    );
  });

  test("with ifMissing: 'create' prefers an inherited limiter, and else makes one that children inherit", async () => {
    shared('inherited', create).tryAcquire('key', 4);
    const thread = spawn();
    const takeOrCreate = ({ shared, fixedWindow }, name) =>
      shared(name, () => fixedWindow({ limit: 3, window: '1d' }), { ifMissing: 'create' }).consume('key').remaining;
    expect(await thread.run(takeOrCreate, 'inherited')).toBe(5);
    expect(await thread.run(takeOrCreate, 'missing')).toBe(2);
    expect(await thread.run(inChild, { source: String(takeShared), input: 'missing' })).toMatchObject({ remaining: 1 });
  });

  test('leaves the name free when create fails', () => {
    expect(() => shared('retried', () => ({}) as never)).toThrow(errorWith('ERR_INVALID_ARGUMENT', /result of create/));
    expect(() => shared('retried', () => tokenBucket({ limit: -1, window: 1 }))).toThrow(/limit/);
    expect(create().name).toBe('default');
    expect(shared('retried', create).name).toBe('retried');
  });
});

describe('attach', () => {
  test('takes a handle from workerData, and keeps the kind of limiter', async () => {
    const limiter = concurrency({ limit: 2, name: 'queries' });
    limiter.tryAcquire('db');
    const seen = await spawn({ workerData: limiter.share() }).run(({ attach }) => {
      const limiter = attach(process.getBuiltinModule('worker_threads').workerData);
      return [limiter.name, limiter.inFlight('db')];
    });
    expect(seen).toEqual(['queries', 1]);
  });

  test('gives a thread the same limiter each time, and one more for the other engine', () => {
    const limiter = create();
    expect(attach(structuredClone(limiter.share()))).toBe(limiter);
    const onJs = attach(limiter.share(), { engine: 'js' });
    onJs.tryAcquire('key', 3);
    expect([onJs.engine, limiter.engine, limiter.peek('key').remaining]).toEqual(['js', 'wasm', 7]);
  });

  test('keeps a limiter working after the worker that made it has ended', async () => {
    const maker = spawn();
    const handle = await maker.run(({ fixedWindow }) => {
      const limiter = fixedWindow({ limit: 5, window: '1d' });
      limiter.tryAcquire('key', 2);
      return limiter.share();
    });
    await maker.end();
    expect(attach(handle).consume('key').remaining).toBe(2);
  });

  test.each([undefined, null, 'per-ip', {}])('refuses %j, which is no handle', (given) => {
    expect(() => attach(given as never)).toThrow(errorWith('ERR_INVALID_ARGUMENT', /limiter\.share\(\)/));
  });

  test('refuses a handle that went through JSON', () => {
    const copy = JSON.parse(JSON.stringify(create().share()));
    expect(() => attach(copy)).toThrow(errorWith('ERR_INCOMPATIBLE_HANDLE', /JSON/));
  });
});

test('update, block, reset and clear reach a worker at once', async () => {
  const limiter = create();
  const thread = spawn();
  const remaining = () => thread.run(({ attach }, handle) => attach(handle).peek('key').remaining, limiter.share());
  limiter.tryAcquire('key', 3);
  expect(await remaining()).toBe(7);
  limiter.update({ limit: 20 });
  expect(await remaining()).toBe(17);
  limiter.block('key', '1h');
  expect(await remaining()).toBe(0);
  limiter.reset('key');
  expect(await remaining()).toBe(20);
  limiter.tryAcquire('key', 5);
  limiter.clear();
  expect(await remaining()).toBe(20);
});

test('stats keep the counts of threads that have ended', async () => {
  const limiter = create();
  for (let generation = 0; generation < 3; generation++) {
    const thread = spawn();
    await thread.run(({ attach }, handle) => attach(handle).tryAcquireMany([1, 1, 1, 1, 1]), limiter.share());
    await thread.end();
  }
  expect(limiter.stats()).toMatchObject({ allowed: 10, denied: 5, keys: 1 });
  limiter.clear();
  expect(limiter.stats()).toMatchObject({ allowed: 0, denied: 0, keys: 0 });
});
