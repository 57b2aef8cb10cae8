// A sliding window with a few calls lives in its cell's word, and moves to a record and back as it gets busy.
import { expect, test } from 'vitest';
import { manualClock, slidingWindow } from 'weirgate';
import { seededRandom } from '../seeded.js';

const SEGMENT_MS = 10;
const cases = (['wasm', 'js'] as const).flatMap((engine) =>
  [1, 2, 10, 16, 17].map((segments) => ({ engine, segments })),
);

test.each(cases)('$segments segments on $engine answer as a list of calls does', ({ engine, segments }) => {
  for (let seed = 0; seed < 40; seed++) {
    const below = seededRandom(seed);
    const limit = [3, 40, 20_000][seed % 3];
    const clock = manualClock(below(1e6));
    const options = { limit, window: segments * SEGMENT_MS, segments, clock, engine, maxKeys: 1 };
    let limiter = slidingWindow(options);
    let calls: [segment: number, cost: number][] = [];
    for (let step = 0; step < 300; step++) {
      // Past 2^22 segments no key is packed.
      if (below(3) === 0) clock.advance(step === 250 ? SEGMENT_MS * 2 ** 22 : below(4 * SEGMENT_MS));
      if (below(60) === 0) limiter = slidingWindow({ ...options, restore: limiter.snapshot() });
      const segment = Math.floor(clock.now() / SEGMENT_MS);
      calls = calls.filter(([at]) => at > segment - segments);
      const room = limit - calls.reduce((sum, [, cost]) => sum + cost, 0);
      const cost = [1, 1, 2, 15, 16, 16_383][below(6)];
      const allowed = below(2) === 0 ? limiter.tryAcquire('k', cost) : limiter.consume('k', cost).allowed;
      if (cost <= room) calls.push([segment, cost]);
      expect([allowed, limiter.peek('k').remaining], `seed ${seed}`).toEqual([
        cost <= room,
        room - (allowed ? cost : 0),
      ]);
    }
  }
});
