// A rolling deploy: a release and today's code on the same keys.
import fc from 'fast-check';
import { beforeAll, describe, expect, it, vi } from 'vitest';
import * as weirgate from 'weirgate';
import { withRedis } from 'weirgate/redis';
import { hasRelease, importRelease, RELEASES } from '../../scripts/build-release.js';
import { KINDS, type Kind, optionsFor } from '../conformance/backend.js';
import { withFakeTime } from '../redis/fake-time.js';
import { hasRedis } from '../redis/server.js';
import { countAllowed, PATIENT, times, useRedis } from '../redis/setup.js';

const steps = fc.array(
  fc.record({
    verb: fc.constantFrom('consume', 'consume', 'consume', 'refund', 'overdraw', 'block'),
    isNew: fc.boolean(),
    cost: fc.integer({ min: 0, max: 6 }),
    pauseMs: fc.constantFrom(0, 1, 37, 400),
  }),
  { minLength: 30, maxLength: 30 },
);

const today = { ...weirgate };
let names = 0;

describe.skipIf(!hasRedis || !hasRelease(RELEASES[0])).each(RELEASES)('Redis, beside release %s', (commit) => {
  const redis = useRedis();
  let release: typeof today & { withRedis: typeof withRedis };
  beforeAll(async () => {
    release = { ...(await importRelease('.', commit)), ...(await importRelease('./redis', commit)) };
  }, 180_000);

  /** The release's limiter, and today's. */
  function both(kind: Kind, rule: { limit: number; window: number }, options: object = {}) {
    const settings = { name: `deploy-${names++}`, maxKeys: 10, ...optionsFor(kind, rule) } as never;
    const common = { client: redis.client, timeout: PATIENT, onFailure: 'deny', ...options } as const;
    return [release.withRedis(release[kind](settings), common), withRedis(today[kind](settings), common)];
  }

  it.each(KINDS)('a %s that both use answers as one that only the release uses', async (kind) => {
    const { client, clock } = withFakeTime(redis.client);
    const [old, next] = both(kind, { limit: 20, window: 1003 }, { client });
    let nowMs = 1_700_000_000_000;
    const property = fc.asyncProperty(steps, async (calls) => {
      for (const { verb, isNew, cost, pauseMs } of calls) {
        nowMs += pauseMs;
        clock.set(nowMs);
        const answers = [];
        for (const [limiter, key] of [
          [old, 'alone'],
          [isNew ? next : old, 'shared'],
        ] as const) {
          const { settle, ...decision } = await limiter.reserve(key, cost);
          // No time passes before a refund, so today's bucket gives back as much as the release's.
          if (verb === 'block') await limiter.block(key, 20 * cost);
          else if (verb !== 'consume') await settle(verb === 'refund' ? cost >> 1 : 2 * cost);
          answers.push(decision);
        }
        expect(answers[1]).toEqual(answers[0]);
      }
    });
    await fc.assert(property, { seed: 1, numRuns: 8, endOnFailure: true });
  });

  it.each(['tokenBucket', 'fixedWindow'] as const)('both lease from one %s', async (kind) => {
    const machines = both(kind, { limit: 500, window: 1e10 }, { lease: 20 });
    let admitted = 0;
    const round = async () => {
      admitted += countAllowed(await times(70, (index) => machines[index % 2].consume('k')));
    };
    await vi.waitUntil(() => round().then(() => admitted >= 500), { interval: 5, timeout: 20_000 });
    await round();
    expect(admitted).toBe(500);
  });

  it.each(KINDS)("the release reads a %s that is marked for a waiter's turn", async (kind) => {
    const [old, next] = both(kind, { limit: 10, window: 1e9 });
    const reservation = await old.reserve('k', 8);
    const waiter = today.acquireAll([{ limiter: next, key: 'k', cost: 10 }]).catch(() => {});
    await vi.waitUntil(async () => (await redis.client.keys(`*:${old.name}:*%turn*`)).length > 0, 10_000);
    await reservation.settle(3);
    expect(await old.peek('k', 0)).toMatchObject({ allowed: true, remaining: 7 });
    await Promise.all([next.close(), waiter]);
  });

  it('the release keeps the end of a window that resetAt opened', async () => {
    const [old, next] = both('fixedWindow', { limit: 10, window: 1000 });
    await next.with({ resetAt: Date.now() + 3_600_000 }).consume('k');
    expect((await old.consume('k')).resetAfterMs).toBeGreaterThan(3_500_000);
  });

  it("today's code takes a resetAt into a window that the release opened, and keeps its use", async () => {
    const [old, next] = both('fixedWindow', { limit: 10, window: 60_000 });
    const hourMs = 3_600_000;
    await old.consume('k', 4);
    await next.with({ resetAt: Date.now() + hourMs }).consume('k');
    await old.consume('k');
    const { remaining, resetAfterMs } = await next.with({ resetAt: Date.now() + 9 * hourMs }).consume('k');
    expect([remaining, Math.round(resetAfterMs / hourMs)]).toEqual([3, 1]);
  });

  it.each(['tokenBucket', 'leakyBucket'] as const)(
    'a late refund to a %s that the release has charged admits no more',
    async (kind) => {
      const { client, clock } = withFakeTime(redis.client);
      const [old, next] = both(kind, { limit: 100, window: 60_000 }, { client });
      const reservation = await next.reserve('k', 50);
      await next.reserve('k', 50);
      clock.set(59_400);
      await old.consume('k', 98);
      await next.reserve('k');
      await reservation.settle(0);
      expect((await old.peek('k')).remaining).toBeLessThanOrEqual(1);
    },
  );

  it('both hold one limit on permits', async () => {
    const options = { client: redis.client, timeout: PATIENT };
    const rule = { name: `deploy-${names++}`, limit: 3, maxKeys: 10 };
    const [old, next] = [
      release.withRedis(release.concurrency(rule), options),
      withRedis(today.concurrency(rule), options),
    ];
    await Promise.all([old.acquire('k'), next.acquire('k', { cost: 2 })]);
    for (const limiter of [old, next])
      await expect(limiter.acquire('k', { timeout: 0 })).rejects.toThrow('cannot admit');
    await Promise.all([old.close(), next.close()]);
  });
});
