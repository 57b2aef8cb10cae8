import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { expect, it } from 'vitest';

/** Fails if the script does not end by itself, fails, or warns. Node exits with 13 on an await that nothing keeps alive. */
async function outputOf(script: string): Promise<string> {
  const source = `import { acquireAll, concurrency, leakyBucket, tokenBucket } from 'weirgate';\n${script}`;
  const options = { cwd: import.meta.dirname, timeout: 40_000 };
  const { stdout, stderr } = await promisify(execFile)(
    process.execPath,
    ['--input-type=module', '-e', source],
    options,
  );
  expect(stderr).toBe('');
  return stdout.trim();
}

it('exits after one take from an hourly limiter, and with a permit held', async () => {
  const script = `
    await tokenBucket({ limit: 1, window: '1h' }).acquire();
    await leakyBucket({ limit: 1, window: '1h', capacity: 5 }).acquire();
    await concurrency({ limit: 1 }).acquire();
    console.log('done');`;
  expect(await outputOf(script)).toBe('done');
});

it('stays for a permit that nothing else would keep it alive for, then exits', async () => {
  const script = `
    const limiter = concurrency({ limit: 1 });
    setTimeout(limiter.tryAcquire().release, 200).unref();
    await limiter.acquire();
    console.log('entered');`;
  expect(await outputOf(script)).toBe('entered');
});

it('stays for a token, and does not stay for the timeout of a wait that is over', async () => {
  const script = `
    const limiter = tokenBucket({ limit: 1, window: 100 });
    limiter.tryAcquire();
    await limiter.acquire(undefined, { timeout: '1h' });
    await acquireAll([{ limiter }], { timeout: '1h' });
    console.log('served');`;
  expect(await outputOf(script)).toBe('served');
});

it('keeps a wait of 30 days pending with no timer warning, and exits when it is aborted', async () => {
  const script = `
    const limiter = tokenBucket({ limit: 1, window: '30d' });
    limiter.tryAcquire();
    const waits = { timeout: '40d', signal: AbortSignal.timeout(150) };
    console.log(await limiter.acquire(undefined, waits).catch((error) => error.name));`;
  expect(await outputOf(script)).toBe('TimeoutError');
});
