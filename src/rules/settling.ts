// Asks a rule for a request's true cost.
import { andThen, type Eventually } from '../model/eventually.js';
import { parseActualCost } from '../model/input.js';
import { titleOf } from '../model/spec.js';
import { warnOnce } from '../model/warnings.js';
import { adopt } from './callbacks.js';
import type { RuleCharge } from './charges.js';

/** The request is over, so there is no error handler to tell. */
function warnOfFailure({ account: { store, key } }: RuleCharge, error: unknown): void {
  const cause = (error instanceof Error ? `${error.stack}` : `a ${typeof error}`).replaceAll(`${key}` || '\0', '<key>');
  const message = `${titleOf(store.spec)} keeps a request's first charge, since its rule's settle failed: ${cause}`;
  warnOnce('WEIRGATE_SETTLE_FAILED', store.spec.name, message);
}

export function isEstimate({ source, account }: RuleCharge): boolean {
  return source.settle !== undefined && !account.store.holdsPermits;
}

/** Calls the rule's `settle` with these three. A promise, which never rejects, if the correction has yet to be made. */
export function settleEstimate(
  charge: RuleCharge,
  request: unknown,
  response: unknown,
  status: number,
): Eventually<unknown> {
  try {
    const settled = andThen(adopt(charge.source.settle?.(request, response, status)), (cost) =>
      cost === undefined || cost === null ? undefined : charge.settle(parseActualCost(cost)),
    );
    return settled instanceof Promise && settled.catch((error) => warnOfFailure(charge, error));
  } catch (error) {
    return warnOfFailure(charge, error);
  }
}
