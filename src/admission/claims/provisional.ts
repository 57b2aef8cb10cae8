// This thread's calls that wait for a remote store and have yet to charge a local one. Their local costs are about to
// count, and their remote charges may yet be undone.
import type { Account, Store } from '../../model/store.js';
import type { Charge } from '../charge.js';

/** Those calls, on one key. */
export interface Provisional {
  calls: number;
  cost: number;
  /** How many have been undone. */
  undone: number;
  /** Resolves when all that began so far have ended. */
  ended: Promise<unknown> | undefined;
}

/** By half of the key's hash. Two keys that share it only make a call wait or ask again. */
const byStore = new WeakMap<Store, Map<number, Provisional>>();

export function provisionalOn({ store, high }: Account): Provisional | undefined {
  return byStore.get(store)?.get(high);
}

function begin({ account: { store, high }, cost }: Charge, ended: Promise<unknown>): (wasUndone: boolean) => void {
  const byKey = byStore.get(store) ?? new Map<number, Provisional>();
  const entry = byKey.get(high) ?? { calls: 0, cost: 0, undone: 0, ended: undefined };
  byStore.set(store, byKey.set(high, entry));
  entry.calls++;
  entry.cost += cost;
  entry.ended = entry.ended?.then(() => ended) ?? ended;
  return (wasUndone) => {
    entry.cost -= cost;
    if (wasUndone) entry.undone++;
    if (--entry.calls === 0) byKey.delete(high);
  };
}

/** `decided` tells whether the call's remote charges were undone. */
export function noteProvisional(charges: readonly Charge[], decided: Promise<boolean>): Promise<unknown> {
  const ended = decided.then((wasUndone) => {
    for (const end of ends) end(wasUndone);
  });
  const ends = charges.map((charge) => begin(charge, ended));
  return ended;
}
