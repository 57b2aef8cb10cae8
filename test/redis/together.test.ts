// One thread's calls on local limiters and a slow Redis end as they would have one by one.
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, it } from 'vitest';
import { concurrency } from 'weirgate';
import { reserveAllAsync, withRedis } from 'weirgate/redis';
import type { Native } from '../http/frameworks.js';
import { seededRandom } from '../seeded.js';
import { hasRedis } from './server.js';
import { CLIENTS, connect, countAllowed, local, ownProxy, PATIENT, recovery, times, useRedis } from './setup.js';

type Limit = { limit: number; locksOut: boolean; isRemote: boolean };
type Call = [limiter: number, cost: number][];
type State = { used: number; isBlocked: boolean }[];

/** One call by itself. Redis is asked only if no local limiter refuses. */
function apply(limits: Limit[], before: State, call: Call): { allowed: boolean; state: State } {
  const state = before.map((each) => ({ ...each }));
  const refused = call.filter(([at, cost]) => state[at].isBlocked || state[at].used + cost > limits[at].limit);
  const locally = refused.filter(([at]) => !limits[at].isRemote);
  for (const [at] of locally.length > 0 ? locally : refused) state[at].isBlocked ||= limits[at].locksOut;
  if (refused.length === 0) for (const [at, cost] of call) state[at].used += cost;
  return { allowed: refused.length === 0, state };
}

function hasOrder(limits: Limit[], calls: Call[], verdicts: boolean[], end: State): boolean {
  const seen = new Set<string>();
  function search(done: number, state: State): boolean {
    const name = JSON.stringify(state);
    if (done === 2 ** calls.length - 1) return name === JSON.stringify(end);
    if (seen.size === seen.add(done + name).size) return false;
    return calls.some((call, index) => {
      const step = apply(limits, state, call);
      return (done >> index) % 2 === 0 && step.allowed === verdicts[index] && search(done | (1 << index), step.state);
    });
  }
  return search(
    0,
    limits.map(() => ({ used: 0, isBlocked: false })),
  );
}

describe.skipIf(!hasRedis).each(CLIENTS)('on %s', (library) => {
  const redis = useRedis();

  async function slowRedis() {
    const client = connect(library, (await ownProxy(redis.server, 4)).url);
    const remote = (options: { limit: number; blockFor?: string }) =>
      withRedis(local('fixedWindow', options), { client, timeout: PATIENT });
    await recovery(remote({ limit: 1 }));
    return { client, remote };
  }

  it('a burst that a local limit refuses starts no lockout in Redis', async () => {
    const [mine, daily] = [
      local('fixedWindow', { limit: 2 }),
      (await slowRedis()).remote({ limit: 10, blockFor: '1d' }),
    ];
    const grants = await times(20, () => reserveAllAsync([{ limiter: mine }, { limiter: daily }]));
    expect([countAllowed(grants), await daily.peek()]).toMatchObject([2, { allowed: true, remaining: 8 }]);
  });

  it('nor does it use up a limit for all, even for a moment', async () => {
    const [perClient, total] = [local('fixedWindow', { limit: 2 }), (await slowRedis()).remote({ limit: 10 })];
    const send = (key: string) => reserveAllAsync([{ limiter: perClient, key }, { limiter: total }]);
    const [burst, other, seenMeanwhile] = await Promise.all([times(20, () => send('a')), send('b'), total.peek()]);
    expect([countAllowed(burst), other.allowed, seenMeanwhile.remaining]).toEqual([2, true, 7]);
  });

  it('a flood that Redis refuses, and that never stops, keeps nobody waiting for good', async () => {
    const [total, perUser] = [concurrency({ limit: 2, maxKeys: 1 }), (await slowRedis()).remote({ limit: 1 })];
    await perUser.consume('greedy');
    const send = (key: string) => reserveAllAsync([{ limiter: total }, { limiter: perUser, key }]);
    let isOver = false;
    const flood = times(50, async () => {
      while (!isOver) await send('greedy');
    });
    const { allowed } = await send('other');
    isOver = true;
    await flood;
    expect(allowed).toBe(true);
  });

  it('random calls end as some order of them would, in verdicts, counts and lockouts', async () => {
    const { client } = await slowRedis();
    async function check(seed: number) {
      const below = seededRandom(seed);
      const limits = [false, false, true, true].map((isRemote) => ({
        limit: 2 + below(4),
        locksOut: below(2) === 0,
        isRemote,
      }));
      const limiters: Native[] = limits.map(({ limit, locksOut, isRemote }) => {
        const rule = local('fixedWindow', { limit, blockFor: locksOut ? '1d' : undefined });
        return isRemote ? withRedis(rule, { client, timeout: PATIENT }) : rule;
      });
      const calls = Array.from({ length: 4 + below(6) }, (): Call => {
        const chosen = 1 + below(15);
        return [0, 1, 2, 3].filter((at) => (chosen >> at) % 2).map((at) => [at, 1 + below(2)]);
      });
      const pending = [];
      for (const call of calls) {
        if (below(4) === 0) await sleep(below(8));
        const claims = call.map(([at, cost]) => ({ limiter: limiters[at], cost }));
        pending.push(
          claims.length > 1 ? reserveAllAsync(claims) : claims[0].limiter.consume(undefined, claims[0].cost),
        );
      }
      const verdicts = (await Promise.all(pending)).map(({ allowed }) => allowed);
      const end = await times(4, async (at) => {
        const { resetAfterMs } = await limiters[at].peek();
        const used = calls.flatMap((call, index) => (verdicts[index] ? call.filter(([each]) => each === at) : []));
        return { used: used.reduce((sum, [, cost]) => sum + cost, 0), isBlocked: resetAfterMs > 3_600_000 };
      });
      for (const [at, { used, isBlocked }] of end.entries())
        expect((await limiters[at].peek()).remaining, `seed ${seed}`).toBe(isBlocked ? 0 : limits[at].limit - used);
      expect(hasOrder(limits, calls, verdicts, end), JSON.stringify({ seed, limits, calls, verdicts, end })).toBe(true);
    }
    await times(10, async (lane) => {
      for (let round = 0; round < Number(process.env.ROUNDS ?? 20); round++) await check(round * 10 + lane);
    });
  });
});
