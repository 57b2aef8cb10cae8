// An upstream that never queues loses next to nothing to an adaptive limit, whatever its calls look like.
import { describe, expect, test } from 'vitest';
import { type Phase, type Setup, simulate, summarize } from './simulation.js';

const CEILING = 200;
const SLOTS = 1e6;
const SEEDS = Array.from({ length: Number(process.env.ADAPTIVE_SEEDS ?? 1) }, (_, index) => index + 1);
const mix = (slowShare: number, times: number) => (random: number) =>
  (random < slowShare ? times : 1) / (1 + slowShare * (times - 1));

/** The mean time, how long to run, and the spread. */
const SHAPES: Record<string, [serviceMs: number, seconds: number, spread?: Setup['spread']]> = {
  'all about 20 ms': [20, 12],
  '90% of 5 ms and 10% of 1 s': [104.5, 60, mix(0.1, 200)],
  '99% of 1 ms and 1% of 30 s': [301, 150, mix(0.01, 30_000)],
  'half 50 ms and half 5 s': [2525, 400, mix(0.5, 100)],
  'exponential around 300 ms': [300, 120, (random) => -Math.log(random)],
  'a Pareto tail': [500, 180, (random) => Math.min(60, random ** (-1 / 1.3) / 3.5)],
  '1 to 30 s': [15_500, 1200, (random) => (1 + 29 * random) / 15.5],
};

const phase = (inFlight: number, serviceMs: number, seconds: number, errors = 0): Phase => ({
  slots: SLOTS,
  load: inFlight / SLOTS,
  serviceMs,
  seconds,
  errors,
});

/** Points refused beyond a fixed limit's: in all, and in the worst minute. */
function lost(setup: Omit<Setup, 'ceiling'>): number[] {
  const [adaptive, fixed] = [1, CEILING].map((min) => simulate({ ...setup, min, ceiling: CEILING }).flat());
  const points = (from: number, to: number) =>
    100 * (summarize(adaptive.slice(from, to)).refusedShare - summarize(fixed.slice(from, to)).refusedShare);
  const minutes = Array.from({ length: Math.ceil(adaptive.length / 60) }, (_, at) => points(60 * at, 60 * at + 60));
  return [points(0, adaptive.length), Math.max(...minutes)];
}

describe.each(SEEDS)('with seed %i', (seed) => {
  describe.each(Object.entries(SHAPES))('%s', (_, [serviceMs, seconds, spread]) => {
    test.each([0.1, 0.65, 0.9])('at %s of the ceiling', (share) => {
      const [overall, worstMinute] = lost({ seed, spread, phases: [phase(share * CEILING, serviceMs, seconds)] });
      expect(overall).toBeLessThan(2);
      expect(worstMinute).toBeLessThan(10);
    });
  });

  test.each([
    [0.06, 100, 120],
    [0.06, 2000, 600],
    [0.3, 100, 120],
    [0.3, 2000, 600],
  ])(
    '%s of the calls fail whatever the load, as when one key does, and the rest take %i ms',
    (errors, serviceMs, seconds) => {
      const [overall, worstMinute] = lost({ seed, phases: [phase(130, serviceMs, seconds, errors)] });
      expect(overall).toBeLessThan(2);
      expect(worstMinute).toBeLessThan(10);
    },
  );

  test('a few hold times after an outage it refuses nothing', () => {
    const phases = [phase(130, 2000, 30), phase(130, 2000, 20, 1), phase(130, 2000, 60)];
    const [, during, after] = simulate({ seed, phases, ceiling: CEILING });
    expect([summarize(during).lowestLimit < 50, summarize(after.slice(6)).refused]).toEqual([true, 0]);
  });

  test.each([
    [0.016, 419, 33],
    [0.012, 129, 88],
  ])('an overloaded upstream stays busy where %s of the calls take %i times as long', (share, times, serviceMs) => {
    const phase = { slots: 40, serviceMs, load: 3.5, seconds: 60 };
    const [, settled] = simulate({ seed, spread: mix(share, times), phases: [phase, phase], ceiling: 500 });
    const { served, mean } = summarize(settled);
    expect([served > 0.75, mean < 3]).toEqual([true, true]);
  });

  test('a queue that builds up slowly is still found', () => {
    const phases = [
      { slots: 20, serviceMs: 20, load: 0.7, seconds: 5 },
      { slots: 20, serviceMs: 20, load: 1.05, seconds: 60 },
    ];
    const { served, lowestLimit } = summarize(simulate({ seed, phases, ceiling: 1000 })[1]);
    expect([served > 0.85, lowestLimit < 50]).toEqual([true, true]);
  });
});
