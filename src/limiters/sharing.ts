import { getEnvironmentData, isMainThread } from 'node:worker_threads';
import { LimiterError } from '../model/errors.js';
import { invalidArgument, parseChoice, parseFlag, parseName, parseOptions } from '../model/input.js';
import { passToWorkers } from '../model/runtime.js';
import type { ConcurrencyLimiter, Handle, RateLimiter } from '../model/types.js';
import type { MemoryStore } from '../stores/memory/store.js';
import { markIfInCluster } from './cluster.js';
import { attachHandle, runCreate, sameAsBefore } from './create.js';
import { memoryStoreOf } from './registry.js';

const byName = new Map<string, RateLimiter | ConcurrencyLimiter>();

/**
 * Creates a limiter once, in the main thread, and returns that same limiter in every worker started afterwards.
 *
 * @example
 * // limits.js, imported by the main thread and by every worker
 * export const perIp = shared('per-ip', () => tokenBucket({ limit: 100, window: '1s' }));
 */
export function shared<Limiter extends RateLimiter | ConcurrencyLimiter>(
  name: string,
  create: () => Limiter,
  options: { ifMissing?: 'throw' | 'create' | undefined; perProcess?: boolean | string | undefined } = {},
): Limiter {
  parseName(name, 'ERR_INVALID_ARGUMENT');
  if (typeof create !== 'function') throw invalidArgument('create', create, 'a function that returns a limiter');
  const given = parseOptions('shared', options, ['ifMissing', 'perProcess']);
  const ifMissing = parseChoice('ifMissing', given.ifMissing, ['throw', 'create']);
  const isPerProcess = parseFlag('perProcess', given.perProcess);

  const known = byName.get(name);
  if (known !== undefined) return sameAsBefore(name, create, known) as Limiter;
  const environmentKey = `weirgate:shared:${name}`;
  const inherited = getEnvironmentData(environmentKey);
  if (inherited === undefined && !isMainThread && ifMissing !== 'create') throw notShared(name);
  const limiter = inherited ? sameAsBefore(name, create, attachHandle(inherited, undefined)) : runCreate(name, create);
  if (inherited === undefined) {
    if (!isPerProcess) markIfInCluster(memoryStoreOf(limiter) as MemoryStore);
    passToWorkers(environmentKey, limiter.share());
  }
  byName.set(name, limiter);
  return limiter as Limiter;
}

function notShared(name: string): LimiterError {
  return new LimiterError(
    'ERR_NOT_SHARED',
    `This worker inherited no limiter named ${JSON.stringify(name)}, and one of its own would multiply the limit. ` +
      "Put a bare import './limits.js' (the module that calls shared) in the main thread before it starts workers; " +
      "TypeScript drops an unused named import. Tests that run in threads pass { ifMissing: 'create' }.",
  );
}

/**
 * Gives back the limiter whose `share()` made the handle, in any thread of the process.
 *
 * @example
 * new Worker(file, { workerData: limiter.share() }); // main thread
 * const limiter = attach(workerData);                // worker
 */
export function attach<Limiter extends RateLimiter | ConcurrencyLimiter = RateLimiter>(
  handle: Handle<Limiter>,
  options: { engine?: 'auto' | 'wasm' | 'js' | undefined } = {},
): Limiter {
  return attachHandle(handle, parseOptions('attach', options, ['engine']).engine) as Limiter;
}
