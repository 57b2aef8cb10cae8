// One listener a signal, however many wait on it: adding a listener takes Node time in proportion to those it has.
import { addAbortListener } from 'node:events';

interface Abortable {
  abort(): void;
}

const watches = new WeakMap<AbortSignal, { waiters: Set<Abortable>; listener: () => void }>();

export function watchAbort(signal: AbortSignal, waiter: Abortable): void {
  let watch = watches.get(signal);
  if (watch === undefined) {
    const waiters = new Set<Abortable>();
    const listener = () => {
      for (const each of waiters) each.abort();
    };
    addAbortListener(signal, listener);
    watch = { waiters, listener };
    watches.set(signal, watch);
  }
  watch.waiters.add(waiter);
}

export function unwatchAbort(signal: AbortSignal, waiter: Abortable): void {
  const watch = watches.get(signal);
  if (watch === undefined || !watch.waiters.delete(waiter) || watch.waiters.size > 0) return;
  // Not by disposing what `addAbortListener` returned: under Jest 29, `Symbol.dispose` is not the symbol that Node uses.
  signal.removeEventListener('abort', watch.listener);
  watches.delete(signal);
}
