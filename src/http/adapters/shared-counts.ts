// The counts behind a store for another rate limiting package.
import { memoryStoreOf } from '../../limiters/registry.js';
import { shared } from '../../limiters/sharing.js';
import { invalidOption } from '../../model/input.js';
import type { Count, RateLimiter } from '../../model/types.js';
import type { MemoryStore } from '../../stores/memory/store.js';

export type CountsOptions = {
  maxKeys?: Count | undefined;
  /** The result of `host()`. With it, all the processes of this machine share the counts, and not only the threads. */
  host?: { shared(name: string, create: () => RateLimiter): RateLimiter } | undefined;
  /** As in `shared`: `'create'` is for tests that run in threads. */
  ifMissing?: 'throw' | 'create' | undefined;
  /** As in `shared`: says that a count for each process of a cluster is meant. */
  perProcess?: boolean | string | undefined;
};

export const COUNTS_OPTIONS = ['maxKeys', 'host', 'ifMissing', 'perProcess'];

export function openCounts(name: string, create: () => RateLimiter, options: CountsOptions): MemoryStore {
  const { host, ifMissing, perProcess } = options;
  if (host !== undefined && typeof host?.shared !== 'function') {
    throw invalidOption('host', host, "the result of host(name), from 'weirgate/host'");
  }
  const store = memoryStoreOf(
    host?.shared(name, create) ?? shared(name, create, { ifMissing, perProcess }),
  ) as MemoryStore;
  store.checkShared();
  return store;
}
