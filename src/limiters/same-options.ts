// One name stands for one limiter, so code that asks for it again with other options is told so.
import { LimiterError } from '../model/errors.js';
import { type Limits, OPTION_NAMES, type Spec } from '../model/spec.js';

/** All that a factory was told, by the names of its options. */
export type GivenOptions = Record<string, string | undefined>;

export function givenOptionsOf(spec: Spec, limits: Limits, clockKind: string): GivenOptions {
  const { isNamed, isMaxKeysGiven, maxKeys, ...fields } = spec;
  const all = { ...fields, ...limits, maxKeys: isMaxKeysGiven && maxKeys, clock: clockKind };
  return Object.fromEntries(Object.entries(all).map(([field, value]) => [field, JSON.stringify(value)]));
}

export function differences(first: GivenOptions, second: GivenOptions): string[] {
  const fields = Object.keys({ ...first, ...second }).filter((field) => first[field] !== second[field]);
  const isSegments = (field: string) => field === 'ringLength' && second.kind === '"slidingWindow"';
  return fields.map((field) => (isSegments(field) ? 'segments' : (OPTION_NAMES[field as keyof Spec] ?? field)));
}

export function otherOptions(name: string, changed: string[]): LimiterError {
  const message =
    `A limiter named ${JSON.stringify(name)} exists already, with another ${changed.join(', ')}. ` +
    'Give each limiter its own name. To change a limit, use update or with.';
  return new LimiterError('ERR_INVALID_OPTION', message);
}
