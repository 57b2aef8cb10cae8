// The decision on one request, for every framework. Each step tests for a promise itself where the usual request
// passes, so that it makes no closure there.
import { releasePermits } from '../admission/claims/grant.js';
import { parsePriority, parseTenant, parseWeight } from '../admission/waiting/wait-options.js';
import { andThen, type Eventually } from '../model/eventually.js';
import { admit } from '../rules/admit.js';
import { adopt } from '../rules/callbacks.js';
import { chargesOf, type RuleCharge } from '../rules/charges.js';
import type { PolicyCore } from '../rules/policy.js';
import { isEstimate } from '../rules/settling.js';
import { Ending } from './ending.js';
import { type Exchange, exchangesUpTo } from './exchange.js';
import { grantOn } from './grant-of.js';
import { findNextRoom, isUsedUp } from './response/quota.js';

/** `'abandon'` needs no answer: its client has left, or it has had one. */
export type Verdict = 'pass' | 'refuse' | 'abandon';

const NO_FACTS = {};

/** No handler will end the response, so what an earlier middleware holds for one goes back now. */
function abandon(exchange: Exchange): Verdict {
  for (const charge of exchange.charges) charge.giveBack();
  exchange.charges = [];
  for (const { charges } of exchangesUpTo(exchange.earlier)) releasePermits(charges);
  return 'abandon';
}

function deny(exchange: Exchange): Eventually<Verdict> {
  const { onDenied, shadow } = exchange.settings;
  // Left alone, its rejection would end the process.
  return andThen(adopt(onDenied?.(exchange.request, grantOn([exchange]))), () => (shadow ? 'pass' : 'refuse'));
}

function isHeldUntilTheEnd(charge: RuleCharge): boolean {
  return charge.account.store.holdsPermits || isEstimate(charge);
}

function wouldRefuse({ answer }: RuleCharge): boolean {
  return answer?.cause !== undefined;
}

/** Tells `onDenied` of the policy's limits in shadow. The grant is allowed, and names them. */
async function reportShadows(exchange: Exchange): Promise<Verdict> {
  const deniedBy = exchange.charges.filter(wouldRefuse).map(({ account }) => account.store.spec.name);
  try {
    await exchange.settings.onDenied?.(exchange.request, Object.assign(grantOn([exchange]), { deniedBy }));
  } catch (error) {
    for (const charge of exchange.charges) charge.giveBack();
    throw error;
  }
  return letThrough(exchange);
}

function letThrough(exchange: Exchange): Eventually<Verdict> {
  const { charges } = exchange;
  if (charges.some(isHeldUntilTheEnd)) exchange.watchEnd(new Ending(exchange));
  return charges.some(isUsedUp) ? andThen(findNextRoom(exchange), () => 'pass') : 'pass';
}

function pass(exchange: Exchange): Eventually<Verdict> {
  const hasReport = exchange.settings.onDenied !== undefined && exchange.charges.some(wouldRefuse);
  return hasReport ? reportShadows(exchange) : letThrough(exchange);
}

async function chargeLater(exchange: Exchange, admitted: Promise<boolean>, leaving?: AbortSignal): Promise<Verdict> {
  const allowed = await admitted;
  if (!allowed) return leaving?.aborted ? abandon(exchange) : deny(exchange);
  return exchange.hasClientLeft && !exchange.settings.shadow ? abandon(exchange) : pass(exchange);
}

function waitAndCharge(exchange: Exchange, charges: readonly RuleCharge[], priority: number): Eventually<Verdict> {
  const { settings, request } = exchange;
  // The address is read first, since it goes with the connection.
  const client = exchange.client;
  return andThen(adopt(settings.tenant?.(request)), (givenTenant) =>
    andThen(adopt(settings.weight(request)), (givenWeight) => {
      const [tenant, weight] = [parseTenant(givenTenant) ?? client, parseWeight(givenWeight)];
      const leaving = new AbortController();
      const unwatch = exchange.onClose(() => leaving.abort());
      if (leaving.signal.aborted) return abandon(exchange);
      exchange.charges = charges;
      const wait = { cost: 1, timeoutMs: settings.waitMs, signal: leaving.signal, priority, tenant, weight };
      return chargeLater(exchange, Promise.resolve(admit(charges, wait)).finally(unwatch), leaving.signal);
    }),
  );
}

function charge(exchange: Exchange, priority: number, charges: readonly RuleCharge[]): Eventually<Verdict> {
  const { waitMs, shadow } = exchange.settings;
  if (charges.length === 0) return 'pass';
  // Its address has gone with it, and its permits would return before its handler had begun.
  if (exchange.hasClientLeft) return shadow ? 'pass' : abandon(exchange);
  if (waitMs > 0) return waitAndCharge(exchange, charges, priority);
  exchange.charges = charges;
  const admitted = admit(charges);
  if (admitted instanceof Promise) return chargeLater(exchange, admitted);
  return admitted ? pass(exchange) : deny(exchange);
}

function shedOrApplyRules(exchange: Exchange, priority: number): Eventually<Verdict> {
  const { shedder, shadow } = exchange.settings;
  const sheds = shedder?.sheds(priority, !shadow) ?? false;
  return sheds instanceof Promise
    ? sheds.then(applyRules.bind(undefined, exchange, priority))
    : applyRules(exchange, priority, sheds);
}

function chargesUnder(exchange: Exchange, facts: unknown): Eventually<RuleCharge[]> {
  const { rules, policy } = exchange.settings;
  const own = (policy as PolicyCore).chargesFor(facts, exchange);
  return rules.length === 0 ? own : andThen(chargesOf(rules, exchange), (more) => own.concat(more));
}

function chargesWithPolicy(exchange: Exchange): Eventually<RuleCharge[]> {
  const { facts } = exchange.settings;
  const given = facts === undefined ? NO_FACTS : adopt(facts(exchange.request));
  return given instanceof Promise ? given.then(chargesUnder.bind(undefined, exchange)) : chargesUnder(exchange, given);
}

function applyRules(exchange: Exchange, priority: number, isShed: boolean): Eventually<Verdict> {
  exchange.isShed = isShed;
  if (isShed) return deny(exchange);
  const { rules, policy } = exchange.settings;
  const charges = policy === undefined ? chargesOf(rules, exchange) : chargesWithPolicy(exchange);
  if (charges instanceof Promise) return charges.then(charge.bind(undefined, exchange, priority));
  return charge(exchange, priority, charges);
}

function rank(exchange: Exchange): Eventually<Verdict> {
  const given = adopt(exchange.settings.priority?.(exchange.request));
  return andThen(given, (priority) => shedOrApplyRules(exchange, parsePriority(priority ?? 0)));
}

/**
 * A promise only if something had to be waited for. Every callback runs before the first charge, so if it throws or
 * rejects, nothing is charged. Permits return by themselves.
 */
export function decide(exchange: Exchange): Eventually<Verdict> {
  const { skip, priority } = exchange.settings;
  if (skip === undefined && priority === undefined) return shedOrApplyRules(exchange, 0);
  return andThen(adopt(skip?.(exchange.request)), (skips) => (skips ? 'pass' : rank(exchange)));
}
