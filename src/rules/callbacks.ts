// The application's callbacks can return or throw anything.
import type { Eventually } from '../model/eventually.js';
import { invalidOption } from '../model/input.js';

export type Callback = (request: unknown, second?: unknown, third?: unknown) => unknown;

export function parseCallback(name: string, value: unknown): Callback | undefined {
  if (value === undefined || typeof value === 'function') return value as Callback | undefined;
  throw invalidOption(name, value, 'a function');
}

/** A constant is checked at once. */
export function constantOrCallback(given: unknown, parse: (value: unknown) => unknown): Callback {
  if (typeof given === 'function') return given as Callback;
  const constant = parse(given);
  return () => constant;
}

/** Turns whatever can be awaited, such as a query builder or another realm's promise, into a promise of this realm. */
export function adopt(result: unknown): Eventually<unknown> {
  const isThenable = typeof (result as PromiseLike<unknown> | undefined)?.then === 'function';
  return isThenable ? Promise.resolve(result) : result;
}
