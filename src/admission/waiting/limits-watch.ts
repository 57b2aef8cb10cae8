// One watch on a store for all who care only about its limits, so that a release does not have to call them all.
import type { Store } from '../../model/store.js';

const watches = new WeakMap<Store, { callbacks: Set<() => void>; stop(): void }>();

function startWatch(store: Store) {
  const describe = () => `${store.limit(undefined)} ${store.capacity(undefined)} ${store.isClosed}`;
  const callbacks = new Set<() => void>();
  let seen = describe();
  // Any key's watch hears of these changes.
  const stop = store.account(undefined, undefined).watch(() => {
    if (seen === describe()) return;
    seen = describe();
    for (const callback of callbacks) callback();
  });
  return { callbacks, stop };
}

/** Calls back when the store's limits change or it is closed. Returns a way to stop. */
export function watchLimits(store: Store, callback: () => void): () => void {
  const watch = watches.get(store) ?? startWatch(store);
  watches.set(store, watch);
  watch.callbacks.add(callback);
  return () => {
    if (!watch.callbacks.delete(callback) || watch.callbacks.size > 0) return;
    watch.stop();
    watches.delete(store);
  };
}

/** Whether a joint waiter of this thread needs the store, in whichever queue it stands. */
export function isWatched(store: Store): boolean {
  return watches.has(store);
}
