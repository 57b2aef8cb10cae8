// Asks a rule for a request's true cost.
import type { Charge } from '../admission/charge.js';
import { andThen } from '../model/eventually.js';
import { parseActualCost } from '../model/input.js';
import { titleOf } from '../model/spec.js';
import { warnOnce } from '../model/warnings.js';
import { adopt } from './callbacks.js';
import type { Exchange } from './exchange.js';
import type { RuleClaim } from './rules.js';

/** A charge whose rule has `settle`. */
export interface Estimate {
  readonly claim: RuleClaim;
  readonly charge: Charge | undefined;
}

/** The response is going, so there is no error handler to tell. */
function warnOfFailure({ policy, key }: RuleClaim, error: unknown): void {
  const { spec } = policy.store;
  const cause = (error instanceof Error ? `${error.stack}` : `a ${typeof error}`).replaceAll(`${key}` || '\0', '<key>');
  const message = `${titleOf(spec)} keeps a request's first charge, since its rule's settle failed: ${cause}`;
  warnOnce('WEIRGATE_SETTLE_FAILED', spec.name, message);
}

/** True if the correction has yet to be made. */
export function settleEstimate({ claim, charge }: Estimate, { request, response }: Exchange, status: number): boolean {
  try {
    // Koa's and Hono's responses lack the name that the others have.
    if (Object(response).statusCode === undefined) Reflect.set(Object(response), 'statusCode', status);
    const settled = andThen(adopt(claim.settle?.(request, response, status)), (cost) =>
      cost === undefined || cost === null ? undefined : charge?.settle(parseActualCost(cost)),
    );
    if (settled instanceof Promise) settled.catch((error) => warnOfFailure(claim, error));
    return settled instanceof Promise;
  } catch (error) {
    warnOfFailure(claim, error);
    return false;
  }
}
