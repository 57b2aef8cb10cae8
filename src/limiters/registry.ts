// From a limiter object to its store, and from a handle to the object that this thread already has for it.
import type { Target } from '../model/store.js';
import type { ConcurrencyLimiter, Handle, RateLimiter } from '../model/types.js';
import { checkHandle } from '../stores/memory/handle.js';
import type { MemoryStore } from '../stores/memory/store.js';
import { reportUse } from '../stores/memory/threads/lifeline.js';

export type LocalLimiter = RateLimiter | ConcurrencyLimiter;

/** Registered, so that a second copy of the package finds it too. The number rises when `Store` changes. */
export const TARGET = Symbol.for('weirgate.target.2');

/** Undefined for anything but a limiter. */
export function targetOf(limiter: unknown): Target | undefined {
  const candidate = limiter as { [TARGET]?: Target; share?: unknown } | null | undefined;
  const target = candidate?.[TARGET];
  // A limiter of another version gets the error that says so.
  if (target === undefined && typeof candidate?.share === 'function') checkHandle(candidate.share());
  return target;
}

/** Undefined for anything but a local limiter that is no view. */
export function memoryStoreOf(limiter: unknown): MemoryStore | undefined {
  const target = targetOf(limiter);
  return target?.view || target?.store.remote ? undefined : (target?.store as MemoryStore | undefined);
}

const byHandle = new Map<string, WeakRef<LocalLimiter>>();
const collected = new FinalizationRegistry<string>((key) => {
  if (byHandle.get(key)?.deref() === undefined) byHandle.delete(key);
});

export function findAttached(id: string, engineName: string): LocalLimiter | undefined {
  const limiter = byHandle.get(`${id}:${engineName}`)?.deref();
  return memoryStoreOf(limiter)?.isGone ? undefined : limiter;
}

/** So that attaching again, as a pool's task may each time, is cheap and finds the same queue of waiters. */
export function rememberAttached(limiter: LocalLimiter, { id, engineName }: MemoryStore): void {
  if (findAttached(id, engineName) !== undefined) return;
  const key = `${id}:${engineName}`;
  byHandle.set(key, new WeakRef(limiter));
  collected.register(limiter, key);
}

export function shareLimiter<Limiter extends LocalLimiter>(limiter: Limiter, store: MemoryStore): Handle<Limiter> {
  if (store.handle.hostFile === undefined) reportUse(store.handle);
  rememberAttached(limiter, store);
  return { ...store.handle } as unknown as Handle<Limiter>;
}
