import { ClaimSet, OpenClaim } from '../admission/all-or-nothing.js';
import { ClaimsGrant } from '../admission/grant.js';
import { JointWaiter } from '../admission/joint-waiter.js';
import { parseWait } from '../admission/wait-options.js';
import { invalidArgument, kindOf, parseCost, parseOptions } from '../model/input.js';
import type { AnyClaimInput, RemoteGrant } from '../model/remote-types.js';
import type { ClaimInput, Duration, Grant } from '../model/types.js';
import { targetOf } from './registry.js';

const CLAIM_FIELDS = ['limiter', 'key', 'cost'] as const;

function parseClaim(given: unknown): OpenClaim {
  if (targetOf(given) !== undefined) throw invalidArgument('claim', given, '{ limiter }, not the bare limiter');
  const { limiter, key, cost } = parseOptions('a claim', given, CLAIM_FIELDS, 'ERR_INVALID_ARGUMENT');
  const target = targetOf(limiter);
  if (target === undefined)
    throw invalidArgument('limiter of a claim', kindOf(limiter), 'a rate or concurrency limiter');
  return new OpenClaim(target.store.account(key, target.view), parseCost(cost));
}

function parseClaims(given: unknown): ClaimSet {
  if (!Array.isArray(given)) throw invalidArgument('claims', kindOf(given), 'an array of { limiter, key?, cost? }');
  const claims: OpenClaim[] = [];
  for (const claim of given) claims.push(parseClaim(claim));
  return new ClaimSet(claims);
}

/**
 * Charges every claim, or none.
 *
 * @example
 * using grant = reserveAll([{ limiter: perUser, key: user }, { limiter: global }, { limiter: inFlight }]);
 * if (!grant.allowed) return refuse(grant.deniedBy, grant.retryAfterMs);
 */
export function reserveAll(claims: readonly ClaimInput[]): Grant {
  const set = parseClaims(claims);
  if (set.remote.length > 0) {
    const accepted = "a local limiter. A remote one needs reserveAllAsync, from 'weirgate/redis'";
    throw invalidArgument('limiter of a claim', set.remote[0].account.store.spec.name, accepted);
  }
  set.chargeAll(true);
  return new ClaimsGrant(set.claims);
}

/**
 * As `reserveAll`, for any mix of local and remote claims. Those of one Redis client are one atomic command.
 *
 * @example
 * using grant = await reserveAllAsync([{ limiter: perUser, key: user }, { limiter: inFlight }]);
 * if (!grant.allowed) return refuse(grant.deniedBy, grant.retryAfterMs);
 */
export async function reserveAllAsync(claims: readonly AnyClaimInput[]): Promise<RemoteGrant> {
  const set = parseClaims(claims);
  await set.chargeAll(true);
  if (set.refused) await set.peekUnasked();
  return new ClaimsGrant(set.claims);
}

type JointWaitInput = {
  timeout?: Duration | undefined;
  signal?: AbortSignal | undefined;
  priority?: number | undefined;
};

/**
 * Waits until every claim passes, and then charges them all. It holds nothing while it waits.
 *
 * @example
 * const grant = await acquireAll([{ limiter: requests }, { limiter: tokens, cost: 800 }], { timeout: '30s' });
 */
export function acquireAll(claims: readonly ClaimInput[], options?: JointWaitInput): Promise<Grant>;
export function acquireAll(claims: readonly AnyClaimInput[], options?: JointWaitInput): Promise<RemoteGrant>;
export function acquireAll(claims: readonly AnyClaimInput[], options?: JointWaitInput): Promise<Grant> {
  try {
    const wait = parseWait('acquireAll', options);
    const set = parseClaims(claims);
    return set.claims.length === 0 ? Promise.resolve(new ClaimsGrant([])) : new JointWaiter(wait, set).start();
  } catch (error) {
    return Promise.reject(error);
  }
}
