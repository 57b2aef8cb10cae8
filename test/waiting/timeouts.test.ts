import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { acquireAll, concurrency } from 'weirgate';
import { rateLimiter } from '../api/limiters.js';
import { KINDS, type Kind } from '../conformance/backend.js';
import { Timeline } from './timeline.js';

const LIMIT = 4;
const arrivals = fc.array(fc.record({ afterMs: fc.nat(6), cost: fc.integer({ min: 1, max: LIMIT }) }), {
  maxLength: 8,
});
const scenario = fc.record({ arrivals, window: fc.integer({ min: 1, max: 13 }), blockMs: fc.nat(9) });
type Scenario = typeof scenario extends fc.Arbitrary<infer Value> ? Value : never;

/** How long each caller waited. Undefined if it was refused. */
async function waitsMs(kind: Kind, own: object, { arrivals, window, blockMs }: Scenario, timeouts: unknown[]) {
  const time = new Timeline();
  const { limiter } = rateLimiter(kind, { limit: LIMIT, window, maxKeys: 1, ...own }, time.clock);
  const waits: (number | undefined)[] = [];
  let settled = 0;
  for (const [index, { afterMs, cost }] of arrivals.entries()) {
    await time.runTo(time.clock.now() + afterMs);
    if (index === 3) limiter.block('k', blockMs);
    const startMs = time.clock.now();
    const waited = () => waits.splice(index, 1, time.clock.now() - startMs);
    waits.push(undefined);
    limiter
      .acquire('k', { cost, timeout: timeouts[index] as number | undefined })
      .then(waited, () => {})
      .then(() => settled++);
  }
  while (settled < arrivals.length) await time.runTo(time.clock.now() + 1);
  return waits;
}

const OWN_OPTIONS = { leakyBucket: { capacity: 50 }, slidingWindow: { segments: 3 } } as Record<Kind, object>;

it.each([
  ...KINDS.map((kind) => [kind, OWN_OPTIONS[kind] ?? {}] as const),
  ['fixedWindow', { align: 'clock' }] as const,
])('%s %j never refuses a timeout that is exactly long enough', async (kind, own) => {
  const property = fc.asyncProperty(scenario, async (scenario) => {
    const needed = await waitsMs(kind, own, scenario, []);
    expect(needed).not.toContain(undefined);
    // A queue makes up for 2 ms of lateness, which it cannot promise in advance.
    const timeouts = needed.map((waitMs) => Number(waitMs) + (kind === 'leakyBucket' ? 2 : 0));
    expect(await waitsMs(kind, own, scenario, timeouts)).toEqual(needed);
  });
  await fc.assert(property, { seed: 1, numRuns: 150 });
});

describe.each(['tokenBucket', 'fixedWindow', 'slidingWindow', 'slidingLog'] as const)(
  'the error of a wait on a %s',
  (kind) => {
    it('says when the call could pass', async () => {
      const { limiter, clock } = rateLimiter(kind, { limit: 1, window: 1000, maxWaiting: 1 });
      limiter.consume('k');
      clock.advance(200);
      const timeout = { code: 'ERR_TIMEOUT', retryAfterMs: 800 };
      await expect(limiter.acquire('k', { timeout: 100 })).rejects.toMatchObject(timeout);
      await expect(acquireAll([{ limiter, key: 'k' }], { timeout: 100 })).rejects.toMatchObject(timeout);
      const ahead = limiter.acquire('k');
      await expect(limiter.acquire('k')).rejects.toMatchObject({ code: 'ERR_QUEUE_FULL', retryAfterMs: 1800 });
      await expect(limiter.acquire('k', { cost: 2 })).rejects.not.toHaveProperty('retryAfterMs');
      clock.advance(800);
      await ahead;
    });
  },
);

it("says so for a leaky bucket's queue too, and not for a permit", async () => {
  const { limiter } = rateLimiter('leakyBucket', { limit: 1, window: 1000, capacity: 2 } as never);
  await limiter.acquire('k');
  await expect(limiter.acquire('k', { timeout: 10 })).rejects.toMatchObject({
    code: 'ERR_TIMEOUT',
    retryAfterMs: 1000,
  });
  await expect(limiter.acquire('k', { cost: 2 })).rejects.toMatchObject({ code: 'ERR_QUEUE_FULL', retryAfterMs: 1000 });
  const permits = concurrency({ limit: 1, maxKeys: 1 });
  permits.tryAcquire();
  await expect(permits.acquire(undefined, { timeout: 0 })).rejects.not.toHaveProperty('retryAfterMs');
});
