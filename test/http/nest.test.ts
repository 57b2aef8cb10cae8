import 'reflect-metadata';
import { randomUUID } from 'node:crypto';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { Controller, Get, Module } from '@nestjs/common';
import { APP_GUARD, NestFactory } from '@nestjs/core';
import { SkipThrottle, Throttle, ThrottlerGuard, ThrottlerModule, ThrottlerStorageService } from '@nestjs/throttler';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { host } from 'weirgate/host';
import { WeirgateThrottlerStorage } from 'weirgate/nest';
import { seededRandom } from '../seeded.js';
import { get, statuses } from './client.js';
import { listen, type Native } from './frameworks.js';

const HOUR_MS = 3_600_000;
const newStorage = (options = {}) => new WeirgateThrottlerStorage({ name: randomUUID(), maxKeys: 100, ...options });

/** The decorators are called by hand, so that the test needs no compiler setting. */
async function serve(storage: Native, throttlers: Native[]) {
  class Routes {}
  const routes = { plain: [], strict: [Throttle({ default: { limit: 1, ttl: 60_000 } })], free: [SkipThrottle()] };
  for (const [name, decorators] of Object.entries(routes)) {
    const descriptor = { value: { [name]: () => 'ok' }[name] };
    Object.defineProperty(Routes.prototype, name, descriptor);
    for (const decorate of [Get(name), ...decorators]) decorate(Routes.prototype, name, descriptor);
  }
  Controller()(Routes);
  class Root {}
  const providers = [{ provide: APP_GUARD, useClass: ThrottlerGuard }];
  Module({ imports: [ThrottlerModule.forRoot({ throttlers, storage })], controllers: [Routes], providers })(Root);
  const app = await (await NestFactory.create(Root, { logger: false, abortOnError: false })).init();
  onTestFinished(() => app.close());
  return { port: await listen(app.getHttpServer()) };
}

test.each([
  ["the throttler's own storage", () => undefined],
  ['this one', newStorage],
])('%s gives these answers', async (_, storageOf) => {
  const app = await serve(storageOf(), [{ ttl: HOUR_MS, limit: 2, blockDuration: 2 * HOUR_MS }]);
  const { headers } = await get(app, {}, '/plain');
  expect(headers).toMatchObject({
    'x-ratelimit-limit': '2',
    'x-ratelimit-remaining': '1',
    'x-ratelimit-reset': '3600',
  });
  await get(app, {}, '/plain');
  expect(await get(app, {}, '/plain')).toMatchObject({ status: 429, headers: { 'retry-after': '7200' } });
  expect((await get(app, {}, '/strict')).headers['x-ratelimit-reset']).toBe('60');
  expect([await statuses(app, 1, '/strict'), await statuses(app, 3, '/free')]).toEqual([[429], [200, 200, 200]]);
});

test('two applications with one name share their counts', async () => {
  const name = randomUUID();
  const throttlers = [{ ttl: HOUR_MS, limit: 3 }];
  const apps = [await serve(newStorage({ name }), throttlers), await serve(newStorage({ name }), throttlers)];
  const seen = await Promise.all(apps.map((app) => statuses(app, 4, '/plain')));
  expect(seen.flat().filter((status) => status === 200)).toHaveLength(3);
});

test.runIf(process.platform === 'linux')('with host, the counts are in its file', async () => {
  const directory = mkdtempSync(join(tmpdir(), 'weirgate-'));
  onTestFinished(() => rmSync(directory, { recursive: true }));
  const app = host('nest', { directory });
  const storage = newStorage({ name: 'api', host: app });
  const hit = async () => (await storage.increment('k', HOUR_MS, 1, 0, 'default')).isBlocked;
  expect([await hit(), await hit(), app.list()]).toMatchObject([
    false,
    true,
    [{ name: 'nest-throttler-hits:api' }, { name: 'nest-throttler:api' }],
  ]);
});

