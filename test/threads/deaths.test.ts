import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { Piscina } from 'piscina';
import Tinypool from 'tinypool';
import { describe, expect, onTestFinished, test } from 'vitest';
import { concurrency, leakyBucket, manualClock } from 'weirgate';
import { ENGINES, eventually, fixture, RUNTIME, runFixture, sharedInts, spawn } from './harness.js';

function holdTwo({ attach }, { handle, engine, holding }) {
  attach(handle, { engine }).tryAcquire('db', 2);
  Atomics.store(holding, 0, 1);
  Atomics.notify(holding, 0);
}

/** A limit of 3 with one permit held here, which no death elsewhere may free. */
function setUp(engine = 'auto') {
  const limiter = concurrency({ limit: 3, maxKeys: 10 });
  limiter.tryAcquire('db');
  return { limiter, input: { handle: limiter.share(), engine, holding: sharedInts(1) } };
}

async function expectTwoBack(limiter): Promise<void> {
  await limiter.acquire('db', { cost: 2, timeout: '20s' });
  expect(limiter.inFlight('db')).toBe(3);
  expect(limiter.tryAcquire('db')).toBeNull();
}

/** Blocks this thread for long enough that a worker told to end has done so. */
function blockWhileItEnds(): void {
  Atomics.wait(sharedInts(1), 0, 0, 200);
}

const DEATHS = {
  'terminate()': (thread) => thread.end(),
  'terminate() in an endless loop': async (thread) => {
    const spinning = sharedInts(1);
    thread.start((_tools, spinning) => {
      for (;;) Atomics.store(spinning, 0, 1);
    }, spinning);
    await eventually(() => spinning[0]).toBe(1);
    await thread.end();
  },
  'an uncaught error': (thread) =>
    thread.start(() =>
      setImmediate(() => {
        throw new Error('uncaught');
      }).hasRef(),
    ),
  'process.exit': (thread) => thread.start(() => process.exit(1)),
  'running out of work': (thread) => thread.start(() => process.getBuiltinModule('worker_threads').parentPort.close()),
  'running out of heap': async (thread) => {
    // A turn at a time: Node 24 fails to stop a worker that fills its heap in one loop, and hangs or aborts.
    thread.start(async () => {
      for (const hoard = []; ; await new Promise(setImmediate)) hoard.push(new Array(30_000).fill(0));
    });
    await thread.ended;
    expect(thread.error.code).toBe('ERR_WORKER_OUT_OF_MEMORY');
  },
};

/** Neither has heap limits. Deno has no `parentPort.close`, and cannot stop a worker that is busy. */
const IMPOSSIBLE_DEATHS = {
  Node: [],
  Bun: ['running out of heap'],
  Deno: ['running out of heap', 'running out of work', 'terminate() in an endless loop'],
}[RUNTIME];

describe.each(ENGINES)('the permits of a worker on the %s engine reach a waiter', (engine) => {
  const deaths = Object.entries(DEATHS).filter(([cause]) => !IMPOSSIBLE_DEATHS.includes(cause));
  test.each(deaths)('after %s', async (_cause, kill) => {
    const { limiter, input } = setUp(engine);
    const thread = spawn({ resourceLimits: { maxOldGenerationSizeMb: 24, maxYoungGenerationSizeMb: 8 } });
    await thread.run(holdTwo, input);
    expect(limiter.inFlight('db')).toBe(3);
    await Promise.all([expectTwoBack(limiter), kill(thread)]);
  });
});

