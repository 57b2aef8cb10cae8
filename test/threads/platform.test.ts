import { describe, expect, test } from 'vitest';
import { fixedWindow, manualClock } from 'weirgate';
import { fixture, runFixture, runProgram, spawn } from './harness.js';

test('a worker sees every move of a manual clock', async () => {
  const clock = manualClock(5000);
  const limiter = fixedWindow({ limit: 1, window: '1s', clock });
  const thread = spawn();
  const waitMs = () => thread.run(({ attach }, handle) => attach(handle).consume().retryAfterMs, limiter.share());
  expect([await waitMs(), await waitMs()]).toEqual([0, 1000]);
  clock.advance(999);
  expect(await waitMs()).toBe(1);
  clock.set(6000);
  expect(await waitMs()).toBe(0);
});

describe('the coarse clock', () => {
  test('has one ticker, which rests, is right after a rest, and lets the process exit', async () => {
    expect(await runFixture('coarse-in-main.js')).toEqual({
      tickersBeforeUse: 0,
      tickers: 1,
      admittedAfterRest: true,
      ticksAgain: true,
    });
  });

  test('is started by the main thread when a worker asks, and outlives that worker', async () => {
    expect(await runFixture('coarse-in-worker.js')).toEqual({ tickers: 1, ticksAfterWorker: true });
  });

  test('still tells the time where workers are forbidden', async () => {
    const permission = process.allowedNodeEnvironmentFlags.has('--permission')
      ? 'permission'
      : 'experimental-permission';
    const script = `import { fixedWindow } from 'weirgate';
      const limiter = fixedWindow({ limit: 1, window: 20, clock: 'coarse' });
      for (let turn = 0; turn < 3; turn++) await limiter.acquire();
      console.log(limiter.stats().allowed);`;
    const flags = [`--${permission}`, '--allow-fs-read=*', '--input-type=module'];
    expect(await runProgram(process.execPath, [...flags, '--eval', script])).toBe('3\n');
  });
});

describe('without WASM the JS engine takes over, and threads still share', () => {
  const onJs = { engines: ['js', 'js'], admitted: 5, insistingOnWasm: Array(2).fill('ERR_ENGINE_UNAVAILABLE') };

  test('under --jitless', async () => {
    expect(await runFixture('fallback.js', ['--jitless'])).toEqual(onJs);
  });

  // Later versions of Node notice the cap, and do without the large reservation.
  const reservesGuardRegions = Number.parseInt(process.versions.node, 10) <= 22;

  test.runIf(process.platform === 'linux')('under ulimit -v', async () => {
    const command = ['-c', 'ulimit -v 6000000 && exec "$0" "$1"', process.execPath, fixture('fallback.js')];
    const outcome = JSON.parse(await runProgram('sh', command));
    expect(outcome).toMatchObject(reservesGuardRegions ? onJs : { admitted: 5 });
  });
});
