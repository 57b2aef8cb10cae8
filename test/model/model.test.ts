import { setImmediate } from 'node:timers/promises';
import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { ENGINES, rateLimiter } from '../api/limiters.js';
import { KINDS } from '../conformance/backend.js';
import { Model } from './model.js';
import { optionsOf, startMs, steps } from './scenarios.js';
import { Trial } from './trial.js';

// For a longer search: MODEL_SEED=7 MODEL_RUNS=2000 npx vitest run test/model
const RUNS = { seed: Number(process.env.MODEL_SEED ?? 1), numRuns: Number(process.env.MODEL_RUNS ?? 100) };

describe.each([[['wasm']], [['js']], [['wasm', 'js']]] as const)('every verb in random order on %j', (engines) => {
  it.each(KINDS)('%s answers as the model does', async (kind) => {
    const property = fc.asyncProperty(optionsOf(kind), startMs, steps, async (options, startMs, steps) => {
      // A shared limiter can be collected only once the event loop has turned, and address space is finite.
      await setImmediate();
      const trial = new Trial(engines, kind, options, startMs);
      for (const step of steps) trial.run(step);
      trial.stats();
    });
    await fc.assert(property, { ...RUNS, seed: RUNS.seed + engines.join().length });
  });
});

it.each(ENGINES)('a slidingLog pushed past its size never counts a hit for too short a time, on %s', (engine) => {
  const options = { limit: 6, window: 100 };
  const settlements = fc.array(fc.record({ afterMs: fc.nat(40), index: fc.nat(5), actualCost: fc.nat(5) }));
  const property = fc.property(settlements, (settlements) => {
    const { limiter, clock } = rateLimiter('slidingLog', { ...options, engine });
    const model = new Model('slidingLog', options);
    const held = Array.from({ length: 6 }, () => [limiter.reserve('k'), model.reserve('k', 1).charge]);
    const advance = (byMs: number) => {
      clock.advance(byMs);
      model.setClock(clock.now());
      expect(limiter.peek('k').remaining).toBeLessThanOrEqual(model.peek('k', 1).remaining);
    };
    for (const { afterMs, index, actualCost } of settlements) {
      advance(afterMs);
      for (const charge of held[index]) charge?.settle(actualCost);
    }
    for (let step = 0; step < 20; step++) advance(5);
    expect(limiter.peek('k').remaining).toBe(6);
  });
  fc.assert(property, RUNS);
});
