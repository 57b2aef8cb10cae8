// The scripts against the local kernel, on the same random calls at the same times.
import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { type Decision, manualClock } from 'weirgate';
import { withRedis } from 'weirgate/redis';
import { DAY_MS, KINDS, type Kind, optionsFor } from '../conformance/backend.js';
import { withFakeTime } from './fake-time.js';
import { hasRedis } from './server.js';
import { local, PATIENT, useRedis } from './setup.js';

const share = fc.integer({ min: 0, max: 1100 }).map((thousandths) => thousandths / 1000);
const steps = fc.array(
  fc.record({
    verb: fc.constantFrom(...Array(4).fill('reserve'), 'settle', 'settle', 'peek', 'block', 'reset', 'update'),
    size: share,
    pause: fc.oneof(fc.constant(0), share),
    pick: fc.nat(),
  }),
  { minLength: 20, maxLength: 40 },
);

function settings(kind: Kind) {
  const count = kind === 'slidingLog' ? fc.constantFrom(1, 7, 40) : fc.constantFrom(1, 7, 1000, 999_999_999_989);
  const own = { fixedWindow: { align: fc.constantFrom('clock', 'first-request') } } as Record<string, object>;
  own.slidingWindow = { segments: fc.constantFrom(1, 3, 10, 64) };
  const window = fc.constantFrom(1, 17, 1003, 366 * DAY_MS - 1);
  return fc.record({ limit: count, window, blockFor: fc.constantFrom(0, 0, 500), ...own[kind] });
}

/** Past some 4,000 years the kernel's waits are only as exact as a double, and later still Redis caps its own. */
const MAX_EXACT_WAIT_MS = 2 ** 47;

function expectSame(remote: Decision, kernel: Decision): void {
  const capped = (waitMs: number) => (waitMs === Infinity ? waitMs : Math.min(waitMs, MAX_EXACT_WAIT_MS));
  const [actual, expected] = [remote, kernel].map((decision) => ({
    ...decision,
    retryAfterMs: capped(decision.retryAfterMs),
    resetAfterMs: capped(decision.resetAfterMs),
    settle: undefined,
  }));
  expect(actual).toEqual(expected);
}

describe.skipIf(!hasRedis)('Redis and the kernel', () => {
  const redis = useRedis();

  it.each(KINDS)('agree on every answer of a %s', async (kind) => {
    const property = fc.asyncProperty(settings(kind), steps, async (options, calls) => {
      const clock = manualClock(1_700_000_000_123);
      const kernel = local(kind, { ...optionsFor(kind, options), clock });
      const fake = withFakeTime(redis.client);
      const remote = withRedis(kernel, { client: fake.client, timeout: PATIENT, onFailure: 'deny' });
      const open: { cost: number; both: { settle(cost: number): unknown }[] }[] = [];
      for (const { verb, size, pause, pick } of calls) {
        clock.advance(Math.round((pause * options.window) / 3));
        fake.clock.set(clock.now());
        const cost = Math.round(size * size * options.limit);
        if (verb === 'reserve') {
          const both = [await remote.reserve('k', cost), kernel.reserve('k', cost)];
          expectSame(both[0], both[1]);
          open.push({ cost, both });
        } else if (verb === 'settle' && open.length > 0) {
          const [reserved] = open.splice(pick % open.length, 1);
          // A full log spills in the kernel, which then keeps an excess a little longer than the rule needs.
          const actualCost = Math.min(cost, kind === 'slidingLog' ? reserved.cost : 1e12);
          for (const reservation of reserved.both) await reservation.settle(actualCost);
          // Past 2^53 units, a bucket's partial refund is only as exact as a double.
          if (kind.endsWith('Bucket') && options.limit * options.window > 2 ** 44) {
            const [onRedis, inKernel] = [await remote.peek('k'), kernel.peek('k')];
            expect(Math.abs(onRedis.remaining - inKernel.remaining)).toBeLessThanOrEqual(1);
            for (const limiter of [remote, kernel]) await limiter.reset('k');
          }
        } else if (verb === 'block') {
          for (const limiter of [remote, kernel]) await limiter.block('k', Math.round((size * options.window) / 4));
        } else if (verb === 'update') {
          kernel.update({ limit: Math.min(cost, options.limit) });
          // On Redis a bucket's new rate starts with the key's next call.
          expectSame(await remote.consume('k', 0), kernel.consume('k', 0));
        } else if (verb === 'reset' && pick % 3 === 0) for (const limiter of [remote, kernel]) await limiter.reset('k');
        expectSame(await remote.peek('k', cost), kernel.peek('k', cost));
      }
    });
    await fc.assert(property, { seed: 1, numRuns: Number(process.env.MODEL_RUNS ?? 25) });
  });
});
