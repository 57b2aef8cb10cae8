// From rules and a subject to what each limiter is to be charged. Each step tests for a promise itself, so that plain
// callbacks cost no closure.
import { Charge } from '../admission/charge.js';
import { targetOf } from '../limiters/registry.js';
import { ALGORITHMS } from '../model/algorithms.js';
import type { Eventually } from '../model/eventually.js';
import { invalidArgument, kindOf, parseCost } from '../model/input.js';
import type { Account, Target } from '../model/store.js';
import type { Key } from '../model/types.js';
import { adopt, type Callback } from './callbacks.js';
import { type CheckedRule, checkFit } from './rules.js';

/** What rules are applied to. */
export interface Subject {
  /** What their callbacks get. */
  readonly request: object;
  /** For a rule that gives no key. */
  defaultKey(): Key;
  /** Runs a rule's `key` function. */
  keyFrom(choose: Callback): Eventually<unknown>;
}

export type RuleCharge = Charge<CheckedRule>;

export function chargeFor(rule: CheckedRule, account: Account, cost: number): RuleCharge {
  // Under views a bucket's rate can change, and then only its history tells what may be refunded.
  const hasSteadyRate = account.view === undefined || ALGORITHMS[account.store.spec.kind].frees !== 'evenly';
  return new Charge(account, cost, rule.cost === undefined && rule.settle === undefined && hasSteadyRate, rule);
}

function withCost(rule: CheckedRule, subject: Subject, target: Target, key: unknown, cost: unknown): RuleCharge {
  return chargeFor(rule, target.store.account(key ?? subject.defaultKey(), target.view), parseCost(cost ?? undefined));
}

function withKey(rule: CheckedRule, subject: Subject, target: Target, key: unknown): Eventually<RuleCharge> {
  const cost = typeof rule.cost === 'function' ? adopt(rule.cost(subject.request)) : rule.cost;
  if (cost instanceof Promise) return cost.then(withCost.bind(undefined, rule, subject, target, key));
  return withCost(rule, subject, target, key, cost);
}

function withTarget(rule: CheckedRule, subject: Subject, target: Target): Eventually<RuleCharge> {
  const key = typeof rule.key === 'function' ? subject.keyFrom(rule.key) : rule.key;
  if (key instanceof Promise) return key.then(withKey.bind(undefined, rule, subject, target));
  return withKey(rule, subject, target, key);
}

function withLimiter(rule: CheckedRule, subject: Subject, limiter: unknown): Eventually<RuleCharge | undefined> {
  if (limiter === undefined || limiter === null) return undefined;
  const target = targetOf(limiter);
  if (target === undefined)
    throw invalidArgument("result of a rule's limiter function", kindOf(limiter), 'a limiter, or undefined to skip it');
  checkFit(target, rule.key);
  return withTarget(rule, subject, target);
}

function chargeOf(rule: CheckedRule, subject: Subject): Eventually<RuleCharge | undefined> {
  if (typeof rule.limiter !== 'function') return withTarget(rule, subject, rule.limiter);
  const limiter = adopt(rule.limiter(subject.request));
  if (limiter instanceof Promise) return limiter.then(withLimiter.bind(undefined, rule, subject));
  return withLimiter(rule, subject, limiter);
}

async function finishLater(
  before: RuleCharge[],
  pending: Promise<RuleCharge | undefined>,
  rest: readonly CheckedRule[],
  subject: Subject,
): Promise<RuleCharge[]> {
  return before.concat((await pending) ?? [], await chargesOf(rest, subject));
}

/** Runs the callbacks one after the other, in the order of the rules, and checks every value. Nothing is charged yet. */
export function chargesOf(rules: readonly CheckedRule[], subject: Subject): Eventually<RuleCharge[]> {
  // An array that grows would be made with room for 17.
  const charges: RuleCharge[] = new Array(rules.length);
  let count = 0;
  for (let index = 0; index < rules.length; index++) {
    const charge = chargeOf(rules[index], subject);
    if (charge instanceof Promise) return finishLater(charges.slice(0, count), charge, rules.slice(index + 1), subject);
    if (charge !== undefined) charges[count++] = charge;
  }
  return count === rules.length ? charges : charges.slice(0, count);
}
