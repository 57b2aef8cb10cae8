// Charges the claims of one request at once.
import { ClaimSet, OpenClaim } from '../admission/all-or-nothing.js';
import { ClaimsGrant } from '../admission/grant.js';
import { toDecision } from '../admission/results.js';
import { andThen, type Eventually } from '../model/eventually.js';
import type { Answer } from '../model/store.js';
import type { Grant, RateLimiter } from '../model/types.js';
import type { Exchange } from './exchange.js';
import { RuleResult } from './results.js';
import type { RuleClaim } from './rules.js';
import { type Estimate, settleEstimate } from './settling.js';

/** What a request that has passed can give back or correct. */
export interface Holding {
  readonly holdsPermits: boolean;
  readonly hasRemotePermits: boolean;
  readonly estimates: Estimate[] | undefined;
  release(isTimed: boolean): void;
  settle(exchange: Exchange, status: number): boolean;
  /** What each rule has charged. */
  readonly open: readonly OpenClaim[];
  cancel(): void;
}

export interface Outcome {
  readonly allowed: boolean;
  /** In the order of the rules. Remote limiters that were never asked are left out. */
  readonly results: readonly RuleResult[];
  readonly holding: Holding | undefined;
}

export function openClaims(claims: readonly RuleClaim[]): OpenClaim[] {
  return claims.map(
    ({ policy, key, view, cost, settle }) => new OpenClaim(policy.store.account(key, view), cost, !settle),
  );
}

function answerOf({ answer }: OpenClaim): Answer | undefined {
  return answer;
}

export function resultsOf(claims: readonly RuleClaim[], answers: readonly (Answer | undefined)[]): RuleResult[] {
  const results: RuleResult[] = [];
  answers.forEach((answer, index) => {
    if (answer === undefined) return;
    const isGuess = answer.fallback === 'allow' || answer.fallback === 'deny';
    results.push(new RuleResult(claims[index], toDecision(answer), !isGuess && answer.cause !== 'full'));
  });
  return results;
}

/** `grant` is the one that has the permits, if there are any. */
export function passed(claims: readonly RuleClaim[], open: readonly OpenClaim[], grant: Grant | undefined): Outcome {
  let estimates: Estimate[] | undefined;
  claims.forEach((claim, index) => {
    if (claim.settle === undefined || claim.policy.holdsPermits) return;
    estimates = [...(estimates ?? []), { claim, charge: open[index].charge }];
  });
  const holding: Holding = {
    holdsPermits: claims.some(({ policy }) => policy.holdsPermits),
    hasRemotePermits: claims.some(({ policy }) => policy.holdsPermits && policy.store.remote),
    estimates,
    release: (isTimed) => (grant as ClaimsGrant | undefined)?.releasePermits(isTimed),
    settle: (exchange, status) =>
      (estimates?.splice(0) ?? []).filter((each) => settleEstimate(each, exchange, status)).length > 0,
    open,
    cancel() {
      grant?.cancel();
      for (const claim of open) claim.undo();
    },
  };
  return { allowed: true, results: resultsOf(claims, open.map(answerOf)), holding };
}

/** The commonest set-up has nothing to undo, and so needs no receipt. */
function chargeOnlyRate(claim: RuleClaim): Outcome {
  const decision = (claim.limiter as RateLimiter).consume(claim.key, claim.cost);
  const results = [new RuleResult(claim, decision, decision.full !== true)];
  return { allowed: decision.allowed, results, holding: undefined };
}

/** A promise only if a remote limiter has to be asked. */
export function charge(claims: readonly RuleClaim[]): Eventually<Outcome> {
  const [first] = claims;
  if (claims.length === 1 && first.policy.isLocalRate && first.settle === undefined) return chargeOnlyRate(first);
  const open = openClaims(claims);
  return andThen(new ClaimSet(open).chargeAll(true), () => {
    const grant = new ClaimsGrant(open);
    if (grant.allowed) return passed(claims, open, grant);
    return { allowed: false, results: resultsOf(claims, open.map(answerOf)), holding: undefined };
  });
}
