// What a policy's file says, checked. It makes no limiter.
import { parseCapacity, parseLimiterOptions } from '../limiters/options.js';
import { ALGORITHMS } from '../model/algorithms.js';
import { MAX_COUNT, MAX_WAIT_MS, parseCount, parseDuration, parseFlag } from '../model/input.js';
import type { Kind, Spec } from '../model/spec.js';
import { type Condition, parseWhen } from './conditions.js';
import { parseSource, shown, type Tokens, type Value } from './source.js';

/** What a plan or an override leaves out is that of the one below it. */
export interface Numbers {
  readonly limit: number | 'unlimited' | undefined;
  readonly capacity: number | undefined;
}

export interface Limit {
  readonly name: string;
  readonly spec: Spec;
  /** For its factory. */
  readonly options: Readonly<Record<string, unknown>>;
  /** All that cannot change while it runs. */
  readonly shape: string;
  readonly numbers: Numbers;
  /** The most that any plan or override asks of it. */
  readonly highestLimit: number;
  /** Empty for one count of all. */
  readonly per: readonly string[];
  readonly cost: number | string | undefined;
  readonly resetAt: string | undefined;
  readonly when: readonly Condition[];
  readonly isShadow: boolean;
}

export interface Override {
  readonly order: number;
  readonly when: readonly Condition[];
  /** By the name of a limit. */
  readonly numbers: ReadonlyMap<string, Numbers>;
  readonly untilMs: number;
}

export interface Definition {
  readonly limits: readonly Limit[];
  readonly plans: ReadonlyMap<string, ReadonlyMap<string, Numbers>>;
  readonly overrides: readonly Override[];
}

const SECTIONS = ['limits', 'plans', 'overrides', '$schema'];
const OWN_FIELDS = ['algorithm', 'per', 'cost', 'when', 'shadow'];
const COMMON_OPTIONS = ['limit', 'maxKeys', 'whenFull', 'maxWaiting', 'track'];
const DURATIONS = ['window', 'blockFor'];
/** Each reserves address space. */
const MOST_LIMITS = 200;
/** A sliding log's room cannot grow while it runs, so it starts with some to spare. */
const LEAST_LOG_ROOM = 64;
const FACT = /^[a-z_][\w.-]*$/i;
const TIME = /^(\d{4}-\d\d-\d\d)(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)? ?(?:Z|[+-]\d\d:?\d\d))?$/i;

/** A limit before its plans and overrides are known. */
interface Draft {
  readonly name: string;
  readonly kind: Kind;
  readonly value: Value;
  readonly fields: Map<string, Value>;
  readonly numbers: Numbers;
  highestLimit: number;
}

/** As `parseCount` takes it, also from 1_000_000 and 1e6. */
function countIn(value: Value): unknown {
  const text = value.text('a whole number');
  return /^\d[\d_]*(?:\.\d+)?e\+?\d+$|^\d[\d_]*$/i.test(text) ? Number(text.replaceAll('_', '')) : text;
}

function factIn(value: Value): string {
  const name = value.text('the name of a fact');
  return FACT.test(name) ? name : value.fail(`${shown(name)} is not the name of a fact. For several, write [a, b].`);
}

function numbersIn(kind: Kind, limit: Value | undefined, capacity: Value | undefined): Numbers {
  const { mostLimit, limitAdvice = '', capacityOption = '' } = ALGORITHMS[kind];
  const count = limit && countIn(limit);
  return {
    limit:
      `${count}`.toLowerCase() === 'unlimited'
        ? 'unlimited'
        : limit?.checked(() => parseCount('limit', count, 0, mostLimit, `, or unlimited${limitAdvice}`)),
    capacity: capacity?.checked(() => parseCapacity(kind, { [capacityOption]: countIn(capacity) })),
  };
}

