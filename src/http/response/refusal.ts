// The answer to a request that must not go on.
import type { RuleCharge } from '../../rules/charges.js';
import type { Exchange } from '../exchange.js';
import { listItemsOf } from './list-items.js';
import { knowsQuota } from './quota.js';

export const PROBLEM_MEDIA_TYPE = 'application/problem+json';

const PROBLEM_TYPES = 'https://iana.org/assignments/http-problem-types';
const PROBLEMS = {
  429: { type: `${PROBLEM_TYPES}#quota-exceeded`, title: 'Too Many Requests' },
  503: { type: `${PROBLEM_TYPES}#temporary-reduced-capacity`, title: 'Service Unavailable' },
};

function isClientsDoing(charge: RuleCharge): boolean {
  const isOthersDoing = charge.account.store.holdsPermits && charge.source.isForAll;
  return charge.isRefused && !isOthersDoing && (charge.answer?.retryAfterMs === Infinity || knowsQuota(charge));
}

export function refusalStatus({ charges }: Exchange): keyof typeof PROBLEMS {
  return charges.some(isClientsDoing) ? 429 : 503;
}

/** An RFC 9457 problem document. It names the rules as the headers did, so it is made after them. */
export function problemJson(exchange: Exchange): string {
  const status = refusalStatus(exchange);
  const labels = exchange.charges
    .filter(({ isRefused }) => isRefused)
    .map((charge) => exchange.notes?.get(charge)?.label ?? listItemsOf(charge.account.store).label);
  return JSON.stringify({ ...PROBLEMS[status], status, 'violated-policies': [...new Set(labels)] });
}

/** A `Response` has status 200 unless it is given one. */
export function withRefusalStatus(exchange: Exchange, response: Response): Response {
  if (response.status !== 200) return response;
  return new Response(response.body, { status: refusalStatus(exchange), headers: response.headers });
}
