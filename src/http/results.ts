// What each rule made of a request, as headers and refusals need it.
import { ALGORITHMS } from '../model/algorithms.js';
import { andThen, type Eventually } from '../model/eventually.js';
import type { Decision } from '../model/types.js';
import type { RuleClaim } from './rules.js';

/** Nobody knows when a permit will come back, and a wait of 0 would invite a busy loop. */
export const UNKNOWN_WAIT_MS = 1000;

export class RuleResult {
  readonly claim: RuleClaim;
  readonly decision: Decision;
  /** False if the store was down or had no room, so that the decision says nothing about the key's quota. */
  readonly knowsQuota: boolean;
  /** Until a refusing rule would pass the request; with nothing left, until there is more; else until the key rests. */
  resetMs: number;
  /** The name that the client sees. */
  label: string;

  constructor(claim: RuleClaim, decision: Decision, knowsQuota: boolean) {
    const { allowed, retryAfterMs, resetAfterMs } = decision;
    this.claim = claim;
    this.decision = decision;
    this.knowsQuota = knowsQuota;
    this.resetMs = allowed || retryAfterMs === Infinity ? resetAfterMs : retryAfterMs || UNKNOWN_WAIT_MS;
    this.label = claim.policy.label;
  }

  get isClientsDoing(): boolean {
    const { allowed, retryAfterMs } = this.decision;
    const isOthersDoing = this.claim.policy.holdsPermits && this.claim.isForAll;
    return !allowed && !isOthersDoing && (this.knowsQuota || retryAfterMs === Infinity);
  }
}

/** It passed, and the next request would not. */
export function isUsedUp({ decision, knowsQuota, claim }: RuleResult): boolean {
  return decision.remaining === 0 && decision.allowed && knowsQuota && !claim.policy.holdsPermits;
}

/** For a rule that is used up, sets the reset to when there is more. Only a sliding rule has to ask its store. */
export function findNextRoom(result: RuleResult): Eventually<unknown> {
  if (!isUsedUp(result)) return undefined;
  const { policy, view, key } = result.claim;
  const { store } = policy;
  const { kind, windowMs } = store.spec;
  const shorten = (ms: number) => {
    result.resetMs = Math.min(result.resetMs, Math.max(1, ms));
  };
  if (ALGORITHMS[kind].endsAtOnce) return undefined;
  if (ALGORITHMS[kind].frees === 'evenly') {
    const limit = store.limit(view);
    return limit > 0 && shorten(result.resetMs - ((result.decision.capacity - 1) * windowMs) / limit);
  }
  return andThen(store.account(key, view).peek(1), (next) => next.fallback === undefined && shorten(next.retryAfterMs));
}
