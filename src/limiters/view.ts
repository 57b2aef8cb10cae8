// From the options of `with` to a view. It runs for each request, so the usual input takes the fewest checks.
import { isDate } from 'node:util/types';
import { ALGORITHMS } from '../model/algorithms.js';
import { DAY_MS, fromDigits, invalidOption, MAX_TIME_MS, parseOptions } from '../model/input.js';
import type { View } from '../model/spec.js';
import type { Store } from '../model/store.js';
import { parseCapacity, parseChangedLimit } from './options.js';

/** As milliseconds this is in January 1970, and as seconds in 2001. */
const LEAST_UNIX_SECONDS = 1e9;
const THIRTY_YEARS_MS = 30 * 365 * DAY_MS;

export function parseResetAt(given: unknown, { clock }: Store): number | undefined {
  if (given === undefined || given === null) return undefined;
  const timeMs = isDate(given) ? given.getTime() : fromDigits(given);
  if (typeof timeMs !== 'number' || !(timeMs >= 0 && timeMs <= MAX_TIME_MS)) {
    throw invalidOption('resetAt', given, 'a Date, or Unix time in milliseconds');
  }
  if (
    timeMs >= LEAST_UNIX_SECONDS &&
    timeMs < THIRTY_YEARS_MS &&
    Math.abs(timeMs * 1000 - clock.nowMs()) < THIRTY_YEARS_MS
  ) {
    throw invalidOption('resetAt', given, 'Unix milliseconds. This looks like seconds, so multiply it by 1000');
  }
  return Math.ceil(timeMs);
}

/** Only of a plain object, since a class can have more in its getters. */
function hasOnlyLimit(given: unknown): given is { limit?: unknown } {
  if (typeof given !== 'object' || given === null || given.constructor !== Object) return false;
  for (const name in given) if (name !== 'limit') return false;
  return !('burst' in given || 'capacity' in given || 'resetAt' in given);
}

export function parseView(store: Store, given: unknown): View {
  if (!hasOnlyLimit(given)) return parseWholeView(store, given);
  return { limit: parseChangedLimit(store.spec, given.limit), capacity: undefined, resetAtMs: undefined };
}

function parseWholeView(store: Store, given: unknown): View {
  const { spec } = store;
  const { kind } = spec;
  const { capacityOption, viewOptions } = ALGORITHMS[kind];
  const options = parseOptions(`a view of a ${kind}`, given, viewOptions);
  // An empty column of a tenant's row is null.
  const hasCapacity = capacityOption !== undefined && options[capacityOption] !== null;
  return {
    limit: parseChangedLimit(spec, options.limit),
    capacity: hasCapacity ? parseCapacity(kind, options) : undefined,
    resetAtMs: viewOptions.includes('resetAt') ? parseResetAt(options.resetAt, store) : undefined,
  };
}
