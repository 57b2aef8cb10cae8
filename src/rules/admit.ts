// Makes the charges of a set of rules, all or none.
import { chargeAll, inChargingOrder } from '../admission/claims/all-or-nothing.js';
import { countAll } from '../admission/claims/grant.js';
import type { Wait } from '../admission/waiting/wait-options.js';
import type { Eventually } from '../model/eventually.js';
import type { RuleCharge } from './charges.js';
import { chargeWithin } from './waiting.js';

/** Whether all passed. A promise only if it may wait, or a remote limiter has to be asked. */
export function admit(charges: readonly RuleCharge[], wait?: Wait): Eventually<boolean> {
  if (wait !== undefined) return chargeWithin(charges, wait);
  const charged = chargeAll(inChargingOrder(charges), true);
  return charged instanceof Promise ? charged.then(countAll.bind(undefined, charges)) : countAll(charges);
}
