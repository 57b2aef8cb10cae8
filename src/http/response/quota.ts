// What a rule's answer tells its client.
import type { Answered } from '../../admission/charge.js';
import { ALGORITHMS } from '../../model/algorithms.js';
import { andThen, type Eventually, forAll } from '../../model/eventually.js';
import type { RuleCharge } from '../../rules/charges.js';
import type { CheckedRule } from '../../rules/rules.js';
import type { Exchange } from '../exchange.js';

/** Nobody knows when a permit will come back, and a wait of 0 would invite a busy loop. */
export const UNKNOWN_WAIT_MS = 1000;

export type AnsweredRule = Answered<CheckedRule>;

/** False if the store was not asked, was down, had no room or is in shadow, so that nothing is known of the key's quota. */
export function knowsQuota(charge: RuleCharge): charge is AnsweredRule {
  const { answer } = charge;
  if (answer === undefined || charge.account.store.isShadow) return false;
  return answer.cause !== 'full' && answer.fallback !== 'allow' && answer.fallback !== 'deny';
}

/** It passed, and the next request would not. */
export function isUsedUp(charge: RuleCharge): charge is AnsweredRule {
  return (
    charge.answer?.remaining === 0 && knowsQuota(charge) && charge.answer.allowed && !charge.account.store.holdsPermits
  );
}

/** Until a refusing rule would pass the request; with nothing left, until there is more; else until the key rests. */
export function resetMsOf(exchange: Exchange, charge: AnsweredRule): number {
  const { allowed, retryAfterMs, resetAfterMs } = charge.answer;
  if (!allowed && retryAfterMs !== Infinity) return retryAfterMs || UNKNOWN_WAIT_MS;
  return exchange.notes?.get(charge)?.resetMs ?? resetAfterMs;
}

/** Only a sliding rule has to ask its store. */
function msUntilMore({ account, answer }: AnsweredRule): Eventually<number> {
  const { kind, windowMs } = account.store.spec;
  if (ALGORITHMS[kind].endsAtOnce) return Infinity;
  if (ALGORITHMS[kind].frees !== 'evenly')
    return andThen(account.peek(1), (next) => (next.fallback === undefined ? next.retryAfterMs : Infinity));
  const limit = account.store.limit(account.view);
  return limit > 0 ? answer.resetAfterMs - ((answer.capacity - 1) * windowMs) / limit : Infinity;
}

/** Notes for each rule that is used up when there is more. */
export function findNextRoom(exchange: Exchange): Eventually<unknown> {
  return forAll(exchange.charges.filter(isUsedUp), (charge) =>
    andThen(msUntilMore(charge), (ms) =>
      exchange.note(charge, { resetMs: Math.min(charge.answer.resetAfterMs, Math.max(1, ms)) }),
    ),
  );
}
