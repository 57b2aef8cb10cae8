// A race is a small scenario, aimed at one part of the protocol. calls.ts has the verbs.
import type { Kind } from '../../src/model/spec.js';
import type { Scenario } from './world.js';

export const RATE_KINDS: Kind[] = ['tokenBucket', 'leakyBucket', 'fixedWindow', 'slidingWindow', 'slidingLog'];

export interface Race extends Omit<Scenario, 'kind' | 'options'> {
  options?: Record<string, unknown>;
  /** Takes over a second at two preemptions. */
  isLarge?: boolean;
}

/** Two per 100 ms, in a table of two rows of four cells. */
export function scenarioOf(race: Race, kind: Kind): Scenario {
  const options: Record<string, unknown> = { limit: 2, maxKeys: 5, whenFull: 'evict' };
  if (kind !== 'concurrency') options.window = 100;
  if (kind === 'leakyBucket') options.capacity = 2;
  if (kind === 'slidingWindow') options.segments = 2;
  return { ...race, kind, options: { ...options, ...race.options } };
}

/** Fills cells with keys that stay, whatever the time. */
export function pinned(count: number, kind: 'rate' | 'permits' = 'rate'): string[] {
  return [...'stuvwxyz'.slice(0, count)].map((key) => (kind === 'rate' ? `block ${key} 100000` : `consume ${key}`));
}
