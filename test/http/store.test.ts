import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { Worker } from 'node:worker_threads';
import express from 'express';
import { rateLimit } from 'express-rate-limit';
import { afterEach, expect, onTestFinished, test, vi } from 'vitest';
import { WeirgateStore } from 'weirgate/express-rate-limit';
import { eventually, get, statuses, warningCodes } from './client.js';
import { listen, type Native } from './frameworks.js';

const windowMs = 600_000;
const newStore = (options = {}) => new WeirgateStore({ name: randomUUID(), windowMs, maxKeys: 100, ...options });

// express-rate-limit logs what its validations find, and goes on.
const complaints = [vi.spyOn(console, 'error'), vi.spyOn(console, 'warn')];
afterEach(() => {
  const logged = complaints.flatMap(({ mock }) => mock.calls.splice(0));
  expect(logged.filter(([text]) => !String(text).includes('LimiterWarning'))).toEqual([]);
});

async function serve(...optionSets: Native[]) {
  const limiters = optionSets.map((options) => rateLimit({ windowMs, store: newStore(), validate: true, ...options }));
  const app = express().use(limiters, (request: Native, res: Native) =>
    res.sendStatus(request.url === '/' ? 200 : 400),
  );
  return { port: await listen(createServer(app)), limiter: limiters[0] };
}

function startWorker(name: string) {
  const worker = new Worker(new URL('./store-worker.js', import.meta.url), { workerData: { name, windowMs } });
  onTestFinished(async () => void (await worker.terminate()));
  return once(worker, 'message').then(([port]) => ({ port }));
}

test('it counts refused hits too, and getKey and resetKey work', async () => {
  const app = await serve({ limit: 2 });
  expect(await app.limiter.getKey('127.0.0.1')).toBeUndefined();
  const beforeMs = Date.now();
  expect(await statuses(app, 4)).toEqual([200, 200, 429, 429]);
  const { totalHits, resetTime } = (await app.limiter.getKey('127.0.0.1')) as Native;
  expect(totalHits).toBe(4);
  expect(resetTime.getTime()).toBeGreaterThan(beforeMs + windowMs - 1000);
  expect(resetTime.getTime()).toBeLessThanOrEqual(Date.now() + windowMs + 1);
  app.limiter.resetKey('127.0.0.1');
  expect((await get(app)).headers['x-ratelimit-remaining']).toBe('1');
});

test('limit can be a function', async () => {
  const app = await serve({ limit: (request: Native) => (request.headers['x-plan'] ? 3 : 1) });
  expect(await statuses(app, [{}, {}, { 'x-plan': 'pro' }, { 'x-plan': 'pro' }])).toEqual([200, 429, 200, 429]);
});

test('skipFailedRequests gives failed hits back', async () => {
  const store = newStore();
  const app = await serve({ limit: 2, skipFailedRequests: true, store });
  await get(app);
  for (let failure = 0; failure < 4; failure++) {
    expect((await get(app, {}, '/bad')).status).toBe(400);
    await eventually(() => store.get('127.0.0.1')?.totalHits, 1);
  }
  expect(await statuses(app, 2)).toEqual([200, 429]);
});

test('two stores on one request count apart', async () => {
  expect(await statuses(await serve({ limit: 3 }, { limit: 2 }), 3)).toEqual([200, 200, 429]);
});

test('decrement touches its own key, and stops at zero', () => {
  const store = newStore();
  for (const key of ['a', 'a', 'b']) store.increment(key);
  for (const key of ['b', 'b', 'c']) store.decrement(key);
  expect(['a', 'b', 'c'].map((key) => store.increment(key).totalHits)).toEqual([3, 1, 1]);
  store.resetAll();
  expect(store.get('a')).toBeUndefined();
});

test("it takes every key that express-rate-limit's own store takes", async () => {
  const codes = warningCodes();
  const store = newStore();
  const keys: Native[] = [
    null,
    1.5,
    Number.NaN,
    true,
    Symbol('a'),
    ['a', 'b'],
    Buffer.from('c'),
    {},
    Object.create(null),
  ];
  for (const key of keys) store.increment(key);
  expect(keys.map((key) => store.increment(key).totalHits)).toEqual(keys.map(() => 2));
  for (const key of keys) store.decrement(key);
  expect(store.get(undefined as Native)?.totalHits).toBe(1);
  for (const key of keys) store.resetKey(key);
  expect(keys.filter((key) => store.get(key))).toEqual([]);
  expect(await statuses(await serve({ limit: 1, keyGenerator: () => null }), 2)).toEqual([200, 429]);
  expect(codes).toEqual(['WEIRGATE_OBJECT_KEY']);
});

test('with host, the counts are those that the host keeps', () => {
  const limiters = new Map();
  const host = {
    shared: (name: string, create: Native) => limiters.set(name, limiters.get(name) ?? create()).get(name),
  };
  newStore({ name: 'hosted', host }).increment('a');
  expect(
    [newStore({ name: 'hosted', host }), newStore({ name: 'hosted' })].map((store) => store.increment('a').totalHits),
  ).toEqual([2, 1]);
  expect(() => newStore({ host: 'my-app' })).toThrow(/Invalid host: 'my-app'.*host\(name\)/);
});

test('the count starts again after the window', async () => {
  const store = newStore({ windowMs: 20 });
  store.increment('a');
  await eventually(() => store.get('a'), undefined);
  expect(store.increment('a').totalHits).toBe(1);
});

test('a flood of one-hit keys does not evict a heavy user', () => {
  const store = newStore();
  for (let hit = 0; hit < 5; hit++) store.increment('heavy');
  for (let key = 0; key < 50_000; key++) store.increment(`flood-${key}`);
  expect(store.increment('heavy').totalHits).toBe(6);
});

test('a key over its limit is not forgiven in a flood of others', () => {
  const store = newStore({ maxKeys: 1000 });
  for (let hit = 0; hit < 5; hit++) store.increment('over');
  const hits = Array.from({ length: 5000 }, (_, key) => store.increment(`${key}`).totalHits);
  expect([store.increment('over').totalHits, hits[0], Math.max(...hits) > 1e6]).toEqual([6, 1, true]);
});

test('windows that disagree are refused', () => {
  newStore({ name: 'twice' });
  expect(() => newStore({ name: 'twice', windowMs: 5 })).toThrow(/exists already, with another window/);
  expect(() => newStore().init({ windowMs: 60_000 })).toThrow(/windowMs: 60000/);
  expect(() => newStore({ name: undefined })).toThrow(/Invalid name/);
});

test('two workers admit the limit between them', async () => {
  newStore({ name: 'threads' });
  const workers = await Promise.all([startWorker('threads'), startWorker('threads')]);
  const seen = await Promise.all(workers.map((worker) => statuses(worker, 20)));
  expect(seen.flat().filter((status) => status === 200)).toHaveLength(20);
});

test('a worker whose store the main thread never made fails loudly', async () => {
  await expect(startWorker('never made')).rejects.toMatchObject({ code: 'ERR_NOT_SHARED' });
});
