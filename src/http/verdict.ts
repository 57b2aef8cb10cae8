// What one middleware decided on a request. It is kept on the request, for later middleware and for the handler.
import { lapseSignalOf } from '../admission/charge.js';
import { invalidArgument } from '../model/input.js';
import type { Outcome } from './charging.js';
import type { HeaderTarget } from './exchange.js';
import { writeLimits, writeRetryAfter } from './headers.js';
import type { Settings } from './options.js';
import type { Refusal } from './refusal.js';
import { isUsedUp } from './results.js';
import type { RequestGrant } from './types.js';

/** Registered, so that a second copy of the package finds it too. The number rises when `Verdict` changes. */
const LATEST = Symbol.for('weirgate.verdict.1');
type Judged = { [LATEST]?: Verdict };

export class Verdict {
  readonly outcome: Outcome;
  readonly settings: Settings;
  /** Set if a rule refused, in shadow mode too. */
  readonly denial: Refusal | undefined;
  /** Set if the request must not go on. */
  readonly refusal: Refusal | undefined;
  readonly earlier: Verdict | undefined;

  constructor(request: Judged, settings: Settings, outcome: Outcome, denial: Refusal | undefined) {
    this.outcome = outcome;
    this.settings = settings;
    this.denial = denial;
    this.refusal = settings.shadow ? undefined : denial;
    this.earlier = request[LATEST];
    request[LATEST] = this;
  }

  writeHeaders(target: HeaderTarget): void {
    writeLimits(target, this.settings.headers, this.outcome.results);
    if (this.refusal === undefined) return;
    // An earlier middleware has charged this request, and would refuse a retry if that took the last of its limit.
    const charged = verdictsUpTo(this.earlier).filter(({ settings }) => !settings.shadow);
    const usedUp = charged.flatMap(({ outcome }) => outcome.results.filter(isUsedUp));
    writeRetryAfter(target, Math.max(this.refusal.grant.retryAfterMs, ...usedUp.map(({ resetMs }) => resetMs)));
  }
}

function verdictsUpTo(last: Verdict | undefined): Verdict[] {
  return last === undefined ? [] : [...verdictsUpTo(last.earlier), last];
}

/** Oldest first. */
export function verdictsOn(request: object): Verdict[] {
  return verdictsUpTo((request as Judged)[LATEST]);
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
  const verdicts = verdictsOn(request);
  if (verdicts.length === 0) return undefined;
  const denials = verdicts.flatMap(({ denial }) => denial?.grant ?? []);
  const holdings = verdicts.flatMap(({ outcome }) => outcome.holding ?? []);
  const charged = holdings.flatMap(({ open }) => open);
  const results = verdicts.flatMap(({ outcome }) => outcome.results);
  const release = () => {
    for (const holding of holdings) holding.release(true);
  };
  return {
    allowed: denials.length === 0,
    deniedBy: denials.flatMap(({ deniedBy }) => deniedBy),
    retryAfterMs: Math.max(0, ...denials.map(({ retryAfterMs }) => retryAfterMs)),
    reservations: results.map(({ claim, decision }) => ({ name: claim.policy.store.spec.name, ...decision })),
    release,
    overloaded() {
      for (const { answer } of charged) answer?.receipt?.report?.(true);
      release();
    },
    get signal() {
      return lapseSignalOf(charged.map(({ charge }) => charge));
    },
  };
}
