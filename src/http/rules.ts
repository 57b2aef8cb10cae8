// From the rules to what one request asks of each limiter.
import { targetOf } from '../limiters/registry.js';
import { andThen, type Eventually } from '../model/eventually.js';
import {
  checkKey,
  fromDigits,
  invalidArgument,
  invalidOption,
  isCost,
  isKey,
  kindOf,
  parseCost,
  parseOptions,
} from '../model/input.js';
import type { View } from '../model/spec.js';
import type { KeyInput } from '../model/types.js';
import type { MemoryStore } from '../stores/memory/store.js';
import { adopt, type Callback, parseCallback } from './callbacks.js';
import { chosenKey } from './client-key.js';
import type { Clients } from './clients.js';
import type { Exchange } from './exchange.js';
import { type Policy, policyOf } from './policy.js';

/** A limiter or a view. */
interface Picked {
  readonly limiter: unknown;
  readonly policy: Policy;
  readonly view: View | undefined;
}

export interface Rule {
  readonly limiter: Picked | Callback;
  readonly key: Callback | KeyInput | undefined;
  /** Its key is the same for every request. */
  readonly isForAll: boolean;
  readonly cost: number | Callback;
  readonly settle: Callback | undefined;
}

/** One rule, as it applies to one request. */
export interface RuleClaim extends Picked {
  readonly key: KeyInput;
  readonly isForAll: boolean;
  readonly cost: number;
  readonly settle: Callback | undefined;
}

function pick(limiter: unknown): Picked | undefined {
  const target = targetOf(limiter);
  return target && { limiter, policy: policyOf(target.store), view: target.view };
}

function checkFit({ policy }: Picked, key: unknown): void {
  if (!policy.store.remote) (policy.store as MemoryStore).checkShared();
  if (key !== undefined || !policy.holdsPermits) return;
  const accepted = "key: 'all' for one cap on all requests, or key: (req, client) => client for a cap on each client";
  throw invalidOption(`key of the rule for ${JSON.stringify(policy.store.spec.name)}`, key, accepted);
}

function parseRule(given: unknown): Rule {
  if (pick(given) !== undefined) throw invalidOption('rule', given, '{ limiter }, not the bare limiter');
  const fields = parseOptions('a rule', given, ['limiter', 'key', 'cost', 'settle']);
  const { key, cost: givenCost = 1, settle } = fields;
  const cost = fromDigits(givenCost);
  if (typeof cost !== 'function' && !isCost(cost)) {
    throw invalidOption('cost of a rule', cost, 'a whole number, 0 or more, or a function that returns one');
  }
  const picked = pick(fields.limiter);
  if (picked === undefined && typeof fields.limiter !== 'function') {
    throw invalidOption('limiter of a rule', fields.limiter, 'a limiter, or a function that picks one');
  }
  if (typeof key !== 'function' && !isKey(key)) {
    throw invalidOption(
      'key of a rule',
      kindOf(key),
      'a string, a safe integer, a bigint, or a function that returns one',
    );
  }
  if (picked !== undefined) checkFit(picked, key);
  if (settle !== undefined && picked?.policy.holdsPermits) {
    throw invalidOption(
      'settle of a rule',
      settle,
      'none on a concurrency limiter, whose permits return by themselves',
    );
  }
  return {
    limiter: picked ?? fields.limiter,
    key,
    isForAll: key !== undefined && (typeof key !== 'function' || key.length === 0),
    cost,
    settle: parseCallback('settle of a rule', settle),
  } as Rule;
}

export function parseRules(rules: unknown): Rule[] {
  if (!Array.isArray(rules)) throw invalidOption('rules', rules, 'an array of { limiter, key?, cost? }');
  return Array.from(rules, parseRule);
}

function keyOf({ key: choose }: Rule, exchange: Exchange, clients: Clients): Eventually<KeyInput> {
  if (choose === undefined) return clients.defaultKeyOf(exchange);
  if (typeof choose !== 'function') return choose;
  const client = choose.length > 1 ? clients.defaultKeyOf(exchange) : clients.keyOf(exchange);
  const call = () => adopt(choose(exchange.request, client));
  return andThen(
    chosenKey(call, (key) => clients.isKeyOf(exchange, key)),
    (key) => {
      checkKey(key ?? undefined);
      return (key as KeyInput | null | undefined) ?? clients.defaultKeyOf(exchange);
    },
  );
}

function costOf({ cost }: Rule, { request }: Exchange): Eventually<number> {
  return typeof cost === 'number' ? cost : andThen(adopt(cost(request)), (given) => parseCost(given ?? undefined));
}

function claimOn({ limiter, policy, view }: Picked, rule: Rule, exchange: Exchange, clients: Clients) {
  const { settle, isForAll } = rule;
  if (rule.key === undefined && typeof rule.cost === 'number') {
    return { limiter, policy, view, key: clients.defaultKeyOf(exchange), isForAll, cost: rule.cost, settle };
  }
  return andThen(keyOf(rule, exchange, clients), (key) =>
    andThen(costOf(rule, exchange), (cost): RuleClaim => ({ limiter, policy, view, key, isForAll, cost, settle })),
  );
}

function claimOf(rule: Rule, exchange: Exchange, clients: Clients): Eventually<RuleClaim | undefined> {
  const { limiter } = rule;
  if (typeof limiter !== 'function') return claimOn(limiter, rule, exchange, clients);
  return andThen(adopt(limiter(exchange.request)), (given) => {
    const picked = pick(given);
    if (picked !== undefined) checkFit(picked, rule.key);
    if (picked !== undefined) return claimOn(picked, rule, exchange, clients);
    if (given === undefined || given === null) return undefined;
    throw invalidArgument(
      "result of a rule's limiter function",
      kindOf(given),
      'a limiter, or undefined to skip the rule',
    );
  });
}

function asList(claim: RuleClaim | undefined): RuleClaim[] {
  return claim === undefined ? [] : [claim];
}

/** Runs the callbacks one after the other, in the order of the rules, and checks every value. */
export function claimsOf(rules: readonly Rule[], exchange: Exchange, clients: Clients): Eventually<RuleClaim[]> {
  // An array that grows is made with room for 17, which the commonest set-up would pay for on each request.
  if (rules.length === 1) return andThen(claimOf(rules[0], exchange, clients), asList);
  const claims: RuleClaim[] = [];
  for (let index = 0; index < rules.length; index++) {
    const claim = claimOf(rules[index], exchange, clients);
    if (claim instanceof Promise) return finishLater(claims, claim, rules.slice(index + 1), exchange, clients);
    if (claim !== undefined) claims.push(claim);
  }
  return claims;
}

async function finishLater(
  before: RuleClaim[],
  pending: Promise<RuleClaim | undefined>,
  rest: readonly Rule[],
  exchange: Exchange,
  clients: Clients,
): Promise<RuleClaim[]> {
  return before.concat((await pending) ?? [], await claimsOf(rest, exchange, clients));
}
