// A flood of one refused key.
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, it } from 'vitest';
import { withRedis } from 'weirgate/redis';
import { KINDS } from '../conformance/backend.js';
import { serve } from '../http/core.js';
import { hasRedis } from './server.js';
import { local, PATIENT, scriptCalls, times, useRedis } from './setup.js';

describe.skipIf(!hasRedis).each(KINDS)('on a %s', (kind) => {
  const redis = useRedis();
  const remote = (options = {}) =>
    withRedis(local(kind, { limit: 3, ...options }), { client: redis.client, timeout: PATIENT });

  async function flooded(options = {}) {
    const limiter = remote(options);
    const reservation = await limiter.reserve('k', 3);
    await times(50, () => limiter.consume('k'));
    return { limiter, reservation };
  }

  /** Calls one after another, which share no command. */
  async function expectFewCommands(call: () => Promise<unknown>) {
    const [before, startedAtMs] = [await scriptCalls(redis.client), performance.now()];
    for (let count = 0; count < 500; count++) await call();
    const commands = (await scriptCalls(redis.client)) - before;
    // After a stall, the flood has to be recognised anew.
    expect(commands).toBeLessThan(25 * Math.ceil((performance.now() - startedAtMs) / 100));
  }

  it.each([undefined, '1d'])('is refused as Redis would, with few commands, under blockFor %s', async (blockFor) => {
    const { limiter } = await flooded({ blockFor });
    await expectFewCommands(() => limiter.consume('k'));
    const [known, asked] = [await limiter.consume('k'), await limiter.peek('k')];
    expect(known).toEqual({ ...asked, retryAfterMs: expect.any(Number), resetAfterMs: expect.any(Number) });
    expect(Math.abs(known.retryAfterMs - asked.retryAfterMs)).toBeLessThan(1000);
    expect(limiter.stats()).toMatchObject({ allowed: 1, denied: 551, degraded: 0 });
  });

  it('so it is under several rules', async () => {
    const { limiter } = await flooded();
    const send = serve({ rules: [remote(), limiter].map((each) => ({ limiter: each, key: 'k' })) });
    await expectFewCommands(async () => expect((await send()).status).toBe(429));
  });

  it("this process's own reset or refund, another key and a higher view pass at once", async () => {
    const [reset, refunded, other] = [await flooded(), await flooded(), await flooded()];
    await reset.limiter.reset('k');
    await refunded.reservation.settle(0);
    const decisions = [reset.limiter.consume('k'), refunded.limiter.consume('k'), other.limiter.consume('other')];
    if (kind !== 'slidingLog')
      decisions.push(other.limiter.with({ limit: 9, ...(kind === 'leakyBucket' && { capacity: 9 }) }).consume('k'));
    expect((await Promise.all(decisions)).filter(({ allowed }) => !allowed)).toEqual([]);
  });

  it("another's reset is seen a tenth of a second later", async () => {
    const { limiter } = await flooded();
    await remote({ name: limiter.name }).reset('k');
    await sleep(110);
    expect((await limiter.consume('k')).allowed).toBe(true);
  });
});
