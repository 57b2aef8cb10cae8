// Which changes a running policy can take.
import { differences, givenOptionsOf } from '../limiters/same-options.js';
import type { Spec } from '../model/spec.js';
import type { Definition } from './definition.js';
import { shown } from './source.js';
import type { Version } from './version.js';

const NO_LIMITS = { limit: 0, capacity: undefined };

function changedOptions(before: Spec, after: Spec): string {
  const [first, second] = [before, after].map((spec) => givenOptionsOf(spec, NO_LIMITS, ''));
  return differences(first, second).join(', ');
}

/** Those that every request is asked for. */
function factsAlwaysNeeded({ limits, plans, overrides }: Definition): Set<string> {
  return new Set([
    ...(plans.size > 0 ? ['plan'] : []),
    ...limits.flatMap(({ when, per }) => (when.length > 0 ? when[0].fact : per)),
    ...overrides.flatMap(({ when }) => (when.length === 1 ? when[0].fact : [])),
  ]);
}

export function factsNamed({ limits, plans, overrides }: Definition): Set<string> {
  const ofLimits = limits.flatMap(({ when, per, cost, resetAt }) => [
    ...when.map(({ fact }) => fact),
    ...per,
    cost,
    resetAt,
  ]);
  const ofOverrides = overrides.flatMap(({ when }) => when.map(({ fact }) => fact));
  return new Set(
    [...(plans.size > 0 ? ['plan'] : []), ...ofLimits, ...ofOverrides].filter((fact) => typeof fact === 'string'),
  );
}

/** Why the next cannot take the place of the running one. `isGiven` tells whether the app has lately given a fact. */
export function objectionTo(
  next: Definition,
  running: Version,
  isGiven: (fact: string) => boolean,
): string | undefined {
  for (const { name, shape, spec, highestLimit } of next.limits) {
    const before = running.limits.find(({ limit }) => limit.name === name);
    const advice = 'Give it a new name, which counts afresh, or restart.';
    if (before !== undefined && before.limit.shape !== shape)
      return `The ${changedOptions(before.limit.spec, spec)} of ${shown(name)} cannot change while it runs. ${advice}`;
    const room = before?.opened.local.spec.ringLength ?? Infinity;
    if (spec.kind === 'slidingLog' && highestLimit > Math.max(room, before?.limit.highestLimit ?? 0))
      return `${shown(name)} was opened with room for a limit of ${room}, its maxLimit. ${advice}`;
  }
  const named = factsNamed(running.definition);
  const costs = next.limits.flatMap(({ when, cost, resetAt }) => (when.length > 0 ? [] : [cost, resetAt]));
  const needed = [...factsAlwaysNeeded(next), ...costs.filter((fact) => typeof fact === 'string')];
  const missing = needed.find((fact) => !named.has(fact) && !isGiven(fact));
  return missing && `It needs the fact ${shown(missing)}, which the app does not give, so requests would fail.`;
}

/** What is left of a file that was being written again, where a number may have lost its last digits. */
export function breaksOff(text: string, before: string): boolean {
  const isWithinLine = text !== '' && !text.endsWith('\n') && before[text.length] !== '\n';
  return isWithinLine && before.endsWith('\n') && before.startsWith(text);
}
