import { Charge } from '../admission/charge.js';
import { chargeAll, inChargingOrder } from '../admission/claims/all-or-nothing.js';
import { ClaimsGrant, countAll } from '../admission/claims/grant.js';
import { acquireTogether } from '../admission/waiting/joint.js';
import { parseWait } from '../admission/waiting/wait-options.js';
import { forAll } from '../model/eventually.js';
import { invalidArgument, kindOf, parseCost, parseOptions } from '../model/input.js';
import type { AnyClaim, RemoteGrant } from '../model/remote-types.js';
import type { Claim, Grant, WaitOptions } from '../model/types.js';
import { targetOf } from './registry.js';

/** On a policy's claims. A limit that a plan lifts is not among them, and settling it by name is no mistake. */
export const MAY_LACK_NAMES = Symbol.for('weirgate.mayLackNames');

/** It runs for each request, so the usual input takes the fewest checks. */
function isPlainClaim(given: unknown): given is Partial<Claim> {
  if ((given as object | undefined)?.constructor !== Object) return false;
  for (const name in given as object) if (name !== 'limiter' && name !== 'key' && name !== 'cost') return false;
  return true;
}

function parseFields(given: unknown) {
  if (targetOf(given) !== undefined) throw invalidArgument('claim', given, '{ limiter }, not the bare limiter');
  return parseOptions('a claim', given, ['limiter', 'key', 'cost'], 'ERR_INVALID_ARGUMENT');
}

function parseClaim(given: unknown): Charge {
  const { limiter, key, cost } = isPlainClaim(given) ? given : parseFields(given);
  const target = targetOf(limiter);
  if (target === undefined)
    throw invalidArgument('limiter of a claim', kindOf(limiter), 'a rate or concurrency limiter');
  return new Charge(target.store.account(key, target.view), parseCost(cost));
}

function parseClaims(given: unknown): Charge[] {
  if (!Array.isArray(given)) throw invalidArgument('claims', kindOf(given), 'an array of { limiter, key?, cost? }');
  const charges: Charge[] = new Array(given.length);
  for (let index = 0; index < given.length; index++) charges[index] = parseClaim(given[index]);
  return charges;
}

function grantFor(claims: object, charges: readonly Charge[]): ClaimsGrant {
  return new ClaimsGrant(charges, MAY_LACK_NAMES in claims);
}

/**
 * Charges every claim, or none.
 *
 * @example
 * using grant = reserveAll([{ limiter: perUser, key: user }, { limiter: global }, { limiter: inFlight }]);
 * if (!grant.allowed) return refuse(grant.deniedBy, grant.retryAfterMs);
 */
export function reserveAll(claims: readonly Claim[]): Grant {
  const charges = parseClaims(claims);
  for (const { account } of charges) {
    if (account.store.remote === undefined) continue;
    const accepted = "a local limiter. A remote one needs reserveAllAsync, from 'weirgate/redis'";
    throw invalidArgument('limiter of a claim', account.store.spec.name, accepted);
  }
  chargeAll(inChargingOrder(charges), true);
  countAll(charges);
  return grantFor(claims, charges);
}

/**
 * As `reserveAll`, for any mix of local and remote claims. Those of one Redis client are one atomic command.
 *
 * @example
 * using grant = await reserveAllAsync([{ limiter: perUser, key: user }, { limiter: inFlight }]);
 * if (!grant.allowed) return refuse(grant.deniedBy, grant.retryAfterMs);
 */
export async function reserveAllAsync(claims: readonly AnyClaim[]): Promise<RemoteGrant> {
  const charges = parseClaims(claims);
  await chargeAll(inChargingOrder(charges), true);
  // Each claim has a reservation, also one that was not asked because another refused first.
  const unasked = charges.filter(({ answer }) => answer === undefined);
  await forAll(unasked, async (charge) => charge.accept(await charge.account.peek(charge.jointCost)));
  countAll(charges);
  return grantFor(claims, charges);
}

type JointWaitOptions = Omit<WaitOptions, 'cost'>;

/**
 * Waits until every claim passes, and then charges them all. On a leaky bucket, callers leave evenly paced.
 *
 * @example
 * const grant = await acquireAll([{ limiter: requests }, { limiter: tokens, cost: 800 }], { timeout: '30s' });
 */
export function acquireAll(claims: readonly Claim[], options?: JointWaitOptions): Promise<Grant>;
export function acquireAll(claims: readonly AnyClaim[], options?: JointWaitOptions): Promise<RemoteGrant>;
export function acquireAll(claims: readonly AnyClaim[], options?: JointWaitOptions): Promise<Grant> {
  try {
    const wait = parseWait('acquireAll', options);
    const charges = parseClaims(claims);
    const toGrant = () => grantFor(claims, charges);
    return charges.length === 0 ? Promise.resolve(toGrant()) : acquireTogether(charges, wait, toGrant);
  } catch (error) {
    return Promise.reject(error);
  }
}