describe('permits come back', () => {
  function nest({ Thread, kept }, { source, input }) {
    kept.child = new Thread();
    return kept.child.run(source, input);
  }

  test('when the parent of their worker ends', async () => {
    const { limiter, input } = setUp();
    const parent = spawn();
    await parent.run(nest, { source: String(holdTwo), input });
    expect(limiter.inFlight('db')).toBe(3);
    await Promise.all([expectTwoBack(limiter), parent.end()]);
  });

  test.skipIf(RUNTIME === 'Deno').each([
    ['Piscina', Piscina],
    ['Tinypool', Tinypool],
  ])('when %s retires an idle worker', async (_name, Pool) => {
    const { limiter, input } = setUp();
    const pool = new Pool({ filename: fixture('task.js'), minThreads: 0, maxThreads: 1, idleTimeout: 20 });
    onTestFinished(() => pool.destroy());
    await pool.run({ source: String(holdTwo), input });
    expect(limiter.stats().allowed).toBe(2);
    await expectTwoBack(limiter);
  });

  test('from a worker that lived and died while the main thread was blocked', async () => {
    const { limiter, input } = setUp();
    const thread = spawn();
    thread.start(holdTwo, input);
    thread.start(() => process.exit());
    Atomics.wait(input.holding, 0, 0);
    blockWhileItEnds();
    expect(limiter.inFlight('db')).toBe(3);
    await expectTwoBack(limiter);
  });

  test.each(['known', 'unknown'])('from a nested worker, %s here, whose parent died meanwhile', async (state) => {
    const { limiter, input } = setUp();
    const parent = spawn();
    const otherHandle = concurrency({ limit: 1, maxKeys: 1 }).share();
    if (state === 'known') {
      await parent.run(nest, { source: '({ attach }, handle) => void attach(handle)', input: otherHandle });
      await sleep(50);
    }
    parent.start(
      async ({ Thread, kept }, { source, input }) => {
        await (kept.child ?? new Thread()).run(source, input);
        process.exit();
      },
      { source: String(holdTwo), input },
    );
    Atomics.wait(input.holding, 0, 0);
    blockWhileItEnds();
    await expectTwoBack(limiter);
  });

  test('when the end of a nested worker is heard before its report of the limiter', async () => {
    expect(await runFixture('late-report.js')).toEqual({ inFlightBefore: 1, cameBack: true });
  });

  test('when the worker began before the main thread had loaded weirgate', async () => {
    expect(await runFixture('worker-before-import.js')).toBe(true);
  });

  test('to a waiter in another worker', async () => {
    const { limiter, input } = setUp();
    const [holder, waiter] = [spawn(), spawn()];
    await holder.run(holdTwo, input);
    await waiter.run(({ attach, kept }, handle) => {
      kept.permit = attach(handle).acquire('db', { cost: 2 });
    }, input.handle);
    await holder.end();
    await waiter.run(async ({ kept }) => void (await kept.permit));
    expect(limiter.inFlight('db')).toBe(3);
  });

  test('from a limiter that a worker made and the main thread attached', async () => {
    const maker = spawn();
    const handle = await maker.run(({ concurrency }) => {
      const limiter = concurrency({ limit: 1, maxKeys: 1 });
      limiter.tryAcquire();
      return limiter.share();
    });
    const other = spawn();
    expect(await other.run(({ attach }, handle) => attach(handle).inFlight(), handle)).toBe(1);
    await maker.end();
    await other.run(async ({ attach }, handle) => void (await attach(handle).acquire()), handle);
  });

  test('where the main thread loads weirgate late, or never', async () => {
    expect(await runFixture('absent-main.js')).toEqual({ neverLoaded: [1, 0], loadedLate: [1, 0] });
  });
});

test('a live worker keeps its permits while it blocks, also when others die around it', async () => {
  const { limiter, input } = setUp();
  const [blocked, bystander] = [spawn(), spawn()];
  const gate = sharedInts(1);
  blocked.start(holdTwo, input);
  const unblocked = blocked.run((_tools, gate) => Atomics.wait(gate, 0, 0), gate);
  await eventually(() => limiter.inFlight('db')).toBe(3);
  await bystander.run(({ attach }, handle) => void attach(handle), input.handle);
  await bystander.end();
  // Several times what it takes to give a silent worker up for dead.
  await expect(limiter.acquire('db', { timeout: 1500 })).rejects.toMatchObject({ code: 'ERR_TIMEOUT' });
  expect(limiter.inFlight('db')).toBe(3);
  Atomics.store(gate, 0, 1);
  Atomics.notify(gate, 0);
  await unblocked;
});

test.runIf(RUNTIME === 'Deno')(
  'a terminated worker that Deno cannot stop keeps its permits, with a warning',
  async () => {
    const { limiter, input } = setUp();
    const [thread, gate] = [spawn(), sharedInts(2)];
    await thread.run(holdTwo, input);
    thread.start((_tools, gate) => Atomics.wait(gate, Atomics.store(gate, 0, 1), 0), gate);
    await eventually(() => gate[0]).toBe(1);
    const [[warning]] = await Promise.all([once(process, 'warning'), thread.end()]);
    expect([warning.code, limiter.inFlight('db')]).toEqual(['WEIRGATE_WORKER_NOT_STOPPED', 3]);
    Atomics.store(gate, 1, 1);
    Atomics.notify(gate, 1);
    await expectTwoBack(limiter);
  },
);

test('a worker that dies while first in line holds nobody up', async () => {
  const limiter = concurrency({ limit: 1, maxKeys: 1 });
  const permit = limiter.tryAcquire();
  const thread = spawn();
  await thread.run(({ attach }, handle) => void attach(handle).acquire(), limiter.share());
  const next = limiter.acquire();
  await thread.end();
  permit.release();
  await next;
  expect(limiter.inFlight()).toBe(1);
});

test("a dead worker's places in a leaky queue last no longer than they would have", async () => {
  const clock = manualClock();
  const queue = leakyBucket({ limit: 10, window: '1s', capacity: 10, maxKeys: 1, clock });
  const thread = spawn();
  await thread.run(({ attach }, handle) => {
    for (let place = 0; place < 4; place++) attach(handle).acquire();
  }, queue.share());
  const leftAtMs = queue.acquire().then(() => clock.now());
  await thread.end();
  for (let step = 0; step < 4; step++) clock.advance(100);
  expect(await leftAtMs).toBe(400);
});

test('no wake-up is sent while an ended worker may still be taken apart, which can crash Node 20', async () => {
  const { limiter, input } = setUp();
  const thread = spawn();
  await thread.run(holdTwo, input);
  const woken = expectTwoBack(limiter).then(() => performance.now());
  const askedAtMs = performance.now();
  await thread.end();
  expect((await woken) - askedAtMs).toBeGreaterThan(45);
});
