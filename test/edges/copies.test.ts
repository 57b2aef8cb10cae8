// Two installed copies of the package in one process, as when two dependencies each bring their own.
import { cpSync, mkdtempSync, rmSync, symlinkSync } from 'node:fs';
import { createRequire } from 'node:module';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, expect, test } from 'vitest';
import * as first from 'weirgate';
import { errorWith, ROOT, spawn } from '../threads/harness.js';

const folder = mkdtempSync(join(tmpdir(), 'weirgate-copy-'));
afterAll(() => rmSync(folder, { recursive: true }));
for (const part of ['dist', 'package.json']) cpSync(join(ROOT, part), join(folder, part), { recursive: true });
symlinkSync(join(ROOT, 'node_modules'), join(folder, 'node_modules'), 'junction');
const secondEntry = join(folder, 'dist', 'index.js');
const second: typeof first = createRequire(import.meta.url)(secondEntry);

const options = { limit: 10, window: '1d', maxKeys: 1 };

test('a shared name is one limiter in both copies', () => {
  expect(second.shared).not.toBe(first.shared);
  first.shared('both', () => first.fixedWindow(options)).tryAcquire('key', 3);
  expect(second.shared('both', () => second.fixedWindow(options)).peek('key').remaining).toBe(7);
});

test("each copy takes the other's limiters and clocks", async () => {
  const clock = first.manualClock();
  const limiters = [first.tokenBucket({ ...options, clock }), second.tokenBucket({ ...options, clock })];
  const claims = limiters.map((limiter) => ({ limiter, cost: 10 }));
  expect(second.reserveAll(claims).allowed).toBe(true);
  expect(limiters.map((limiter) => limiter.peek().remaining)).toEqual([0, 0]);
  const grant = first.acquireAll(claims);
  clock.advance(86_400_000);
  expect((await grant).allowed).toBe(true);
});

test('a release in one copy wakes a waiter in the other', async () => {
  const limiter = first.concurrency({ limit: 1, maxKeys: 1 });
  const permit = limiter.tryAcquire();
  const waiting = second.attach(limiter.share()).acquire();
  permit?.release();
  await waiting;
  expect(limiter.inFlight()).toBe(1);
});

test('permits that a worker took through both copies come back once', async () => {
  const limiter = first.concurrency({ limit: 3, maxKeys: 1 });
  limiter.tryAcquire();
  const thread = spawn();
  await thread.run(
    ({ attach }, { handle, secondEntry }) => {
      const second = process.getBuiltinModule('module').createRequire(secondEntry)(secondEntry);
      for (const each of [attach, second.attach]) each(handle).tryAcquire();
    },
    { handle: limiter.share(), secondEntry },
  );
  expect(limiter.inFlight()).toBe(3);
  await thread.end();
  await limiter.acquire(undefined, { cost: 2 });
  expect(limiter.tryAcquire()).toBeNull();
});

test('a handle from another layout version is refused, and the error names both', () => {
  const handle = first.tokenBucket(options).share();
  const { weirgateLayout } = handle as never;
  expect(() => second.attach({ ...handle, weirgateLayout: weirgateLayout + 1 })).toThrow(
    errorWith('ERR_INCOMPATIBLE_HANDLE', new RegExp(`layout ${weirgateLayout + 1}.* has ${weirgateLayout}`)),
  );
});