test('throttlers that are given one key count apart', async () => {
  const storage = newStorage();
  await storage.increment('k', HOUR_MS, 1, 0, 'short');
  expect(await storage.increment('k', HOUR_MS, 1, 0, 'long')).toMatchObject({ totalHits: 1, isBlocked: false });
});

test('a block is not extended by hits during it, and the count starts again after it', async () => {
  const storage = newStorage();
  const hit = () => storage.increment('k', HOUR_MS, 2, 30, 'default');
  const first = await Promise.all([hit(), hit(), hit()]);
  expect(first.map(({ totalHits, isBlocked }) => `${totalHits} ${isBlocked}`)).toEqual([
    '1 false',
    '2 false',
    '3 true',
  ]);
  const passed = async () => expect(await hit()).toMatchObject({ totalHits: 1, isBlocked: false });
  await vi.waitFor(passed, { timeout: 20_000, interval: 1 });
});

test('a window ends after its own ttl, and a limit of 0 refuses with a finite wait', async () => {
  const storage = newStorage();
  await storage.increment('k', 10, 1, 0, 'default');
  await sleep(20);
  expect((await storage.increment('k', 10, 1, 0, 'default')).isBlocked).toBe(false);
  expect(await storage.increment('z', 5000, 0, 5000, 'default')).toMatchObject({
    isBlocked: true,
    timeToBlockExpire: 5,
  });
});

// The storage of 6.0.0 counts differently from today's, which is the one to match.
describe.skipIf(process.env.OLDEST_PEERS)("beside the throttler's own storage", () => {
  /** Asks both, and gives what a client would be told. */
  function both() {
    vi.useFakeTimers({ now: 1_700_000_000_000 });
    const storages = [new ThrottlerStorageService(), newStorage()];
    onTestFinished(() => void vi.useRealTimers());
    return async (ttl: number, limit: number, blockDuration: number) => {
      const records = await Promise.all(
        storages.map((each) => each.increment('k', ttl, limit, blockDuration, 'default')),
      );
      const [own, ours] = records.map(({ isBlocked, totalHits, timeToBlockExpire }) =>
        isBlocked ? `refused for ${timeToBlockExpire}` : `hit ${totalHits}`,
      );
      expect(ours).toBe(own);
      return !records[1].isBlocked;
    };
  }

  test.each([100, 30_000])("admits %i across a window's edge", async (limit) => {
    const hit = both();
    const storage = newStorage();
    // The throttler's own takes too long for many hits.
    const passes =
      limit === 100
        ? () => hit(1000, limit, 0)
        : async () => !(await storage.increment('k', 1000, limit, 0, '')).isBlocked;
    let passed = Number(await passes());
    vi.advanceTimersByTime(925);
    for (let ms = 0; ms < 150; ms++, vi.advanceTimersByTime(1)) {
      for (let call = 0; call < limit / 50; call++) passed += Number(await passes());
    }
    expect(passed).toBe(limit + 1);
  });

  test.each([
    [5000, 3, 0],
    [5000, 3, 5000],
    [5000, 3, 1500],
    [5000, 12, 20_000],
    [5000, 2.5, 5000],
    [5000, 2.5, -1],
    [5000, Infinity, 5000],
    [5000, 2 ** 53 - 1, 5000],
    [5000, 2, Infinity],
    [0, 1, 0],
    [0, 1, 5000],
    [Infinity, 3, 2000],
  ])('answers alike with a ttl of %d, a limit of %d and a block of %d', async (ttl, limit, blockDuration) => {
    const hit = both();
    const random = seededRandom(1);
    for (let call = 0; call < 300; call++) {
      await hit(ttl, limit, blockDuration);
      vi.advanceTimersByTime(random(4) === 0 ? random(2500) : random(50));
    }
  });
});

test('bad input is named', async () => {
  expect(() => newStorage({ ttl: 5 })).toThrow("WeirgateThrottlerStorage: 'ttl'");
  await expect((newStorage() as Native).increment('k', 1000)).rejects.toThrow('@nestjs/throttler 6');
  await expect(newStorage().increment('k', Number.NaN, 1, 0, 'default')).rejects.toThrow('Invalid ttl: NaN');
});
