import { setImmediate as nextTurn } from 'node:timers/promises';
import { expect, it, onTestFinished } from 'vitest';
import { concurrency, reserveAll } from 'weirgate';
import { runFixture } from '../threads/harness.js';
import { KINDS_ON_ENGINES, limiterError, rateLimiter } from './limiters.js';

function listen(code: string): () => Promise<string[]> {
  const messages: string[] = [];
  const listener = (warning: Error & { code?: string }) => warning.code === code && messages.push(warning.message);
  process.on('warning', listener);
  onTestFinished(() => void process.off('warning', listener));
  return () => nextTurn().then(() => messages);
}

const manyKeys = Array.from({ length: 500 }, (_, key) => key);

it.each(KINDS_ON_ENGINES)(
  'marks, counts and reports once the refusals of a full %s table, on %s',
  async (kind, engine) => {
    const heard = listen('WEIRGATE_TABLE_FULL');
    const { limiter } = rateLimiter(kind, { name: 'small', limit: 1, window: '1h', maxKeys: 3, engine });
    limiter.tryAcquireMany(manyKeys);
    const before = limiter.stats().full;
    const view = limiter.with({ limit: 1 });
    const [claimed] = reserveAll([{ limiter, key: 'new' }]).reservations;
    for (const decision of [
      limiter.consume('new'),
      view.consume('new'),
      limiter.reserve('new'),
      claimed,
      limiter.peek('new'),
    ]) {
      expect(decision).toMatchObject({ allowed: false, full: true });
    }
    expect(limiter.consume(0)).not.toHaveProperty('full');
    expect(limiter.stats({ estimate: true })).toMatchObject({ full: before + 4, limit: 1 });
    expect(await heard()).toEqual([expect.stringMatching(/"small".*maxKeys \(3\)/)]);
  },
);

it('counts and reports a full table of permits', async () => {
  const heard = listen('WEIRGATE_TABLE_FULL');
  const limiter = concurrency({ limit: 1, maxKeys: 3 });
  const refused = manyKeys.filter((key) => limiter.tryAcquire(key) === null);
  expect([limiter.stats().full, (await heard()).length]).toEqual([refused.length, 1]);
});

it('reports the first eviction', async () => {
  const heard = listen('WEIRGATE_EVICTED');
  const options = { name: 'small', limit: 9, window: '1h', maxKeys: 3, whenFull: 'evict' } as const;
  rateLimiter('fixedWindow', options).limiter.tryAcquireMany(manyKeys);
  expect(await heard()).toEqual([expect.stringMatching(/"small".*maxKeys \(3\)/)]);
});

it('refuses an unknown option of stats', () => {
  const { limiter } = rateLimiter('fixedWindow', { limit: 1, window: '1h' });
  expect(() => limiter.stats({ estimated: true } as never)).toThrow(limiterError('ERR_INVALID_OPTION', 'estimated'));
});

it('names `with` once to a program that makes limiters by the thousand', async () => {
  const heard = listen('WEIRGATE_MANY_LIMITERS');
  const kept = Array.from({ length: 1100 }, () => concurrency({ limit: 1, maxKeys: 1 }));
  expect([await heard(), kept.length]).toEqual([[expect.stringContaining('with({ limit })')], 1100]);
});

it('frees a dropped limiter while its warning is still held', async () => {
  expect(await runFixture('kept-warning.js', ['--expose-gc'])).toEqual({
    isFreed: true,
    name: 'LimiterWarning',
    code: 'WEIRGATE_TABLE_FULL',
    stack: expect.stringMatching(/^LimiterWarning: .*table is full.*\n +at /),
  });
});
