import { describe, expect, it } from 'vitest';
import {
  type Backend,
  BUCKETS,
  countPassing,
  DAY_MS,
  KINDS,
  type Kind,
  limitUpTo,
  open,
  passes,
  passesAt,
  remaining,
  rounds,
  type Subject,
} from './backend.js';

async function timesAdmitted(subject: Subject, stepMs: number, lastMs: number): Promise<number[]> {
  const times: number[] = [];
  for (let timeMs = 0; timeMs <= lastMs; timeMs += stepMs) if (await passesAt(subject, timeMs)) times.push(timeMs);
  return times;
}

function bucketCases(backend: Backend, kind: Kind): void {
  it('refills a third of 10 s without rounding', async () => {
    const subject = await open(backend, kind, { limit: 3, window: 10_000 });
    await subject.limiter.consume('k', 3);
    await subject.limiter.consume('untouched', 3);
    expect([await passesAt(subject, 3333), await passesAt(subject, 3334)]).toEqual([false, true]);
    await subject.clock.set(9999);
    expect(await remaining(subject.limiter, 'untouched')).toBe(2);
    await subject.clock.set(10_000);
    expect(await countPassing(subject.limiter, 4, 'untouched')).toBe(3);
  });

  it('does not drift at 10 per 13 s', async () => {
    const subject = await open(backend, kind, { limit: 10, window: 13_000, burst: 1 });
    await subject.limiter.consume('k');
    const wrongTimes: number[] = [];
    for (let round = 1; round <= rounds(backend, 10_000); round++) {
      const dueMs = round * 1300;
      if ((await passesAt(subject, dueMs - 1)) || !(await passesAt(subject, dueMs))) wrongTimes.push(dueMs);
    }
    expect(wrongTimes).toEqual([]);
  });

  it.each([1500, 80_000])('refills exactly %i a second when emptied every millisecond', async (limit) => {
    const { limiter, clock } = await open(backend, kind, { limit, window: 1000, burst: 1000 });
    await limiter.consume('k', 1000);
    const lastMs = rounds(backend, 1000);
    let taken = 0;
    for (let timeMs = 1; timeMs <= lastMs; timeMs++) {
      await clock.set(timeMs);
      const cost = await remaining(limiter);
      if (await passes(limiter, cost)) taken += cost;
    }
    expect(taken).toBe(Math.floor((limit * lastMs) / 1000));
    expect(await passes(limiter)).toBe(false);
  });

  it('refills nothing for a caller whose time is late', async () => {
    const subject = await open(backend, kind, { limit: 1, window: 1000, burst: 10 });
    await passesAt(subject, 10_000, 5);
    const lateCost = (await passesAt(subject, 5000)) ? 1 : 0;
    await subject.clock.set(10_000);
    expect(await remaining(subject.limiter)).toBe(5 - lateCost);
  });
}

function timeCases(backend: Backend, kind: Kind): void {
  it('loses nothing to polling', async () => {
    const subject = await open(backend, kind, { limit: 1, window: 10_000 });
    const stepMs = [1, 10, 100, 1000].find((step) => 20_000 / step <= rounds(backend, 20_000)) ?? 1000;
    expect(await timesAdmitted(subject, stepMs, 20_000)).toEqual([0, 10_000, 20_000]);
  });

  it.each([2 ** 32 + 1, 400 * DAY_MS])('answers like a new key after %i ms of rest', async (restMs) => {
    const limit = limitUpTo(backend, kind, 1000, 1_000_000);
    const { limiter, clock } = await open(backend, kind, { limit, window: 1000 });
    await limiter.consume('k', limit);
    await clock.set(restMs);
    expect(await limiter.peek('k')).toEqual(await limiter.peek('new'));
    expect(await limiter.consume('k', limit)).toEqual(await limiter.consume('new', limit));
    expect([await passes(limiter, 0), await passes(limiter)]).toEqual([true, false]);
  });

  it('holds a window of a year past 2^31 and 2^32 ms', async () => {
    const subject = await open(backend, kind, { limit: 5, window: 365 * DAY_MS });
    await subject.limiter.consume('k', 5);
    expect([await passesAt(subject, 2 ** 31), await passesAt(subject, 2 ** 32)]).toEqual([false, false]);
    expect(await passesAt(subject, 365 * DAY_MS, 5)).toBe(true);
  });

  it('does not reopen for a caller whose time is late', async () => {
    const subject = await open(backend, kind, { limit: 2, window: 1000 });
    await passesAt(subject, 10_000, 2);
    expect([await passesAt(subject, 5000), await passesAt(subject, 10_000)]).toEqual([false, false]);
  });

  it.each([1, 3, 7])('names the first millisecond at which a denied cost of %i passes', async (cost) => {
    const subject = await open(backend, kind, { limit: 7, window: 1003 });
    const startMs = 1_700_000_000_123;
    await passesAt(subject, startMs, 2);
    await passesAt(subject, startMs + 130, 5);
    await subject.clock.set(startMs + 137);
    const { allowed, retryAfterMs } = await subject.limiter.consume('k', cost);
    expect(allowed).toBe(false);
    expect(await passesAt(subject, startMs + 137 + retryAfterMs - 1, cost)).toBe(false);
    await subject.clock.set(startMs + 137 + retryAfterMs);
    const passed = await subject.limiter.consume('k', cost);
    expect(passed).toMatchObject({ allowed: true, retryAfterMs: 0 });
    expect(await countPassing(subject.limiter, 8)).toBe(passed.remaining);
  });

  it('names the first millisecond at which the key is at rest', async () => {
    const { limiter, clock } = await open(backend, kind, { limit: 7, window: 1003 });
    await clock.set(450);
    const { resetAfterMs } = await limiter.consume('k', 3);
    await clock.set(450 + resetAfterMs - 1);
    expect(await limiter.peek('k', 7)).toMatchObject({ allowed: false, resetAfterMs: 1 });
    await clock.set(450 + resetAfterMs);
    expect(await limiter.peek('k', 7)).toMatchObject({ allowed: true, remaining: 7, resetAfterMs: 0 });
  });
}

