// Larger scenarios, drawn from a seed: three callers, four calls each, and three keys that want two cells.
import type { Kind } from '../../src/model/spec.js';
import { seededRandom } from '../seeded.js';
import { pinned, scenarioOf } from './scenarios.js';
import type { Scenario } from './world.js';

const KEYS = ['a', 'b', 'c'];
const CALLS_EACH = 4;
const PERMIT_CALLS = [
  'tryAcquire K',
  'tryAcquire K',
  'tryAcquire K 2',
  'tryAcquire K LN',
  'refund K',
  'refund K',
  'peek K 0',
  'update N',
];
const RATE_CALLS = [
  ...['tryAcquire K', 'tryAcquire K', 'consume K', 'reserve K', 'reserve K 2', 'consume K LN', 'batch K K', 'peek K'],
  ...['refund K', 'charge K N', 'block K 70', 'reset K', 'update N', 'clear', 'advance 30', 'advance 100'],
];

export function drawScenario(kind: Kind, seed: number): Scenario {
  const random = seededRandom(seed);
  const pick = <T>(choices: T[]) => choices[random(choices.length)];
  const holdsPermits = kind === 'concurrency';
  const drawCall = () =>
    pick(holdsPermits ? PERMIT_CALLS : RATE_CALLS)
      .replaceAll('K', () => pick(KEYS))
      .replace('N', () => pick(['1', '2']));
  const callers = [0, 1, 2].map(() => Array.from({ length: CALLS_EACH }, drawCall));
  if (holdsPermits && random(2) === 0) callers[2][random(CALLS_EACH)] = 'kill 0';
  const options = { whenFull: pick(['evict', 'deny']) };
  const before = [`consume ${pick(KEYS)}`, ...pinned(6, holdsPermits ? 'permits' : 'rate')];
  return scenarioOf({ name: `seed ${seed}`, options, before, callers, isCold: random(2) === 0 }, kind);
}
