// The steps that all-or-nothing takes on any list of charges, and the whole of it for those in memory.
import { type Eventually, forAll } from '../../model/eventually.js';
import type { LocalAccount } from '../../model/store.js';
import type { Charge } from '../charge.js';

export function isAnyRefused(charges: readonly Charge[]): boolean {
  for (const charge of charges) if (charge.isRefused) return true;
  return false;
}

export function lookAtEach(charges: readonly Charge[], locksOut: boolean): Eventually<unknown> {
  return forAll(charges, (charge) => charge.look(locksOut));
}

export function undoEach(charges: readonly Charge[]): Eventually<unknown> {
  return forAll(charges, (charge) => charge.undo());
}

/** The first needs no look of its own, since nothing has been taken when it is refused. */
function allFit(ordered: readonly Charge[]): boolean {
  for (let index = 1; index < ordered.length; index++) {
    const { account, jointCost } = ordered[index];
    if (!(account as LocalAccount).fits(jointCost)) return false;
  }
  return true;
}

/** A look comes first, so that a caller who is being refused does not keep borrowing the others' allowance. */
export function chargeLocal(ordered: readonly Charge[], locksOut: boolean): boolean {
  if (!allFit(ordered)) {
    lookAtEach(ordered, locksOut);
    if (isAnyRefused(ordered)) return false;
  }
  for (const charge of ordered) {
    charge.take(locksOut);
    if (!charge.isRefused) continue;
    undoEach(ordered);
    for (const other of ordered) if (other !== charge) other.look(locksOut);
    return false;
  }
  return true;
}
