// Which changes a running policy can take.
import { differences, givenOptionsOf } from '../limiters/same-options.js';
import type { Spec } from '../model/spec.js';
import type { Definition } from './definition.js';
import { shown } from './source.js';
import type { Version } from './version.js';

const ADVICE = 'Give it a new name, which counts afresh, or restart.';
const NO_LIMITS = { limit: 0, capacity: undefined };

function changedOptions(before: Spec, after: Spec): string {
  const [first, second] = [before, after].map((spec) => givenOptionsOf(spec, NO_LIMITS, ''));
  return differences(first, second).join(', ');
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

/** Throws unless the next can take the place of the running one. `isGiven` tells whether the app has given a fact. */
export function checkChange(next: Definition, running: Version, isGiven: (fact: string) => boolean): void {
  for (const { name, shape, spec } of next.limits) {
    const before = running.limits.find(({ limit }) => limit.name === name)?.limit;
    if (before !== undefined && before.shape !== shape)
      throw new Error(
        `The ${changedOptions(before.spec, spec)} of ${shown(name)} cannot change while it runs. ${ADVICE}`,
      );
  }
  const named = factsNamed(running.definition);
  const missing = [...factsNamed(next)].find((fact) => !named.has(fact) && !isGiven(fact));
  if (missing !== undefined)
    throw new Error(`It needs the fact ${shown(missing)}, which the app has not given, so requests would fail.`);
}

/** Throws if a sliding log is newly asked for more than it was opened with room for. */
export function checkRoom(next: Version, running: Version): void {
  for (const { limit, opened } of next.limits) {
    const { kind, ringLength } = opened.local.spec;
    const askedBefore = running.limits.find((each) => each.opened === opened)?.limit.highestLimit ?? 0;
    if (kind === 'slidingLog' && limit.highestLimit > Math.max(ringLength, askedBefore))
      throw new Error(
        `${shown(limit.name)} was opened with room for a limit of ${ringLength}, its maxLimit. ${ADVICE}`,
      );
  }
}

/** What is left of a file that was being written again, where a number may have lost its last digits. */
export function breaksOff(text: string, before: string): boolean {
  const isWithinLine = text !== '' && !text.endsWith('\n') && before[text.length] !== '\n';
  return isWithinLine && before.endsWith('\n') && before.startsWith(text);
}
