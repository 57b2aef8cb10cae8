// Checks on single values. Each failure names the thing, the value and what is accepted.
import { inspect } from 'node:util';
import { isDate } from 'node:util/types';
import ms from 'ms';
import { LimiterError } from './errors.js';

type Code = 'ERR_INVALID_OPTION' | 'ERR_INVALID_ARGUMENT';

const DIGITS = /^\s*\d{1,30}\s*$/;
const CAPITAL_M = /[\d\s]M\s*$/;
export const DAY_MS = 86_400_000;
/** Keeps a limit times the time, and a burst times a window, inside the kernel's 100 bits. */
export const MAX_COUNT = 1e12;
export const MAX_WAIT_MS = 36_525 * DAY_MS;
/** Past this, in the 46th century, a time plus the longest block would not be exact in the kernel. */
export const MAX_TIME_MS = 8e13;

/** Says only what an object or a text is. It is for a place where a secret, such as a key, may have been put. */
export function kindOf(value: unknown): unknown {
  if (!value || typeof value === 'number' || typeof value === 'boolean') return value;
  const type = Array.isArray(value) ? 'array' : typeof value;
  return { [inspect.custom]: () => (value instanceof Promise ? 'a promise' : `a value of type ${type}`) };
}

export function invalid(code: Code, name: string, value: unknown, accepted: string): LimiterError {
  const shown = inspect(value, { depth: 0, maxStringLength: 60, maxArrayLength: 5, breakLength: Infinity });
  return new LimiterError(code, `Invalid ${name}: ${shown}. Expected ${accepted}.`);
}

export function invalidOption(name: string, value: unknown, accepted: string): LimiterError {
  return invalid('ERR_INVALID_OPTION', name, value, accepted);
}

export function invalidArgument(name: string, value: unknown, accepted: string): LimiterError {
  return invalid('ERR_INVALID_ARGUMENT', name, value, accepted);
}

export function invalidKey(key: unknown): LimiterError {
  const hint = typeof key === 'object' && key !== null ? '. For an object or a Buffer, pass its text' : '';
  return invalidArgument('key', kindOf(key), `a string, a safe integer or a bigint${hint}`);
}

export function isKey(key: unknown): boolean {
  return typeof key === 'string' || key === undefined || typeof key === 'bigint' || Number.isSafeInteger(key);
}

export function checkKey(key: unknown): void {
  if (!isKey(key)) throw invalidKey(key);
}

/** Digits as a number, as an environment variable gives them. Anything else stays as it is. */
export function fromDigits(value: unknown): unknown {
  return typeof value === 'string' && DIGITS.test(value) ? Number(value) : value;
}

export function isCost(value: unknown): value is number {
  return Number.isInteger(value) && (value as number) >= 0;
}

export function parseCost(cost: unknown): number {
  if (cost === undefined) return 1;
  return isCost(cost) ? cost : parseCostText(cost);
}

function parseCostText(given: unknown): number {
  const cost = fromDigits(given);
  if (isCost(cost)) return cost;
  throw invalidArgument('cost', given, 'a whole number, 0 or more');
}

export function parseActualCost(given: unknown): number {
  const cost = fromDigits(given);
  if (isCost(cost) && cost <= MAX_COUNT) return cost;
  throw invalidArgument('actualCost', given, `a whole number from 0 to ${MAX_COUNT}`);
}

export function parseCount(name: string, value: unknown, least: number, most: number, why = ''): number {
  const count = fromDigits(value);
  if (typeof count === 'number' && Number.isInteger(count) && count >= least && count <= most) return count + 0;
  throw invalidOption(name, value, `a whole number from ${least} to ${most}${why}`);
}

export function parseDuration(
  name: string,
  value: unknown,
  leastMs: number,
  mostMs: number,
  code: Code = 'ERR_INVALID_OPTION',
): number {
  // `ms` reads bare digits as milliseconds, but whoever writes '20' too often means seconds.
  const hasUnit = typeof value === 'string' && /[a-z]/i.test(value);
  if (hasUnit && CAPITAL_M.test(value)) {
    throw invalid(code, name, value, "'m' or 'min' for minutes. For months, a fixedWindow takes calendar: 'month'");
  }
  const exactMs = hasUnit ? ms(value.trim() as ms.StringValue) : value;
  if (typeof exactMs === 'number' && exactMs >= 0) {
    const wholeMs = Math.round(exactMs);
    if (wholeMs >= leastMs && wholeMs <= mostMs) return wholeMs;
  }
  if (typeof value === 'string' && DIGITS.test(value)) {
    throw invalid(
      code,
      name,
      value,
      `a unit, as in '${value.trim()}ms' or '${value.trim()}s', or milliseconds as a number`,
    );
  }
  const range = `from ${leastMs} ms to ${ms(mostMs, { long: true })}`;
  const hint =
    hasUnit && /\dmo|\bmo/i.test(value) ? ". Months differ in length: a fixedWindow takes calendar: 'month'" : '';
  throw invalid(code, name, value, `milliseconds as a number, or text with a unit such as '15 min', ${range}${hint}`);
}

/** How long a block lasts that is given as a duration, or as the time at which it ends. */
export function parseBlockMs(given: unknown, clock: { nowMs(): number }): number {
  if (!isDate(given)) return parseDuration('duration', given, 0, MAX_WAIT_MS, 'ERR_INVALID_ARGUMENT');
  const durationMs = Math.max(0, Math.ceil(given.getTime() - clock.nowMs()));
  if (durationMs <= MAX_WAIT_MS) return durationMs;
  throw invalidArgument('end of a block', given, 'a Date within 100 years, or a duration');
}

/** `'true'` and `'false'` as booleans, as an environment variable gives them. Anything else stays as it is. */
export function fromBooleanText(value: unknown): unknown {
  return value === 'true' || value === 'false' ? value === 'true' : value;
}

/** Default false. */
export function parseFlag(name: string, value: unknown): boolean {
  return parseChoice(name, fromBooleanText(value), [false, true]);
}

/** The first choice is the default. */
export function parseChoice<const Choice>(name: string, value: unknown, choices: readonly Choice[]): Choice {
  if (value === undefined) return choices[0];
  if (choices.includes(value as Choice)) return value as Choice;
  throw invalidOption(name, value, choices.map((choice) => inspect(choice)).join(' or '));
}

export function parseName(value: unknown, code: Code): string {
  if (typeof value === 'string' && value !== '') return value;
  throw invalid(code, 'name', value, 'a string that is not empty');
}

/** False for what has no names of its own to check, and would pass for empty options: a promise, a Map, a signal. */
function isOptionsObject(value: unknown): value is Record<string, unknown> {
  if (typeof value !== 'object' || value === null || 'then' in value) return false;
  return value.constructor === Object || !(Symbol.iterator in value || value instanceof AbortSignal || isDate(value));
}

/** Checks that `options` is an object with no names but the known ones. */
export function parseOptions<const Name extends string>(
  owner: string,
  options: unknown,
  known: readonly Name[],
  code: Code = 'ERR_INVALID_OPTION',
): Partial<Record<Name, unknown>> {
  if (!isOptionsObject(options)) {
    const hint = typeof (options as PromiseLike<unknown> | null)?.then === 'function' ? '. Await it first' : '';
    throw invalid(code, `options of ${owner}`, kindOf(options), `an object with any of: ${known.join(', ')}${hint}`);
  }
  for (const name of Object.keys(options)) {
    if (!known.includes(name as Name))
      throw invalid(code, `option name for ${owner}`, name, `one of: ${known.join(', ')}`);
  }
  return options as Partial<Record<Name, unknown>>;
}
