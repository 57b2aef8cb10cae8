// `check` and `usage`.
import { distance } from 'fastest-levenshtein';
import type { View } from '../../model/spec.js';
import { factsNamed } from '../../policy/changes.js';
import type { Numbers } from '../../policy/definition.js';
import { PartialFacts } from '../../policy/facts.js';
import { hintAmong } from '../../policy/source.js';
import { over, Version } from '../../policy/version.js';
import { keyOfAddress, type Request, usageError } from './arguments.js';
import { nextCallText, type State, stateOf } from './keys.js';
import { modelOf, type Place, readPolicy, withCounts } from './place.js';
import { type Column, durationText, numberText, quoted, type Result, table, windowText } from './text.js';

const MOST_FACTS_COMPARED = 200;

export function limitText({ limit, capacity }: Numbers): string {
  if (typeof limit !== 'number') return 'unlimited';
  return numberText(limit) + (capacity === undefined ? '' : ` (${numberText(capacity)} at once)`);
}

export function check({ operands }: Request): Result {
  const policy = readPolicy(operands.FILE);
  const { limits, plans, overrides } = policy;
  const rows = limits.map(({ name, spec, per, when, isShadow, numbers }) => ({
    ...{ name, algorithm: spec.kind, windowMs: spec.windowMs, calendar: spec.calendar, per, shadow: isShadow },
    when: Object.fromEntries(when.map(({ fact, values }) => [fact, values])),
    ...numbers,
    plans: Object.fromEntries([...plans].map(([plan, changes]) => [plan, over(numbers, changes.get(name))])),
  }));
  type Row = (typeof rows)[number];
  const notesOf = ({ when, shadow }: Row) => [
    ...Object.entries(when).map(([fact, values]) => `${quoted(fact)} ${values.map(quoted).join(' or ')}`),
    ...(shadow ? ['in shadow'] : []),
  ];
  const text = table<Row>(
    [
      ['LIMIT', 'left', ({ name }) => quoted(name)],
      ['ALGORITHM', 'left', ({ algorithm }) => algorithm],
      ['WINDOW', 'right', windowText],
      ['PER', 'left', ({ per }) => per.join(', ') || 'all'],
      [plans.size > 0 ? 'NO PLAN' : 'NUMBER', 'right', limitText],
      ...[...plans.keys()].map((plan): Column<Row> => [quoted(plan), 'right', (row) => limitText(row.plans[plan])]),
      ['NOTES', 'left', (row) => notesOf(row).join(', ')],
    ],
    rows,
  );
  const ended = overrides.filter(({ untilMs }) => untilMs <= Date.now()).length;
  const summary = `The policy is valid. Overrides: ${numberText(overrides.length)}${ended > 0 ? `, of which ${numberText(ended)} ended` : ''}.`;
  const facts = [...factsNamed(policy)].sort();
  const needs = `The app must give these facts, or requests fail: ${facts.map(quoted).join(', ') || 'none'}.`;
  const data = { limits: rows, facts, overrides: overrides.length, endedOverrides: ended };
  return { data, text: `${text}\n\n${summary}\n${needs}`, note: lookalikesAmong(facts) };
}

function lookalikesAmong(facts: readonly string[]): string | undefined {
  const few = facts.slice(0, MOST_FACTS_COMPARED);
  const isAlike = (fact: string, other: string) =>
    fact < other && distance(fact, other) <= Math.min(2, fact.length / 3);
  const pairs = few.flatMap((fact) => few.filter((other) => isAlike(fact, other)).map((other) => [fact, other]));
  const text = pairs.map((pair) => pair.map(quoted).join(' and ')).join('; ');
  return pairs.length > 0 ? `These facts look alike, and one may be a typo: ${text}.` : undefined;
}

/** Nothing after the sign stands for null. */
function parseFacts(words: readonly string[], known: readonly string[]): Record<string, string | null> {
  const entries = words.map((word) => {
    const [, name, value] = /^([^=]+)=(.*)$/s.exec(word) ?? [];
    if (name === undefined) throw usageError(`A fact is written as in tenant=acme, and not as ${quoted(word)}.`);
    if (!known.includes(name)) throw usageError(`The policy has no fact ${quoted(name)}. ${hintAmong(name, known)}`);
    return [name, name === 'ip' && value !== '' ? keyOfAddress(value) : value || null];
  });
  return Object.fromEntries(entries);
}

export async function usage(place: Place, { rest }: Request): Promise<Result> {
  const { policy } = place;
  if (policy === undefined) throw usageError('usage needs --policy.');
  const absent = new Set<string>();
  const facts = new PartialFacts(parseFacts(rest, [...factsNamed(policy)]), (name) => absent.add(name));
  const met = new Version(policy, (limit) => modelOf(limit)).each(
    facts,
    ({ limit, own }, key, view) => ({
      limit,
      key,
      view: view === null ? undefined : ({ ...own.view, ...withoutGaps(view) } as View),
    }),
    Date.now,
  );
  const rows: ({ name: string; key: string; limit: number | undefined; shadow: boolean } & Partial<State>)[] = [];
  for (const { limit, key, view } of met) {
    if (limit.spec.adaptive && 'redis' in place) continue;
    const state = view && (await withCounts(place, limit.name, (store) => stateOf(store, key, view)));
    rows.push({ name: limit.name, key: `${key}`, limit: view?.limit, shadow: limit.isShadow, ...state });
  }
  const text = table(
    [
      ['LIMIT', 'left', ({ name }) => quoted(name)],
      ['USED', 'right', ({ used }) => numberText(used)],
      ['OF', 'right', ({ capacity }) => (capacity === undefined ? 'unlimited' : numberText(capacity))],
      ['ALL BACK IN', 'right', ({ resetAfterMs = 0 }) => durationText(resetAfterMs)],
      ['NEXT CALL', 'left', ({ cause, shadow }) => nextCallText({ cause }) + (cause && shadow ? ', in shadow' : '')],
      ['KEY', 'left', ({ key }) => quoted(key)],
    ],
    rows,
  );
  const note = absent.has('plan') ? 'These are the numbers of no plan. For those of one, add plan=NAME.' : undefined;
  const others = [...absent].filter((name) => name !== 'plan').map(quoted);
  const leftOut = others.length > 0 ? `\nNot given, so whatever depends on it is left out: ${others.join(', ')}.` : '';
  return { data: rows, text: (rows.length > 0 ? text : 'These facts meet no limit.') + leftOut, note };
}

function withoutGaps(view: View | undefined): object {
  return Object.fromEntries(Object.entries(view ?? {}).filter(([, value]) => value !== undefined));
}
