import type { Charge } from '../admission/charge.js';
import { lapseSignalOf } from '../admission/results.js';
import { acquire } from '../admission/waiting/acquire.js';
import { parseWait } from '../admission/waiting/wait-options.js';
import type { ToResult } from '../admission/waiting/waiter.js';
import { invalidArgument, kindOf } from '../model/input.js';
import type { View } from '../model/spec.js';
import type { Store, Target } from '../model/store.js';

/** `acquire` of every limiter. Not an async function, which would resolve a queued caller later than one behind it. */
export function acquireOn<T>(
  { store, view }: Target,
  key: unknown,
  options: unknown,
  toResult: ToResult<T>,
): Promise<T> {
  try {
    const wait = parseWait('acquire', options);
    return Promise.resolve(acquire(store.account(key, view), wait, toResult));
  } catch (error) {
    return Promise.reject(error);
  }
}

function asItIs(charge: Charge): Charge {
  return charge;
}

/** `run` of every concurrency limiter. On a remote one the task gets the permit's signal. */
export async function runOn<T>(
  store: Store,
  view: View | undefined,
  key: unknown,
  task: (signal: AbortSignal) => T | Promise<T>,
  options: unknown,
): Promise<T> {
  if (typeof task !== 'function') throw invalidArgument('task', kindOf(task), 'a function, after the key or undefined');
  const wait = parseWait('run', options);
  // The task runs after an await of the caller's own, and so in the caller's async context.
  const charge = await acquire(store.account(key, view), wait, asItIs);
  try {
    return await (store.remote ? task(lapseSignalOf([charge])) : (task as () => T | Promise<T>)());
  } finally {
    charge.giveBack(false);
  }
}
