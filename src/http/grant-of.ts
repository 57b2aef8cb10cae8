// What callbacks and handlers are shown of a request's charges.
import { isAnswered } from '../admission/charge.js';
import { ClaimsGrant, releasePermits } from '../admission/claims/grant.js';
import { decisionOf } from '../admission/results.js';
import { invalidArgument } from '../model/input.js';
import { type Exchange, exchangesOn } from './exchange.js';
import type { RequestGrant } from './types.js';

export function grantOn(exchanges: readonly Exchange[]): ClaimsGrant {
  // A name may be that of a rule that does not apply to this request, as on a plan with no limit.
  const mayLackNames = exchanges.some(
    ({ settings, charges }) => settings.policy || charges.length < settings.rules.length,
  );
  const grant = new ClaimsGrant(
    exchanges.flatMap(({ charges }) => charges),
    mayLackNames,
  );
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
  const hasPolicy = exchanges.some(({ settings }) => settings.policy);
  if (charges.length === 0 && grant.allowed && !hasPolicy) return undefined;
  return {
    allowed: grant.allowed,
    deniedBy: grant.deniedBy,
    retryAfterMs: grant.retryAfterMs,
    reservations: charges.map((charge) => ({ name: charge.account.store.spec.name, ...decisionOf(charge) })),
    settle: grant.settle,
    release: () => releasePermits(charges, false),
    overloaded: () => releasePermits(charges, true),
    get signal() {
      return grant.signal;
    },
  };
}
