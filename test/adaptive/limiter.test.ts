import { fork } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Worker } from 'node:worker_threads';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { attach, type ConcurrencyLimiter, concurrency, manualClock, reserveAll, tokenBucket } from 'weirgate';
import { host } from 'weirgate/host';
import { grantOf } from 'weirgate/http';
import { withRedis } from 'weirgate/redis';
import { eventually, get } from '../http/client.js';
import { FRAMEWORKS, type Native, start } from '../http/frameworks.js';

const REPORTER = new URL('./reporter.js', import.meta.url);

function adaptive(options = {}) {
  const clock = manualClock(1000);
  return { clock, limiter: concurrency({ limit: 100, adaptive: true, clock, maxKeys: 10, ...options }) };
}

/** One round of reports, which halves the limit. */
function overload({ limiter, clock }: ReturnType<typeof adaptive>): void {
  clock.advance(100);
  for (let report = 0; report < 5; report++) limiter.tryAcquire('probe')?.overloaded();
}

function takeAll(limiter: Pick<ConcurrencyLimiter, 'tryAcquire'>, key = 'k') {
  const permits = [];
  for (let permit = limiter.tryAcquire(key); permit !== null; permit = limiter.tryAcquire(key)) permits.push(permit);
  return permits;
}

describe.each(['wasm', 'js'])('on the %s engine', (engine) => {
  test('the limit in force applies to each key, and views scale in proportion', () => {
    const made = adaptive({ engine });
    const { limiter } = made;
    expect(limiter.stats().limit).toBe(100);
    overload(made);
    const counts = [80, 1, 0, 400].map((limit) => takeAll(limiter.with({ limit }), `view ${limit}`).length);
    expect([limiter.stats().limit, takeAll(limiter).length, counts]).toEqual([50, 50, [40, 1, 0, 200]]);
    expect(limiter.inFlight('k')).toBe(50);
  });

  test('hold times alone find the capacity of an upstream that queues', () => {
    const { limiter, clock } = adaptive({ engine });
    const queue = takeAll(limiter);
    const limits = [];
    // It serves 10 in each 20 ms.
    for (let step = 0; step < 500; step++) {
      clock.advance(20);
      for (const permit of queue.splice(0, 10)) {
        permit.release();
        queue.push(...takeAll(limiter));
      }
      limits.push(limiter.stats().limit);
    }
    expect(Math.max(...limits.slice(350))).toBeLessThan(20);
    expect(Math.max(...limits.slice(350))).toBeGreaterThan(10);
  });
});

test('update moves the ceiling, which wins over min', () => {
  const made = adaptive({ adaptive: { min: '20' } });
  const { limiter } = made;
  const limitAfter = (limit: number) => [limiter.update({ limit }), limiter.stats().limit][1];
  expect(limitAfter(200)).toBe(200);
  for (let round = 0; round < 9; round++) overload(made);
  expect([500, 10, 0, 100].map(limitAfter)).toEqual([20, 10, 0, 20]);
});

test('a waiter wakes when the limit rises, though nothing of its key is released', async () => {
  const made = adaptive();
  const { limiter, clock } = made;
  overload(made);
  takeAll(limiter);
  const served = vi.fn();
  const waiting = limiter.acquire('k').then(served);
  await Promise.resolve();
  expect(served).not.toHaveBeenCalled();
  clock.advance(10_000);
  limiter.tryAcquire('quiet')?.release();
  await waiting;
  expect(limiter.inFlight('k')).toBe(51);
});

test('a cost above the limit in force passes alone', async () => {
  const made = adaptive();
  overload(made);
  const small = made.limiter.tryAcquire('k');
  const large = made.limiter.acquire('k', { cost: 70 });
  expect(made.limiter.inFlight('k')).toBe(1);
  small?.overloaded();
  await large;
  expect(made.limiter.tryAcquire('k')).toBeNull();
  await expect(made.limiter.acquire('k', { cost: 101 })).rejects.toMatchObject({ code: 'ERR_COST_TOO_HIGH' });
});

test('a permit reports once, and a cancelled one not at all', () => {
  const made = adaptive();
  const { limiter, clock } = made;
  const { overloaded } = limiter.tryAcquire() as Native;
  for (let report = 0; report < 9; report++) overloaded();
  expect(limiter.stats().limit).toBe(100);
  overload(made);
  clock.advance(10_000);
  reserveAll([{ limiter }]).cancel();
  expect(limiter.stats().limit).toBe(50);
  reserveAll([{ limiter }]).release();
  expect(limiter.stats().limit).toBe(100);
});

test('overloaded only releases on a limiter that is not adaptive', () => {
  const made = adaptive({ adaptive: 'false' });
  overload(made);
  expect([made.limiter.stats().limit, made.limiter.inFlight('probe')]).toEqual([100, 0]);
});

test.each([
  ["Invalid adaptive: 'yes'", () => adaptive({ adaptive: 'yes' })],
  ['options of adaptive: null', () => adaptive({ adaptive: null })],
  ["adaptive: 'max'", () => adaptive({ adaptive: { max: 5 } })],
  ['min of adaptive: 0', () => adaptive({ adaptive: { min: 0 } })],
  ['min of adaptive: 101', () => adaptive({ adaptive: { min: 101 } })],
  ["tokenBucket: 'adaptive'", () => tokenBucket({ limit: 1, window: 1, adaptive: true } as Native)],
  ['adaptive', () => withRedis(concurrency({ name: 'a', limit: 5, adaptive: true }), { client: { evalsha() {} } })],
])('bad input is named: %s', (message, create) => expect(create).toThrow(message));

test.each(FRAMEWORKS)(
  'a handler on %s reports overload, and the headers show the limit in force',
  async (framework) => {
    const app = await start(framework, { rules: [{ limiter: adaptive().limiter, key: 'all' }] });
    const answers = Array.from({ length: 5 }, () => get(app, {}, '/work'));
    await eventually(() => app.working.length, 5);
    for (const request of app.requests) grantOf(request)?.overloaded();
    for (const end of app.working) end(503);
    await Promise.all(answers);
    expect((await get(app)).headers['ratelimit-policy']).toBe('"default";q=50;qu="concurrent-requests"');
  },
);

describe('a reporter that is ended in mid-work', () => {
  async function expectRecovery(limiter: ConcurrencyLimiter, endReporter: () => Promise<unknown>) {
    await eventually(() => limiter.stats().limit, 1);
    await endReporter();
    await vi.waitFor(
      () => {
        for (let call = 0; call < 50; call++) limiter.tryAcquire()?.release();
        expect(limiter.stats().limit).toBeGreaterThan(2);
      },
      { timeout: 20_000, interval: 5 },
    );
  }

  test('as a thread, leaves one limit that goes on moving', async () => {
    const limiter = concurrency({ limit: 16, adaptive: true, maxKeys: 1 });
    const worker = new Worker(REPORTER, { workerData: limiter.share() });
    await expectRecovery(attach(limiter.share()), () => worker.terminate());
  });

  test.runIf(process.platform === 'linux')('as a process, does the same', async () => {
    const directory = mkdtempSync(join(tmpdir(), 'weirgate-'));
    const create = () => concurrency({ limit: 16, adaptive: true, maxKeys: 1 });
    const limiter = host('adaptive', { directory }).shared('upstream', create);
    const child = fork(REPORTER, [directory]);
    onTestFinished(() => {
      child.kill('SIGKILL');
      rmSync(directory, { recursive: true });
    });
    await expectRecovery(limiter, () => child.kill('SIGKILL') && (once(child, 'exit') as Native));
  });
});
