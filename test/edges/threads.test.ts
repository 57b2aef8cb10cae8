import { expect, test } from 'vitest';
import { concurrency } from 'weirgate';
import { errorWith, eventually, spawn } from '../threads/harness.js';

test('256 threads share one key, the 257th is told why it cannot, and places are reused', async () => {
  const limiter = concurrency({ name: 'crowded', limit: 1000, maxKeys: 1 });
  const hold = (thread) => thread.run(({ attach }, handle) => void attach(handle).tryAcquire(), limiter.share());
  limiter.tryAcquire();
  const threads = [];
  while (threads.length < 255) {
    threads.push(...Array.from({ length: 5 }, () => spawn()));
    await Promise.all(threads.slice(-5).map(hold));
  }
  expect(limiter.inFlight()).toBe(256);

  const latecomer = spawn();
  await expect(hold(latecomer)).rejects.toEqual(errorWith('ERR_TOO_MANY_THREADS', /"crowded".*256 threads/));

  await Promise.all(threads.slice(100, 105).map((thread) => thread.end()));
  await eventually(() => limiter.inFlight()).toBe(251);
  await Promise.all([latecomer, spawn(), spawn(), spawn(), spawn()].map(hold));
  expect(limiter.inFlight()).toBe(256);
  expect(limiter.stats().allowed).toBe(261);
}, 180_000);
