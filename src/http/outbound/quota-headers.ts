// What a response says of its sender's limits. Headers are input: whatever makes no sense counts as not sent.
import ms from 'ms';
import { type Dictionary, type List, parseDictionary, parseList } from 'structured-headers';
import { wallMs } from '../../clock/timers.js';

export interface Quota {
  readonly remaining: number;
  readonly resetMs: number | undefined;
  readonly limit?: number | undefined;
  /** It comes back evenly, and the reset is when it is full. */
  readonly refills?: boolean;
  /** Or else something of which a call takes an unknown amount, such as tokens. */
  readonly countsCalls: boolean;
}

export interface Notice {
  /** The request was turned away for its rate, and was not carried out. */
  readonly isRefusal: boolean;
  readonly retryAfterMs: number | undefined;
  readonly quotas: readonly Quota[];
}

/** A reset is a point in Unix time if it is at least this, in seconds or in milliseconds. */
const LEAST_UNIX_SECONDS = 1e9;
const DURATION = /^(?:\d+(?:\.\d+)?(?:ms|s|m|h))+$/;
const ANTHROPIC_UNITS = ['requests', 'tokens', 'input-tokens', 'output-tokens'];

/** The names of the remaining count, the reset and the limit, and whether it refills. */
const NAMED_QUOTAS = [
  ['ratelimit-*', false],
  ['x-ratelimit-*', false],
  ['x-ratelimit-*-requests', true],
  ['x-ratelimit-*-tokens', true],
  ...ANTHROPIC_UNITS.map((unit) => [`anthropic-ratelimit-${unit}-*`, true] as const),
].map(([pattern, refills]) => ({
  names: ['remaining', 'reset', 'limit'].map((part) => `${pattern}`.replace('*', part)),
  refills: refills === true,
  countsCalls: !`${pattern}`.includes('tokens'),
}));

function countOf(value: unknown): number | undefined {
  if (typeof value === 'number') return value >= 0 ? value : undefined;
  return typeof value === 'string' && /^\d+(?:\.\d+)?$/.test(value) ? Number(value) : undefined;
}

function msOfSeconds(value: unknown): number | undefined {
  const seconds = countOf(value);
  return seconds && seconds * 1000;
}

/** `Date.parse` finds a date in nearly any text, and takes one with no zone for local time. */
function timeOf(text: string | null): number | undefined {
  if (text === null || !/\d\d:\d\d:\d\d/.test(text)) return undefined;
  return Date.parse(/ \d{4}$/.test(text) ? `${text} GMT` : text) || undefined;
}

function resetMsOf(text: string | null, nowMs: number): number | undefined {
  if (text === null) return undefined;
  if (DURATION.test(text))
    return text.split(/(?<=[a-z])(?=\d)/).reduce((sum, part) => sum + ms(part.slice(-99) as ms.StringValue), 0);
  const count = countOf(text);
  if (count !== undefined && count < LEAST_UNIX_SECONDS) return count * 1000;
  const atMs = count === undefined ? timeOf(text) : count * (count < LEAST_UNIX_SECONDS * 1000 ? 1000 : 1);
  return atMs === undefined ? undefined : Math.max(0, atMs - nowMs);
}

function structured<Field extends List | Dictionary>(parse: (text: string) => Field, text: string | null) {
  try {
    return text === null ? undefined : parse(text);
  } catch {
    return undefined;
  }
}

/** The IETF's field is a dictionary in draft 7, and a list from draft 8 on. Draft 12 has other letters. */
function ietfQuotas(headers: Headers): Quota[] {
  const items = structured(parseList, headers.get('ratelimit'));
  if (items === undefined) {
    const fields = structured(parseDictionary, headers.get('ratelimit'));
    const remaining = countOf(fields?.get('remaining')?.[0]);
    const resetMs = msOfSeconds(fields?.get('reset')?.[0]);
    return remaining === undefined ? [] : [{ remaining, resetMs, countsCalls: true }];
  }
  const policies = structured(parseList, headers.get('ratelimit-policy')) ?? [];
  const units = new Map(policies.map(([name, parameters]) => [`${name}`, `${parameters.get('qu') ?? 'requests'}`]));
  return items.flatMap(([name, parameters]) => {
    const [left, unit] = [countOf(parameters.get('r') ?? parameters.get('a')), units.get(`${name}`) ?? 'requests'];
    // The last permit was this request's own, and is free again.
    if (left === undefined || unit === 'concurrent-requests') return [];
    const remaining = Math.floor(left / (countOf(parameters.get('c')) || 1));
    const resetMs = msOfSeconds(parameters.get('t') ?? parameters.get('w'));
    return { remaining, resetMs, countsCalls: unit === 'requests' };
  });
}

function quotasOf(headers: Headers, dateMs: number | undefined): Quota[] {
  // `Date` has whole seconds, so this machine's clock is the finer where the two agree.
  const nowMs = dateMs === undefined || (wallMs() >= dateMs && wallMs() < dateMs + 1000) ? wallMs() : dateMs;
  const named = NAMED_QUOTAS.flatMap(({ names: [left, reset, limit], refills, countsCalls }): Quota | [] => {
    const remaining = countOf(headers.get(left));
    if (remaining === undefined) return [];
    const resetMs = msOfSeconds(headers.get(`${reset}-after`)) ?? resetMsOf(headers.get(reset), nowMs);
    return { remaining, resetMs, limit: countOf(headers.get(limit)), refills, countsCalls };
  });
  return [...ietfQuotas(headers), ...named];
}

export function noticeOf({ status, headers }: Response): Notice {
  const dateMs = timeOf(headers.get('date'));
  // What a cache has kept says nothing of now.
  const quotas = countOf(headers.get('age')) ? [] : quotasOf(headers, dateMs);
  const retryAtMs = timeOf(headers.get('retry-after'));
  const retryAfterMs =
    countOf(headers.get('retry-after-ms')) ??
    msOfSeconds(headers.get('retry-after')) ??
    (retryAtMs && Math.max(0, retryAtMs - (dateMs ?? wallMs())));
  const saysWhen = retryAfterMs !== undefined || quotas.some(({ remaining, resetMs }) => remaining < 1 && resetMs);
  const isRefusal = status === 429 || ((status === 403 || status === 503) && saysWhen);
  return { isRefusal, retryAfterMs: isRefusal ? retryAfterMs : undefined, quotas };
}
