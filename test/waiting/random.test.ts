// Waiters of every sort among random events. Whatever happens, none is forgotten and no permit is lost.
import { setImmediate } from 'node:timers/promises';
import fc from 'fast-check';
import { expect, it } from 'vitest';
import { acquireAll, concurrency, LimiterError } from 'weirgate';
import { rateLimiter } from '../api/limiters.js';
import { KINDS, type Kind } from '../conformance/backend.js';
import { abortable } from './timeline.js';

const VERBS = ['rate', 'rate', 'permit', 'both', 'abort', 'finish', 'advance', 'block', 'update', 'reset'] as const;
const step = fc.record({
  verb: fc.constantFrom(...VERBS),
  key: fc.constantFrom('a', 'a', 'b'),
  cost: fc.nat(4),
  pick: fc.nat(11),
  timeout: fc.option(fc.nat(400), { nil: undefined, freq: 2 }),
});
type Step = typeof step extends fc.Arbitrary<infer Value> ? Value : never;

interface Pending extends Step {
  deadlineMs: number;
  abort(): void;
}

async function run(kind: Kind, steps: Step[]): Promise<void> {
  const room = kind === 'leakyBucket' ? { capacity: 12 } : {};
  const { limiter: rate, clock } = rateLimiter(kind, { limit: 4, window: 100, maxKeys: 2, ...room });
  const permits = concurrency({ limit: 4, maxKeys: 2, clock });
  const pending = new Set<Pending>();
  const holders: { key: string; permits: number; finish(): void }[] = [];

  function wait(step: Step): void {
    const { verb, key, cost, timeout, pick } = step;
    const { signal, abort } = abortable();
    const waiter = { ...step, deadlineMs: clock.now() + (timeout ?? Infinity), abort };
    const options = { timeout, signal };
    const claims = [rate, permits].map((limiter) => ({ limiter, key, cost }));
    const start = {
      rate: () => rate.acquire(key, { cost, ...options }).then((held) => () => held.settle(pick % 6)),
      permit: () => permits.acquire(key, { cost, ...options }).then((held) => held.release),
      both: () => acquireAll(claims, options).then((held) => (pick % 2 ? held.release : held.cancel)),
    }[verb as 'rate'];
    pending.add(waiter);
    start()
      .then((finish) => holders.push({ key, permits: verb === 'rate' ? 0 : cost, finish }))
      .catch((error) => expect(error === 'aborted' || error instanceof LimiterError).toBe(true))
      .then(() => pending.delete(waiter));
  }

  async function check(): Promise<void> {
    await setImmediate();
    for (const key of ['a', 'b']) {
      const held = holders.reduce((sum, holder) => (holder.key === key ? sum + holder.permits : sum), 0);
      expect(permits.inFlight(key)).toBe(held);
      // Nobody is ahead of the oldest waiter, so it must have a reason of its own to wait.
      const oldest = [...pending].find((waiter) => waiter.key === key);
      if (oldest === undefined) continue;
      const lacksPermit = oldest.verb !== 'rate' && held + oldest.cost > 4;
      const lacksRate = oldest.verb !== 'permit' && !rate.peek(key, oldest.cost).allowed;
      const isQueued = oldest.verb !== 'permit' && kind === 'leakyBucket' && rate.peek(key).resetAfterMs > 0;
      expect(lacksPermit || lacksRate || isQueued).toBe(true);
    }
    for (const { deadlineMs } of pending) expect(deadlineMs).toBeGreaterThan(clock.now());
  }

  for (const step of steps) {
    const { verb, key, cost, pick } = step;
    if (verb === 'abort') [...pending][pick % pending.size]?.abort();
    else if (verb === 'finish') holders.splice(pick % holders.length, 1)[0]?.finish();
    else if (verb === 'advance') clock.advance(pick * 10);
    else if (verb === 'block') rate.block(key, pick * 20);
    else if (verb === 'update') rate.update({ limit: Math.max(1, cost) });
    else if (verb === 'reset') rate.reset(key);
    else wait(step);
    await check();
  }
  for (let rounds = 0; pending.size > 0; rounds++) {
    expect(rounds).toBeLessThan(1000);
    for (const { finish } of holders.splice(0)) finish();
    clock.advance(100);
    await check();
  }
}

it.each(KINDS)('no waiter on a %s or a permit sleeps through its turn or its deadline', async (kind) => {
  const property = fc.asyncProperty(fc.array(step, { maxLength: 50, size: 'max' }), (steps) => run(kind, steps));
  await fc.assert(property, { seed: 1, numRuns: Number(process.env.MODEL_RUNS ?? 60) });
});