function draftOf(name: string, value: Value): Draft {
  const expected = 'a limit, as in { algorithm: tokenBucket, limit: 20, window: 1s, per: ip }';
  const algorithm = value.entries(expected).get('algorithm');
  const kinds = Object.keys(ALGORITHMS) as Kind[];
  const { options, viewOptions, capacityOption = '' } = ALGORITHMS[algorithm?.oneOf('an algorithm', kinds) ?? kinds[0]];
  const kind = algorithm?.text('') as Kind | undefined;
  const own = kind === undefined ? kinds.flatMap((each) => ALGORITHMS[each].options) : options;
  const names = [...new Set([...OWN_FIELDS, ...COMMON_OPTIONS, ...own, ...viewOptions])];
  const what = `a field of ${kind === undefined ? 'a limit' : `a ${kind}`}`;
  const fields = value.entries(expected, { what, names: names.filter((each) => each !== 'restore') });
  const needs = { algorithm: kinds.join(', '), limit: 'a number', per: 'a fact such as ip or tenant, or all' };
  for (const [field, hint] of Object.entries(needs))
    if (!fields.has(field)) value.fail(`The limit ${shown(name)} needs ${field}: ${hint}.`, true);
  const numbers = numbersIn(kind as Kind, fields.get('limit'), fields.get(capacityOption));
  return { name, kind: kind as Kind, value, fields, numbers, highestLimit: Number(numbers.limit) || 0 };
}

function changesIn(given: Value, drafts: ReadonlyMap<string, Draft>, limitNames: readonly string[]) {
  const changes = new Map<string, Numbers>();
  const known = { what: 'a limit of this policy', names: limitNames };
  for (const [name, value] of given.entries('limits and their numbers, as in { requests: 600 }', known)) {
    const draft = drafts.get(name) as Draft;
    const { capacityOption } = ALGORITHMS[draft.kind];
    const names = capacityOption ? ['limit', capacityOption] : ['limit'];
    const fields =
      value.raw instanceof Map ? value.entries('', { what: 'a number that can differ', names }) : undefined;
    const numbers = numbersIn(draft.kind, fields ? fields.get('limit') : value, fields?.get(capacityOption ?? ''));
    draft.highestLimit = Math.max(draft.highestLimit, Number(numbers.limit) || 0);
    changes.set(name, numbers);
  }
  return changes;
}

function optionIn(name: string, value: Value): unknown {
  if (name === 'adaptive' && value.raw instanceof Map) return Object.fromEntries(value.raw);
  const text = value.text(`a value for ${name}`);
  if (!DURATIONS.includes(name)) return /^(?:true|false)$/i.test(text) ? text.toLowerCase() : countIn(value);
  if (/^[\d.]+$/.test(text)) value.fail(`A duration needs a unit, as in ${text}s or ${text} min.`);
  return value.checked(() => parseDuration(name, text, 0, MAX_WAIT_MS));
}

function limitOf({ name, kind, value, fields, numbers, highestLimit }: Draft, planNames: readonly string[]): Limit {
  const { keepsEntries, mostLimit, capacityOption } = ALGORITHMS[kind];
  const fixed = [...fields].filter(([field]) => ![...OWN_FIELDS, 'resetAt', 'limit', capacityOption].includes(field));
  const given = Object.fromEntries(fixed.map(([field, each]) => [field, optionIn(field, each)]));
  if (Number(given.maxLimit) < highestLimit)
    fields.get('maxLimit')?.fail(`maxLimit is less than the highest limit that is asked, ${highestLimit}.`);
  const logRoom = Math.min(mostLimit, Math.max(LEAST_LOG_ROOM, 2 ** Math.ceil(Math.log2(2 * highestLimit))));
  const options = {
    ...(keepsEntries && { maxLimit: logRoom }),
    ...given,
    ...(capacityOption && { [capacityOption]: numbers.capacity }),
    name,
    // For a caller of the limiter itself, and for one that waits while the limit is lifted.
    limit: numbers.limit !== 'unlimited' ? numbers.limit : keepsEntries ? (given.maxLimit ?? logRoom) : mostLimit,
  };
  const spec = specOf(kind, options, value, fields);
  const [per, cost, resetAt, when, shadow] = ['per', 'cost', 'resetAt', 'when', 'shadow'].map((each) =>
    fields.get(each),
  );
  const facts = (per as Value).list().map(factIn);
  if (facts.length === 0 || (facts.length > 1 && facts.includes('all'))) per?.fail('Expected facts, or all alone.');
  const isFixedCost = cost !== undefined && !FACT.test(cost.text('a number, or the name of a fact'));
  return {
    ...{ name, spec, options, numbers, highestLimit },
    shape: JSON.stringify({ ...spec, ...(keepsEntries && { ringLength: given.maxLimit, maxKeys: given.maxKeys }) }),
    per: facts[0] === 'all' ? [] : facts,
    cost: isFixedCost ? cost.checked(() => parseCount('cost', countIn(cost), 0, MAX_COUNT)) : cost && factIn(cost),
    resetAt: resetAt && factIn(resetAt),
    when: when ? parseWhen(when, planNames) : [],
    isShadow: shadow?.checked(() => parseFlag('shadow', optionIn('shadow', shadow))) ?? false,
  };
}

