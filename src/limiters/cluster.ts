// A limiter that is meant to be one would be one for each worker of a cluster, and so multiply its limit.
import type { Cluster } from 'node:cluster';
import type { MemoryStore } from '../stores/memory/store.js';

/** It throws only when it is used, since it may yet be given to `withRedis`. */
export function markIfInCluster(store: MemoryStore): void {
  // Only a forked process has `send`, so no other loads node:cluster.
  if (!process.send || !(process.getBuiltinModule('node:cluster') as unknown as Cluster).isWorker) return;
  const multiplies = store.handle.hostFile === undefined && store.gauge('redisUsers') === 0;
  store.multipliesByWorker = store.handle.multipliesByWorker = multiplies;
}
