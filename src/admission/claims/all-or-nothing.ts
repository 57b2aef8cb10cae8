// Makes several charges as one, in any mix of stores.
import type { Eventually } from '../../model/eventually.js';
import type { Charge } from '../charge.js';
import { chargeLocal } from './local.js';
import { RemoteCall } from './remote.js';

const MAX_INSERTION_SORT_LENGTH = 8;

/** An order that all threads agree on, so that two of them cannot each hold what the other lacks. */
function compareCharges({ account: a }: Charge, { account: b }: Charge): number {
  if (a.store.rank !== b.store.rank) return a.store.rank - b.store.rank;
  if (a.store.id !== b.store.id) return a.store.id < b.store.id ? -1 : 1;
  return a.high - b.high || a.low - b.low;
}

/** `toSorted` takes longer to set up than a few charges take to insert one by one. */
function sortCharges(charges: readonly Charge[]): Charge[] {
  if (charges.length > MAX_INSERTION_SORT_LENGTH) return charges.toSorted(compareCharges);
  const ordered = charges.slice();
  for (let next = 1; next < charges.length; next++) {
    let at = next;
    for (; at > 0 && compareCharges(ordered[at - 1], charges[next]) > 0; at--) ordered[at] = ordered[at - 1];
    ordered[at] = charges[next];
  }
  return ordered;
}

/** The charges in the order in which they are made, each with its `jointCost`. */
export function inChargingOrder(charges: readonly Charge[]): readonly Charge[] {
  if (charges.length === 1) return charges;
  const ordered = sortCharges(charges);
  for (let first = 0, end = 1; end <= ordered.length; end++) {
    if (end < ordered.length && compareCharges(ordered[first], ordered[end]) === 0) continue;
    let sum = 0;
    for (let at = first; at < end; at++) sum += ordered[at].cost;
    for (; first < end; first++) ordered[first].jointCost = sum;
  }
  return ordered;
}

/** Leaves every charge made, or none made and at least one refused. A remote one that was never asked has no answer. */
export function chargeAll(ordered: readonly Charge[], locksOut: boolean): Eventually<unknown> {
  for (const { account } of ordered) if (account.store.remote) return new RemoteCall(ordered, locksOut).attempt();
  return chargeLocal(ordered, locksOut);
}