function specOf(kind: Kind, options: object, limit: Value, fields: Map<string, Value>): Spec {
  try {
    return parseLimiterOptions(kind, options, undefined).spec;
  } catch (error) {
    const { message } = error as Error;
    const [, option = '', isMissing] = /^Invalid (?:\w+ of )?(\w+): (undefined)?/.exec(message) ?? [];
    return (fields.get(option) ?? limit).fail(isMissing ? `A ${kind} needs ${option}.` : message);
  }
}

function timeMsIn(value: Value): number {
  const text = value.text('a time');
  const day = TIME.exec(text)?.[1];
  // `Date.parse` takes the 30th of February for a day in March.
  const timeMs = day !== undefined && new Date(day).toJSON()?.startsWith(day) ? Date.parse(text) : Number.NaN;
  if (Number.isNaN(timeMs)) value.fail('Expected a date, or a time with its zone, as in 2027-03-01T00:00:00Z.');
  return timeMs;
}

/** Throws an error that names the file, line and column. */
export function parseDefinition(tokens: Tokens): Definition {
  const root = parseSource(tokens);
  const expected = 'limits, and then any plans and overrides';
  // Names that begin with x- are for anchors.
  const names = [...SECTIONS, ...[...root.entries(expected).keys()].filter((name) => name.startsWith('x-'))];
  const sections = root.entries(expected, { what: 'a section', names });
  const limits = sections.get('limits');
  if (!limits?.raw) return (limits ?? root).fail('The policy has no limits. For none at all, write limits: {}.');
  const entries = [...limits.entries('limits by their names')];
  if (entries.length > MOST_LIMITS) limits.fail(`A policy has at most ${MOST_LIMITS} limits.`);
  const drafts = new Map(entries.map(([name, value]) => [name, draftOf(name, value)]));
  const limitNames = [...drafts.keys()];

  const planEntries = [...(sections.get('plans')?.entries('plans by their names') ?? [])];
  const plans = new Map(planEntries.map(([name, value]) => [name, changesIn(value, drafts, limitNames)]));
  const planNames = [...plans.keys()];
  const listed = sections.get('overrides');
  const overrides = (listed?.raw ? listed.list() : []).map((value, order): Override => {
    const example = 'an override, as in { when: { tenant: acme }, limits: { requests: 2000 } }';
    const fields = value.entries(example, { what: 'a field of an override', names: ['when', 'limits', 'until'] });
    const [when, changes, until] = [fields.get('when'), fields.get('limits'), fields.get('until')];
    if (when === undefined || !changes?.raw) return value.fail(`Expected ${example}.`);
    const numbers = changesIn(changes, drafts, limitNames);
    return { order, when: parseWhen(when, planNames), numbers, untilMs: until ? timeMsIn(until) : Infinity };
  });
  return { limits: [...drafts.values()].map((draft) => limitOf(draft, planNames)), plans, overrides };
}
