// Retry-After, and the RateLimit fields in their four styles.
import { isAnyRefused } from '../../admission/claims/local.js';
import { type Exchange, exchangesUpTo, type HeaderTarget, inLowerCase } from '../exchange.js';
import { ListItems, listItemsOf, MAX_FIELD_INTEGER } from './list-items.js';
import { type AnsweredRule, isUsedUp, knowsQuota, resetMsOf, UNKNOWN_WAIT_MS } from './quota.js';

const SINGLE_VALUE_NAMES = {
  'draft-6': { limit: 'RateLimit-Limit', remaining: 'RateLimit-Remaining', reset: 'RateLimit-Reset' },
  legacy: { limit: 'X-RateLimit-Limit', remaining: 'X-RateLimit-Remaining', reset: 'X-RateLimit-Reset' },
};
/** Strings are matched too, so that text within a name is never taken for a parameter. */
const STRING_OR_RESET = /"(?:[^"\\]|\\.)*"|;[tw]=(\d+)/g;

/** A bucket deep in debt can take longer to rest than a field can say. */
function wholeSeconds(ms: number): number {
  return Math.min(MAX_FIELD_INTEGER, Math.ceil(ms / 1000));
}

function isTighter(exchange: Exchange, charge: AnsweredRule, other: AnsweredRule): boolean {
  const { allowed, retryAfterMs, remaining } = charge.answer;
  if (allowed !== other.answer.allowed) return !allowed;
  if (retryAfterMs !== other.answer.retryAfterMs) return retryAfterMs > other.answer.retryAfterMs;
  // Free permits are no quota that a client can plan with.
  if (charge.account.store.holdsPermits !== other.account.store.holdsPermits) return other.account.store.holdsPermits;
  if (remaining !== other.answer.remaining) return remaining < other.answer.remaining;
  return resetMsOf(exchange, charge) > resetMsOf(exchange, other);
}

function writeSingleValues(exchange: Exchange, target: HeaderTarget, style: 'draft-6' | 'legacy'): void {
  let tightest: AnsweredRule | undefined;
  for (const charge of exchange.charges)
    if (knowsQuota(charge) && (!tightest || isTighter(exchange, charge, tightest))) tightest = charge;
  if (tightest === undefined) return;
  const names = SINGLE_VALUE_NAMES[style];
  const { allowed, capacity, remaining } = tightest.answer;
  // Another middleware on this request may have had a tighter rule.
  const shown = target.getHeader(inLowerCase(names.remaining));
  if (allowed && shown !== undefined && Number(shown) <= remaining) return;
  const resetMs = resetMsOf(exchange, tightest) + (style === 'legacy' ? Date.now() : 0);
  target.setHeader(names.limit, `${capacity}`);
  target.setHeader(names.remaining, `${remaining}`);
  target.setHeader(names.reset, `${wholeSeconds(resetMs)}`);
}

/** Clients match the two lists by name, so no name may come twice. */
function itemsWithUnusedName(exchange: Exchange, charge: AnsweredRule, policies: string): ListItems {
  const { store } = charge.account;
  const first = listItemsOf(store);
  let items = first;
  for (let copy = 2; policies.includes(items.start); copy++) items = new ListItems(store, `${first.label}-${copy}`);
  if (items !== first) exchange.note(charge, { label: items.label });
  return items;
}

/** Adds to the lists of any other middleware on this request. */
function writeLists(exchange: Exchange, target: HeaderTarget, style: 'draft-11' | 'draft-12'): void {
  const policiesBefore = `${target.getHeader('ratelimit-policy') || ''}`;
  let policies = policiesBefore;
  let states = `${target.getHeader('ratelimit') || ''}`;
  for (const charge of exchange.charges) {
    if (!knowsQuota(charge)) continue;
    const items = itemsWithUnusedName(exchange, charge, policies);
    policies = items.addPolicy(policies, charge.account.view);
    const resetSeconds = wholeSeconds(resetMsOf(exchange, charge));
    if (style === 'draft-11') states = items.addState(states, charge.answer.remaining, resetSeconds);
    else states = items.addDraft12State(states, charge.answer.remaining, resetSeconds, charge.cost);
  }
  if (policies === policiesBefore) return;
  target.setHeader('RateLimit-Policy', policies);
  target.setHeader('RateLimit', states);
}

/** An earlier middleware has charged this request, and would refuse a retry if that took the last of its limit. */
function retryAfterMsOf(exchange: Exchange): number {
  const earlier = exchangesUpTo(exchange.earlier).filter(({ settings }) => !settings.shadow);
  return Math.max(
    0,
    ...exchange.charges.map(({ answer }) => answer?.retryAfterMs ?? 0),
    ...earlier.flatMap((each) => each.charges.filter(isUsedUp).map((charge) => resetMsOf(each, charge))),
  );
}

/** A refusal that no wait can cure gets none. */
function writeRetryAfter(target: HeaderTarget, retryAfterMs: number): void {
  if (retryAfterMs === Infinity) return;
  const seconds = wholeSeconds(retryAfterMs || UNKNOWN_WAIT_MS);
  target.setHeader('Retry-After', `${seconds}`);
  // Retry-After may not be earlier than a reset, whichever middleware wrote it, and a reset is optional.
  const states = target.getHeader('ratelimit');
  if (!states) return;
  const withoutLater = `${states}`.replace(STRING_OR_RESET, (text, reset) => (Number(reset) > seconds ? '' : text));
  target.setHeader('RateLimit', withoutLater);
}

export function writeHeaders(exchange: Exchange, target: HeaderTarget = exchange): void {
  const { settings, charges, isShed } = exchange;
  if (charges.length === 0 && !isShed) return;
  for (const style of settings.headers) {
    if (style === 'draft-11' || style === 'draft-12') writeLists(exchange, target, style);
    else writeSingleValues(exchange, target, style);
  }
  if (!settings.shadow && (isShed || isAnyRefused(charges))) writeRetryAfter(target, retryAfterMsOf(exchange));
}
