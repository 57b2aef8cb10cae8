// The application's callbacks can return or throw anything.
import type { Eventually } from '../model/eventually.js';
import { invalidOption } from '../model/input.js';

export type Callback = (request: unknown, second?: unknown, third?: unknown) => unknown;

export function parseCallback(name: string, value: unknown): Callback | undefined {
  if (value === undefined || typeof value === 'function') return value as Callback | undefined;
  throw invalidOption(name, value, 'a function');
}

/** Turns whatever can be awaited, such as a query builder or another realm's promise, into a promise of this realm. */
export function adopt(result: unknown): Eventually<unknown> {
  const isThenable = typeof (result as PromiseLike<unknown> | undefined)?.then === 'function';
  return isThenable ? Promise.resolve(result) : result;
}

/** Given `undefined` or `'route'`, a framework's `next` would let the request go on. */
export function toFailure(thrown: unknown): Error {
  if (typeof thrown === 'object' && thrown !== null) return thrown as Error;
  return new Error(`A rate limit callback threw ${String(thrown)}`, { cause: thrown });
}

/** Whether `respond` returned a body, and not the result of sending one. */
export function looksLikeBody(result: unknown): boolean {
  const isData = typeof result === 'string' || Array.isArray(result) || result instanceof Uint8Array;
  return isData || result?.constructor === Object || result instanceof Response;
}
