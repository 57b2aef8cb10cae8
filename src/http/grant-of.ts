// What callbacks and handlers are shown of a request's charges.
import { isAnswered } from '../admission/charge.js';
import { ClaimsGrant, releasePermits } from '../admission/claims/grant.js';
import { decisionOf } from '../admission/results.js';
import { invalidArgument, parseActualCost } from '../model/input.js';
import { type Exchange, exchangesOn } from './exchange.js';
import type { RequestGrant } from './types.js';

export function grantOn(exchanges: readonly Exchange[]): ClaimsGrant {
  const grant = new ClaimsGrant(exchanges.flatMap(({ charges }) => charges));
  if (!exchanges.some(({ isShed }) => isShed)) return grant;
  return Object.assign(grant, { allowed: false, deniedBy: [...grant.deniedBy, 'maxLoopDelay'] });
}

/**
 * What every `rateLimit` so far has decided on this request. Undefined if no rule has applied to it.
 *
 * @example
 * if (upstream.status === 503) grantOf(req)?.overloaded();
 */
export function grantOf(request: object): RequestGrant | undefined {
  if (typeof request !== 'object' || request === null) {
    throw invalidArgument('request', request, "the request or context that rateLimit's callbacks get");
  }
  const exchanges = exchangesOn(request);
  const charges = exchanges.flatMap((exchange) => exchange.charges).filter(isAnswered);
  const grant = grantOn(exchanges);
  if (charges.length === 0 && grant.allowed) return undefined;
  const hasSkippedRule = exchanges.some(({ settings, charges }) => charges.length < settings.rules.length);
  return {
    allowed: grant.allowed,
    deniedBy: grant.deniedBy,
    retryAfterMs: grant.retryAfterMs,
    reservations: charges.map((charge) => ({ name: charge.account.store.spec.name, ...decisionOf(charge) })),
    settle(name, actualCost) {
      // The name may be that of a rule that does not apply to this request, as on a plan with no limit.
      const isSkipped = hasSkippedRule && !charges.some(({ account }) => account.store.spec.name === name);
      return isSkipped ? void parseActualCost(actualCost) : grant.settle(name, actualCost);
    },
    release: () => releasePermits(charges, false),
    overloaded: () => releasePermits(charges, true),
    get signal() {
      return grant.signal;
    },
  };
}
