// The script's short path for calls that plainly pass, against its general one. A batch leaves the short path at its
// first call that is no plain charge, so a peek in front sends all the rest the long way.
import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { reserveAllAsync, withRedis } from 'weirgate/redis';
import { KINDS, optionsFor } from '../conformance/backend.js';
import { withFakeTime } from './fake-time.js';
import { hasRedis } from './server.js';
import { local, PATIENT, useRedis } from './setup.js';

const [LIMIT, WINDOW_MS] = [20, 1000];
const LAST_SECONDS_OF_A_MONTH = Date.UTC(2026, 0, 31, 23, 59, 57);
const claim = fc.record({ at: fc.nat(KINDS.length), key: fc.nat(1), cost: fc.integer({ min: 1, max: 7 }) });
const request = fc.record({ claims: fc.array(claim, { minLength: 1, maxLength: 3 }), settlesAt: fc.nat(9) });
const batches = fc.array(
  fc.record({
    pauseMs: fc.constantFrom(0, 1, 90, 400, 1100),
    isFinal: fc.boolean(),
    requests: fc.array(request, { minLength: 1, maxLength: 3 }),
  }),
  { minLength: 10, maxLength: 20 },
);

describe.skipIf(!hasRedis)('the short path and the general one', () => {
  const redis = useRedis();
  let runs = 0;

  /** All that the callers saw, and the most calls of one batch that took the short path. */
  async function play(steps, isShort: boolean) {
    const { client, clock } = withFakeTime(redis.client);
    let mostShort = 0;
    const { evalsha } = client;
    client.evalsha = async (...args) => {
      const reply = (await evalsha(...args)) as number[];
      mostShort = Math.max(mostShort, reply[1]);
      return reply;
    };
    const options = { client, timeout: PATIENT, prefix: `run${runs++}` };
    const limiters = [
      ...KINDS.map((kind) => local(kind, optionsFor(kind, { limit: LIMIT, window: WINDOW_MS }))),
      local('fixedWindow', { limit: 3 * LIMIT, window: undefined, calendar: 'month' }),
    ].map((limiter) => withRedis(limiter, options));
    const seen: unknown[] = [];
    let [nowMs, settleEarlier] = [LAST_SECONDS_OF_A_MONTH, [] as (() => unknown)[]];
    for (const { pauseMs, isFinal, requests } of steps) {
      nowMs += pauseMs;
      clock.set(nowMs);
      const settleLater: (() => unknown)[] = [];
      const ask = async ({ claims, settlesAt }) => {
        const [{ at, key, cost }] = claims;
        if (isFinal && claims.length === 1) return limiters[at].consume(key, cost);
        const { reservations } = await reserveAllAsync(
          claims.map(({ at, ...rest }) => ({ limiter: limiters[at], ...rest })),
        );
        settleLater.push(() => reservations[0].settle(Math.min(cost, settlesAt)));
        return reservations.map(({ settle, ...numbers }) => numbers);
      };
      const inFront = isShort || limiters[0].peek('other');
      seen.push(await Promise.all(requests.map(ask)));
      await inFront;
      for (const settle of settleEarlier) await settle();
      settleEarlier = settleLater;
      for (const key of [0, 1]) seen.push(await Promise.all(limiters.map((limiter) => limiter.peek(key))));
    }
    return { seen, mostShort };
  }

  it('give the same answers and refunds, for lone calls and for requests of several', async () => {
    let mostShort = 0;
    const property = fc.asyncProperty(batches, async (steps) => {
      const [short, general] = [await play(steps, true), await play(steps, false)];
      expect(short.seen).toEqual(general.seen);
      mostShort = Math.max(mostShort, short.mostShort);
    });
    await fc.assert(property, { seed: 1, numRuns: Number(process.env.MODEL_RUNS ?? 25) });
    expect(mostShort).toBeGreaterThan(3);
  });
});