function costCases(backend: Backend, kind: Kind): void {
  it('admits exactly the limit at one instant', async () => {
    const { limiter } = await open(backend, kind, { limit: 5, window: 1000 });
    expect(await countPassing(limiter, 100)).toBe(5);
  });

  it('does not count a denied cost', async () => {
    const { limiter } = await open(backend, kind, { limit: 10, window: 1000 });
    expect(await limiter.consume('k', 8)).toMatchObject({ allowed: true, capacity: 10, remaining: 2 });
    expect(await limiter.consume('k', 5)).toMatchObject({ allowed: false, capacity: 10, remaining: 2 });
    expect(await limiter.consume('k', 2)).toMatchObject({ allowed: true, capacity: 10, remaining: 0 });
  });

  it.each([11, 2 ** 32 + 1, Number.MAX_SAFE_INTEGER])('denies a cost of %i for ever at capacity 10', async (cost) => {
    const { limiter } = await open(backend, kind, { limit: 10, window: 1000 });
    expect(await limiter.consume('k', cost)).toMatchObject({ allowed: false, remaining: 10, retryAfterMs: Infinity });
    expect(await passes(limiter, 10)).toBe(true);
  });

  it('uses nothing for a cost of 0 or a peek', async () => {
    const { limiter } = await open(backend, kind, { limit: 2, window: 1000 });
    const atRest = { allowed: true, capacity: 2, remaining: 2, retryAfterMs: 0, resetAfterMs: 0 };
    expect(await limiter.consume('k', 0)).toMatchObject(atRest);
    expect(await limiter.peek('k', 2)).toMatchObject(atRest);
    expect(await countPassing(limiter, 3)).toBe(2);
  });

  it('denies everything at limit 0', async () => {
    const burst = kind.endsWith('Bucket') ? { burst: 5 } : {};
    const { limiter } = await open(backend, kind, { limit: 0, window: 1000, ...burst });
    expect(await limiter.consume('k')).toMatchObject({ allowed: false, remaining: 0, retryAfterMs: Infinity });
  });

  it.each([1000, 366 * DAY_MS])('counts to the last unit of its largest limit per %i ms', async (window) => {
    const limit = limitUpTo(backend, kind, window, 1e12);
    const subject = await open(backend, kind, { limit, window });
    expect(await passesAt(subject, 1_700_000_000_123, limit - 2)).toBe(true);
    expect(await countPassing(subject.limiter, 3)).toBe(2);
  });
}

export function arithmeticCases(backend: Backend): void {
  describe.each(BUCKETS)('%s', (kind) => bucketCases(backend, kind));
  describe.each(KINDS)('%s over time', (kind) => timeCases(backend, kind));
  describe.each(KINDS)('%s costs', (kind) => costCases(backend, kind));

  it.each([
    ['tokenBucket', [0, 1, 2, 20, 40, 60]],
    ['leakyBucket', [0, 1, 2, 20, 40, 60]],
    ['fixedWindow', [0, 1, 2, 60, 61, 62]],
    ['slidingWindow', [0, 1, 2, 60, 61, 62]],
    ['slidingLog', [0, 1, 2, 60, 61, 62]],
  ] as const)('%s of 3 a minute admits a try a second at %j', async (kind, seconds) => {
    const subject = await open(backend, kind, { limit: 3, window: 60_000 });
    expect(await timesAdmitted(subject, 1000, 62_000)).toEqual(seconds.map((second) => second * 1000));
  });

  it.each([
    ['fixedWindow', { align: 'clock' }, 200],
    ['fixedWindow', {}, 100],
    ['slidingWindow', {}, 100],
    ['slidingLog', {}, 100],
  ] as const)('%s %j of 100 a minute admits %i across the edge of a minute', async (kind, options, admitted) => {
    const { limiter, clock } = await open(backend, kind, { limit: 100, window: 60_000, ...options });
    await clock.set(59_999);
    const before = await countPassing(limiter, 100);
    await clock.set(60_000);
    expect(before + (await countPassing(limiter, 100))).toBe(admitted);
  });

  it('slidingWindow drops a segment at its edge, also where segments are not whole milliseconds', async () => {
    const subject = await open(backend, 'slidingWindow', { limit: 2, window: 1000, segments: 3 });
    await passesAt(subject, 333);
    await passesAt(subject, 334);
    const answers: boolean[] = [];
    for (const timeMs of [999, 1000, 1333, 1334]) answers.push(await passesAt(subject, timeMs));
    expect(answers).toEqual([false, true, false, true]);
  });
}
