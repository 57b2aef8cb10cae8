// Rules as the application gives them, checked.
import { targetOf } from '../limiters/registry.js';
import { fromDigits, invalidOption, isCost, isKey, kindOf, parseOptions } from '../model/input.js';
import type { Target } from '../model/store.js';
import type { Key } from '../model/types.js';
import type { MemoryStore } from '../stores/memory/store.js';
import { type Callback, parseCallback } from './callbacks.js';

export interface CheckedRule {
  readonly limiter: Target | Callback;
  readonly key: Callback | Key | undefined;
  /** Its key is the same for every request. */
  readonly isForAll: boolean;
  readonly cost: number | Callback | undefined;
  readonly settle: Callback | undefined;
}

/** Throws if a rule with this key cannot use the limiter. */
export function checkFit({ store }: Target, key: unknown): void {
  if (!store.remote) (store as MemoryStore).checkShared();
  if (key !== undefined || !store.holdsPermits) return;
  const accepted = "key: 'all' for one cap on all requests, or key: (req, client) => client for a cap on each client";
  throw invalidOption(`key of the rule for ${JSON.stringify(store.spec.name)}`, key, accepted);
}

function parseRule(given: unknown, defaultKey: Callback | undefined): CheckedRule {
  if (targetOf(given) !== undefined) throw invalidOption('rule', given, '{ limiter }, not the bare limiter');
  const fields = parseOptions('a rule', given, ['limiter', 'key', 'cost', 'settle']);
  const { limiter, key = defaultKey } = fields;
  const cost = fromDigits(fields.cost);
  const target = targetOf(limiter);
  const settle = parseCallback('settle of a rule', fields.settle);
  if (cost !== undefined && typeof cost !== 'function' && !isCost(cost))
    throw invalidOption('cost of a rule', cost, 'a whole number, 0 or more, or a function that returns one');
  if (target === undefined && typeof limiter !== 'function')
    throw invalidOption('limiter of a rule', limiter, 'a limiter, or a function that picks one');
  if (typeof key !== 'function' && !isKey(key))
    throw invalidOption('key of a rule', kindOf(key), 'a string, a safe integer, a bigint, or a function for one');
  if (target !== undefined) checkFit(target, key);
  if (settle !== undefined && target?.store.holdsPermits)
    throw invalidOption('settle of a rule', settle, 'none on a concurrency limiter, whose permits return unasked');
  const isForAll = key !== undefined && (typeof key !== 'function' || key.length === 0);
  return { limiter: target ?? limiter, key, isForAll, cost, settle } as CheckedRule;
}

/** With a `defaultKey`, a concurrency limiter's rule needs no key of its own. */
export function parseRules(rules: unknown, defaultKey?: Callback): CheckedRule[] {
  if (!Array.isArray(rules)) throw invalidOption('rules', rules, 'an array of { limiter, key?, cost? }');
  return Array.from(rules, (rule) => parseRule(rule, defaultKey));
}
