// One version of a policy on its limiters: which limits a request meets, under which key and numbers.
import { targetOf } from '../limiters/registry.js';
import { parseResetAt } from '../limiters/view.js';
import { ALGORITHMS } from '../model/algorithms.js';
import { LimiterError } from '../model/errors.js';
import { fromDigits, invalidArgument, isCost, kindOf } from '../model/input.js';
import type { AnyClaim } from '../model/remote-types.js';
import type { Limits, View } from '../model/spec.js';
import type { Store, Target } from '../model/store.js';
import type { Key } from '../model/types.js';
import { chargeFor, type RuleCharge } from '../rules/charges.js';
import type { CheckedRule } from '../rules/rules.js';
import type { MemoryStore } from '../stores/memory/store.js';
import { allMatch, OverrideIndex } from './conditions.js';
import type { Definition, Limit, Numbers, Override } from './definition.js';
import type { Facts } from './facts.js';
import { ShadowStore } from './shadow.js';
import { hintAmong, shown } from './source.js';

/** A limit's limiter, and the store in memory that holds its own numbers. */
export interface Opened {
  readonly limiter: AnyClaim['limiter'];
  readonly local: MemoryStore;
}

/** With the view that gives them, unless they are unlimited. */
type Resolved = Numbers & { readonly view: View | undefined };

export function over(below: Numbers, change: Numbers | undefined): Numbers {
  return { limit: change?.limit ?? below.limit, capacity: change?.capacity ?? below.capacity };
}

export class Applied {
  readonly limit: Limit;
  readonly opened: Opened;
  readonly store: Store;
  readonly own: Resolved;
  readonly title: string;
  readonly rule: CheckedRule;

  constructor(limit: Limit, opened: Opened) {
    const { store } = targetOf(opened.limiter) as Target;
    this.limit = limit;
    this.opened = opened;
    this.store = limit.isShadow ? new ShadowStore(store) : store;
    this.own = this.resolve(limit.numbers);
    this.title = `the limit ${shown(limit.name)}`;
    const cost = typeof limit.cost === 'string' ? 0 : limit.cost;
    const target = { store: this.store, view: undefined };
    this.rule = { limiter: target, key: undefined, isForAll: limit.per.length === 0, cost, settle: undefined };
  }

  resolve({ limit, capacity }: Numbers): Resolved {
    const { kind, ringLength } = this.opened.local.spec;
    if (typeof limit !== 'number') return { limit, capacity, view: undefined };
    const { keepsEntries, capacityOption } = ALGORITHMS[kind];
    // A host's log may have been made with less room, and its opener has warned of that.
    const most = keepsEntries ? Math.min(limit, ringLength) : limit;
    const view = { limit: most, capacity: capacityOption && (capacity ?? limit), resetAtMs: undefined };
    return { limit, capacity, view };
  }

  get ownLimits(): Limits {
    const { limit, capacity } = this.own;
    const own = limit === 'unlimited' ? Number(this.limit.options.limit) : limit;
    return { limit: this.resolve({ limit: own, capacity }).view?.limit ?? 0, capacity };
  }

  /** Until the limiter has these numbers itself, a view gives them. So no request meets another version's. */
  viewOf({ view }: Resolved): View | undefined {
    const { engine } = this.opened.local;
    const isOwn = view === this.own.view && view?.limit === engine.limit();
    return isOwn && (view.capacity === undefined || engine.capacity(view) === engine.capacity()) ? undefined : view;
  }

  /** Null if the limit does not apply. */
  keyOf(facts: Facts): Key | null {
    const { when, per } = this.limit;
    if (!allMatch(when, facts, this.title, false)) return null;
    if (per.length <= 1) return per.length === 0 ? 'all' : facts.key(per[0], this.title);
    const parts = per.map((fact) => facts.key(fact, this.title));
    return parts.includes(null) ? null : parts.map((part) => `${part}`.replace(/[% ]/g, encodeURIComponent)).join(' ');
  }

  costOf(facts: Facts): number {
    const { cost = 1 } = this.limit;
    const value = typeof cost === 'string' ? fromDigits(facts.value(cost, this.title) ?? 1) : cost;
    if (isCost(value)) return value;
    throw invalidArgument(`fact ${shown(`${cost}`)}`, kindOf(value), 'a whole number, 0 or more');
  }

  withResetAt(view: View | undefined, facts: Facts): View | undefined {
    const given = facts.value(this.limit.resetAt as string, this.title);
    const isTimeText = typeof given === 'string' && /^\d{4}-/.test(given);
    const resetAtMs = parseResetAt(isTimeText ? new Date(given) : given, this.store);
    return resetAtMs === undefined ? view : { limit: view?.limit, capacity: undefined, resetAtMs };
  }
}

/** Makes something of a limit that a request meets. The view is null if the limit is lifted for it. */
export type Make<T> = (applied: Applied, key: Key, view: View | undefined | null, facts: Facts) => T | undefined;

export const toCharge: Make<RuleCharge> = (applied, key, view, facts) =>
  view === null ? undefined : chargeFor(applied.rule, applied.store.account(key, view), applied.costOf(facts));

export class Version {
  readonly definition: Definition;
  readonly limits: readonly Applied[];
  readonly #plans = new Map<string, readonly Resolved[]>();
  readonly #overrides: OverrideIndex<Override>;

  constructor(definition: Definition, open: (limit: Limit) => Opened) {
    this.definition = definition;
    this.limits = definition.limits.map((limit) => new Applied(limit, open(limit)));
    for (const [name, changes] of definition.plans) {
      const resolve = (applied: Applied, change = changes.get(applied.limit.name)) =>
        change === undefined ? applied.own : applied.resolve(over(applied.own, change));
      this.#plans.set(
        name,
        this.limits.map((applied) => resolve(applied)),
      );
    }
    this.#overrides = new OverrideIndex(definition.overrides);
  }

  #planOf(facts: Facts): readonly Resolved[] | undefined {
    const name = this.#plans.size === 0 ? null : facts.key('plan', 'a policy with plans');
    const plan = name === null ? undefined : this.#plans.get(typeof name === 'string' ? name : `${name}`);
    if (name === null || plan !== undefined) return plan;
    const hint = hintAmong(`${name}`, [...this.#plans.keys()]);
    throw new LimiterError('ERR_INVALID_ARGUMENT', `The policy has no plan ${shown(`${name}`)}. ${hint}`);
  }

  /** For each limit that these facts meet, in the order of the file. */
  each<T>(facts: Facts, make: Make<T>, nowMs: () => number): T[] {
    const { limits } = this;
    const plan = this.#planOf(facts);
    const overrides = this.#overrides
      .matching(facts)
      ?.filter(({ untilMs }) => untilMs === Infinity || nowMs() < untilMs)
      .sort((a, b) => b.order - a.order);
    const results: T[] = [];
    for (let index = 0; index < limits.length; index++) {
      const applied = limits[index];
      const key = applied.keyOf(facts);
      if (key === null) continue;
      let numbers = plan === undefined ? applied.own : plan[index];
      const change = overrides && changeOf(overrides, applied.limit.name);
      if (change !== undefined) numbers = applied.resolve(over(numbers, change));
      let view = numbers.view === undefined ? null : applied.viewOf(numbers);
      if (view !== null && applied.limit.resetAt !== undefined) view = applied.withResetAt(view, facts);
      const result = make(applied, key, view, facts);
      if (result !== undefined) results.push(result);
    }
    return results;
  }
}

function changeOf(lastFirst: readonly Override[], name: string): Numbers | undefined {
  return lastFirst.find(({ numbers }) => numbers.has(name))?.numbers.get(name);
}
