// A `when`, and an index that finds the overrides of a request in the same time however many there are.
import ipaddr from 'ipaddr.js';
import { parseSubnetBits } from '../http/addresses/client-key.js';
import type { Facts } from './facts.js';
import { routesOf } from './paths.js';
import { shown, type Value } from './source.js';

/** Stands for a fact that is null. No other text is this one. */
const NONE = '\0';
const METHODS = /^[A-Z][A-Z-]*$/;

export interface Condition {
  readonly fact: string;
  /** As the file has them. */
  readonly values: readonly string[];
  /** A fact that matches is one of these, or for an address or a path, begins with one. */
  readonly starts: readonly string[];
  /** With `isStrict`, a path has to match however a router reads it. */
  matches(facts: Facts, neededBy: string, isStrict: boolean): boolean;
}

function bitsOf(address: ipaddr.IPv4 | ipaddr.IPv6): string {
  return address.toByteArray().reduce((bits, byte) => bits + (256 + byte).toString(2).slice(1), address.kind()[3]);
}

function textOf(facts: Facts, fact: string, neededBy: string): string {
  if (fact === 'path') return facts.paths(neededBy)?.[0] ?? NONE;
  const key = facts.key(fact, neededBy);
  if (key === null || fact !== 'ip') return key === null ? NONE : `${key}`;
  const address = /^<ip:([\da-f:.]+)[/>]/.exec(`${key}`)?.[1];
  return address !== undefined && ipaddr.isValid(address) ? bitsOf(ipaddr.parse(address)) : '';
}

/** An IPv6 client is known only by its subnet. */
function networkOf(value: Value, text: string): string {
  const isWhole = !/^[\d.]+(\/|$)/.test(text) || ipaddr.IPv4.isValidFourPartDecimal(text.split('/')[0]);
  if (!isWhole || !(ipaddr.isValidCIDR(text) || ipaddr.isValid(text)))
    value.fail(`${shown(text)} is neither an address nor a subnet such as 10.0.0.0/8.`);
  const [address, bits] = text.includes('/') ? ipaddr.parseCIDR(text) : [ipaddr.process(text), Infinity];
  return bitsOf(address).slice(0, 1 + Math.min(bits, parseSubnetBits(undefined)));
}

function methodsOf(value: Value, text: string): string[] {
  const method = text.toUpperCase();
  if (!METHODS.test(method)) value.fail(`${shown(text)} is not a method. For several, write [GET, POST].`);
  return method === 'GET' ? [method, 'HEAD'] : [method];
}

function parseCondition(fact: string, given: Value): Condition {
  const items = given.list();
  if (items.length === 0) given.fail('An empty list matches nothing.');
  const texts = items.filter(({ raw }) => raw !== null).map((item) => [item, item.text('a value or a list')] as const);
  const nulls = texts.length < items.length ? [NONE] : [];
  const values = [...texts.map(([, text]) => text), ...nulls.map(() => 'null')];
  if (fact === 'path') {
    const routes = texts.flatMap(([item, text]) => item.checked(() => routesOf(text)));
    const isRouted = (path: string) => routes.some(({ start, pattern }) => pattern?.test(path) ?? path === start);
    const matches = (facts: Facts, neededBy: string, isStrict: boolean) =>
      facts.paths(neededBy)?.[isStrict ? 'every' : 'some'](isRouted) ?? nulls.length > 0;
    return { fact, values, starts: [...routes.map(({ start }) => start), ...nulls], matches };
  }
  const starts = texts
    .flatMap(([item, text]) =>
      fact === 'ip' ? networkOf(item, text) : fact === 'method' ? methodsOf(item, text) : text,
    )
    .concat(nulls);
  const index = new StartIndex<true>(fact);
  for (const start of starts) index.add(start, true);
  return { fact, values, starts, matches: (facts, neededBy) => index.find(facts, neededBy) !== undefined };
}

/** Paths come last, since they take the longest. */
export function parseWhen(given: Value, planNames: readonly string[]): Condition[] {
  const entries = [...given.entries('facts and their values, as in { method: POST }')];
  if (entries.length === 0) given.fail('Expected at least one fact, as in { method: POST }.');
  for (const [fact, value] of entries)
    if (value.raw === null && !value.isWrittenNull) value.fail(`${shown(fact)} has no value.`, true);
  for (const plan of planNames.length > 0 ? (new Map(entries).get('plan')?.list() ?? []) : [])
    if (plan.raw !== null) plan.oneOf('a plan of this policy', planNames);
  const conditions = entries.map(([fact, value]) => parseCondition(fact, value));
  return conditions.sort((a, b) => Number(a.fact === 'path') - Number(b.fact === 'path'));
}

export function allMatch(when: readonly Condition[], facts: Facts, neededBy: string, isStrict: boolean): boolean {
  for (const condition of when) if (!condition.matches(facts, neededBy, isStrict)) return false;
  return true;
}

/** Items by the text that one fact has to have, or to begin with. */
class StartIndex<Item> {
  readonly #fact: string;
  readonly #items = new Map<string, Item[]>();
  /** Undefined if the whole text has to match. */
  readonly #lengths: Set<number> | undefined;

  constructor(fact: string) {
    this.#fact = fact;
    this.#lengths = fact === 'ip' || fact === 'path' ? new Set() : undefined;
  }

  add(start: string, item: Item): void {
    if (!this.#items.get(start)?.push(item)) this.#items.set(start, [item]);
    this.#lengths?.add(start.length);
  }

  find(facts: Facts, neededBy: string): readonly Item[] | undefined {
    const text = textOf(facts, this.#fact, neededBy);
    if (this.#lengths === undefined) return this.#items.get(text);
    let found: Item[] | undefined;
    for (const length of this.#lengths) {
      const items = length <= text.length ? this.#items.get(text.slice(0, length)) : undefined;
      if (items !== undefined) found = found?.concat(items) ?? items;
    }
    return found;
  }
}

export class OverrideIndex<Item extends { readonly when: readonly Condition[] }> {
  readonly #indexes: StartIndex<Item>[];

  /** Each goes under the condition that the fewest others share. */
  constructor(items: readonly Item[]) {
    const [byFact, counts] = [new Map<string, StartIndex<Item>>(), new Map<string, number>()];
    for (const { fact, starts } of items.flatMap(({ when }) => when))
      for (const start of starts) counts.set(`${fact} ${start}`, (counts.get(`${fact} ${start}`) ?? 0) + 1);
    const crowdOf = ({ fact, starts }: Condition) =>
      starts.reduce((most, start) => Math.max(most, counts.get(`${fact} ${start}`) ?? 0), 0);
    for (const item of items) {
      const { fact, starts } = item.when.reduce((best, other) => (crowdOf(other) < crowdOf(best) ? other : best));
      const index = byFact.get(fact) ?? new StartIndex<Item>(fact);
      byFact.set(fact, index);
      for (const start of starts) index.add(start, item);
    }
    this.#indexes = [...byFact.values()];
  }

  /** In no order. Undefined if there are none. */
  matching(facts: Facts): Item[] | undefined {
    let found: Item[] | undefined;
    for (const index of this.#indexes) {
      const candidates = index.find(facts, 'an override');
      if (candidates === undefined) continue;
      for (const item of candidates)
        if (allMatch(item.when, facts, 'an override', true) && !found?.push(item)) found = [item];
    }
    return found;
  }
}
