// INTERLEAVING_PREEMPTIONS and INTERLEAVING_SEEDS deepen the search. A failure prints its INTERLEAVING_REPLAY.
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import type { Kind } from '../../src/model/spec.js';
import { type Build, buildEngine } from './build.js';
import { drawScenario } from './programs.js';
import * as races from './scenarios.js';
import { type Engines, Search, titleOf } from './search.js';
import type { Scenario } from './world.js';

const { INTERLEAVING_PREEMPTIONS, INTERLEAVING_SEEDS, INTERLEAVING_REPLAY } = process.env;
const ALL_ENGINES: Engines[] = ['wasm', 'js', 'mixed'];
const SEEDS = Number(INTERLEAVING_SEEDS ?? 9);
const SCHEDULES_A_SEED = 40;
const NO_TIMEOUT = 0;

let build: Build;
let schedules = 0;
beforeAll(async () => {
  build = await buildEngine();
});
afterAll(() => {
  if (INTERLEAVING_PREEMPTIONS ?? INTERLEAVING_SEEDS) process.stdout.write(`${schedules} schedules checked\n`);
});

function testSearch(scenario: Scenario, engines: Engines, explore: (search: Search) => void): void {
  test(titleOf(scenario, engines), { timeout: NO_TIMEOUT }, () => {
    const search = new Search(build, scenario, engines);
    if (INTERLEAVING_REPLAY !== undefined) return search.replay(INTERLEAVING_REPLAY);
    explore(search);
    schedules += search.schedules;
    expect(search.distinctHistories).toBeGreaterThan(2);
  });
}

function exhaust(group: races.Race[], kinds: Kind[]): void {
  group.forEach((race, raceIndex) => {
    kinds.forEach((kind, kindIndex) => {
      for (const engines of ALL_ENGINES) {
        // Both kernels come from one source, and proxies make the JS one slow. So by default only WASM goes deep,
        // and of the algorithms that share a race two in five.
        const goesDeep = engines === 'wasm' && !race.isLarge && (raceIndex + kindIndex) % kinds.length < 2;
        const preemptions = Number(INTERLEAVING_PREEMPTIONS ?? (goesDeep ? 2 : 1));
        testSearch(races.scenarioOf(race, kind), engines, (search) => search.exhaust(preemptions));
      }
    });
  });
}

describe('every schedule within the bound fits a sequential order', () => {
  exhaust(races.STATE_RACES, races.RATE_KINDS);
  exhaust(races.TABLE_RACES, ['fixedWindow']);
  exhaust(races.GROWTH_RACES, ['fixedWindow']);
  exhaust(races.RECORD_RACES, ['fixedWindow']);
  exhaust(races.LOG_RACES, ['slidingLog']);
  exhaust(races.VIEW_RACES, ['tokenBucket', 'slidingWindow']);
  exhaust(races.BUCKET_RACES, ['tokenBucket']);
  exhaust(races.QUEUE_RACES, ['leakyBucket']);
  exhaust(races.PERMIT_RACES, ['concurrency']);
});

describe('seeded schedules of seeded calls fit a sequential order', () => {
  [...races.RATE_KINDS, 'concurrency' as const].forEach((kind, kindIndex, kinds) => {
    for (let round = 0; round < SEEDS; round++) {
      const seed = round * kinds.length + kindIndex;
      const engines = ALL_ENGINES[round % ALL_ENGINES.length];
      testSearch(drawScenario(kind, seed), engines, (search) => search.sample(seed, SCHEDULES_A_SEED));
    }
  });
});
