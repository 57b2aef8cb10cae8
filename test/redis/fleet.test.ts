import { fork } from 'node:child_process';
import { once } from 'node:events';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { withRedis } from 'weirgate/redis';
import { hasRedis } from './server.js';
import { local, PATIENT, times, useRedis } from './setup.js';
import { startThread } from './threads.js';

interface Counts {
  admitted: number;
  degraded: number;
}

const LIMIT = 900;

describe.skipIf(!hasRedis)('threads that wrap one limiter', () => {
  const redis = useRedis();

  async function threads(count: number, timeout: string) {
    const rule = local('tokenBucket', { limit: 1000, window: '366d' });
    const options = { url: redis.server.url, lease: 100, timeout, onFailure: 'deny' };
    const workers = await times(count, () => startThread(rule, options));
    onTestFinished(async () => void (await Promise.all(workers.map((worker) => worker.stop()))));
    const direct = withRedis(rule, { client: redis.client, timeout: PATIENT });
    return { workers, direct };
  }

  it('spend one lease, though the main thread has none', async () => {
    const { workers, direct } = await threads(2, PATIENT);
    let key = 0;
    // Only the first thread's lease can admit the second past a block. A loaded machine may let that lease expire.
    await vi.waitUntil(async () => {
      await workers[0].ask({ key: ++key, calls: 13 });
      await direct.block(key, '1h');
      return (await workers[1].ask({ key, calls: 1 })).admitted === 1;
    }, 20_000);
  });

  it('carry on when one dies in the middle of a refill', async () => {
    const { workers } = await threads(2, '2s');
    expect(await workers[0].ask({ key: 'k', calls: 1, hangs: true })).toBe('hanging');
    await workers[0].stop();
    expect(await workers[1].ask({ key: 'k', calls: 1200 })).toEqual({ admitted: 1000, degraded: 0 });
  });
});

describe.skipIf(!hasRedis).each([undefined, 50])('3 processes of 2 threads, with a lease of %s', (lease) => {
  const redis = useRedis();

  it('hold one limit, also while Redis is paused, killed and restarted', async () => {
    const { server } = redis;
    redis.client.on('error', () => {});
    const settings = JSON.stringify({ url: server.url, limit: LIMIT, lease, timeout: '1s' });
    const machines = await times(3, async () => {
      const machine = fork(new URL('machine.js', import.meta.url), [settings], { execArgv: [] });
      onTestFinished(() => void machine.kill());
      await once(machine, 'message');
      return machine;
    });

    const totals = new Map<string, Counts>();
    async function round(key: string, calls: number): Promise<Counts> {
      const replies = await times(3, (index) => {
        machines[index].send({ key, calls });
        return once(machines[index], 'message');
      });
      const total = totals.get(key) ?? { admitted: 0, degraded: 0 };
      for (const counts of replies.flatMap(([message]) => message as Counts[])) {
        total.admitted += counts.admitted;
        total.degraded += counts.degraded;
      }
      totals.set(key, total);
      return total;
    }

    /** Ends once Redis answers every thread again, so that the next outage begins under load. */
    async function exhaust(key: string): Promise<void> {
      // An outage can lose the calls that 24 lanes have in flight, or each thread's draw and each process's lease.
      const mostLost = lease === undefined ? 24 : 9 * lease;
      await vi.waitUntil(async () => {
        const degradedBefore = totals.get(key)?.degraded ?? 0;
        const { admitted, degraded } = await round(key, 100);
        return degraded === degradedBefore && admitted >= LIMIT - (degraded === 0 ? 0 : mostLost);
      }, 20_000);
      expect((await round(key, 160)).admitted).toBeLessThanOrEqual(LIMIT);
    }

    await exhaust('calm');
    for (const [begin, end] of [
      ['pause', 'resume'],
      ['kill', 'restart'],
    ] as const) {
      const underLoad = round(begin, 60);
      await vi.waitUntil(async () => (await redis.client.keys(`*:${begin}`)).length > 0, {
        interval: 1,
        timeout: 20_000,
      });
      await server[begin]();
      await underLoad;
      expect((await round(begin, 60)).degraded).toBeGreaterThan(0);
      await server[end]();
      await exhaust(begin === 'pause' ? begin : 'after the restart');
    }
  });
});
