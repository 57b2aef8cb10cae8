// From the options of a factory or of `update` to checked settings.

import { isUint8Array } from 'node:util/types';
import { dateFormatFor } from '../clock/calendar.js';
import { ALGORITHMS } from '../model/algorithms.js';
import {
  DAY_MS,
  fromBooleanText,
  invalidOption,
  kindOf,
  MAX_COUNT,
  MAX_WAIT_MS,
  parseChoice,
  parseCount,
  parseDuration,
  parseFlag,
  parseName,
  parseOptions,
} from '../model/input.js';
import type { Calendar, EngineChoice, Kind, Limits, Spec } from '../model/spec.js';
import { defaultMaxKeys, MAX_KEYS, mostKeys } from '../stores/memory/engine/geometry.js';

const MAX_WINDOW_MS = 366 * DAY_MS;
const MAX_SEGMENTS = 1000;
/** A segment is no shorter than the memory store's unit of time. */
const MAX_SEGMENTS_PER_MS = 64;

const USUAL_DAYS = { day: 1, week: 7, month: 30, year: 365 };

const COMMON_OPTIONS = ['limit', 'name', 'maxKeys', 'whenFull', 'clock', 'engine', 'maxWaiting', 'track'];

function parseLimit(kind: Kind, limit: unknown): number {
  const { mostLimit, limitAdvice } = ALGORITHMS[kind];
  return parseCount('limit', limit, 0, mostLimit, limitAdvice);
}

export function parseCapacity(kind: Kind, options: Record<string, unknown>, isNeeded = false): number | undefined {
  const name = ALGORITHMS[kind].capacityOption;
  return name && (isNeeded || options[name] !== undefined) ? parseCount(name, options[name], 0, MAX_COUNT) : undefined;
}

function parseMaxKeys(kind: Kind, ringLength: number, maxKeys: unknown): number {
  if (maxKeys === undefined) return defaultMaxKeys(kind, ringLength);
  const most = mostKeys(kind, ringLength);
  return parseCount('maxKeys', maxKeys, 1, most, most < MAX_KEYS ? ', which fills the 2 GiB a limiter can have' : '');
}

function parseSegments(windowMs: number, segments: unknown = 10): number {
  return parseCount('segments', segments, 1, Math.min(MAX_SEGMENTS, windowMs * MAX_SEGMENTS_PER_MS));
}

function parseCalendar({ calendar, timeZone, window, align }: Record<string, unknown>): Calendar | undefined {
  if (calendar === undefined) {
    if (timeZone === undefined) return undefined;
    throw invalidOption('timeZone', timeZone, "none, unless calendar is 'day', 'week', 'month' or 'year'");
  }
  const unit = parseChoice('calendar', calendar, ['day', 'week', 'month', 'year']);
  if (window !== undefined) throw invalidOption('window', window, 'none beside calendar, which takes its place');
  if (align !== undefined) throw invalidOption('align', align, 'none beside calendar, which takes its place');
  return { unit, timeZone: parseTimeZone(timeZone) };
}

function parseTimeZone(timeZone: unknown = 'UTC'): string {
  try {
    if (typeof timeZone === 'string' && dateFormatFor(timeZone)) return timeZone;
  } catch {}
  throw invalidOption('timeZone', timeZone, "an IANA name that this Node knows, such as 'America/New_York'");
}

function parseAdaptive(given: unknown, limit: number): Spec['adaptive'] {
  const adaptive = fromBooleanText(given);
  if (adaptive === undefined || adaptive === false) return undefined;
  if (adaptive === true) return { min: 1 };
  if (typeof adaptive !== 'object') throw invalidOption('adaptive', given, 'true, false or { min }');
  const { min = 1 } = parseOptions('adaptive', adaptive, ['min']);
  return { min: parseCount('min of adaptive', min, 1, Math.max(1, limit), ', the limit') };
}

function parseSnapshot(bytes: unknown): Uint8Array | undefined {
  if (bytes === undefined || isUint8Array(bytes)) return bytes;
  // Not the value itself, which may be a snapshot in another form, with the hash's secret in it.
  throw invalidOption('restore', kindOf(bytes), 'the Uint8Array or Buffer that snapshot() gave');
}

export function parseEngine(engine: unknown): EngineChoice {
  return parseChoice('engine', engine, ['auto', 'wasm', 'js']);
}

export function parseLimiterOptions(
  kind: Kind,
  given: unknown,
  sharedName: string | undefined,
): { spec: Spec; limits: Limits; clock: unknown; restore: Uint8Array | undefined } {
  const algorithm = ALGORITHMS[kind];
  const takes = (option: string) => algorithm.options.includes(option);
  const options = parseOptions(kind, given, [...COMMON_OPTIONS, ...algorithm.options]);
  const limit = parseLimit(kind, options.limit);
  const calendar = parseCalendar(options);
  let windowMs = calendar ? USUAL_DAYS[calendar.unit] * DAY_MS : 0;
  if (takes('window') && !calendar) windowMs = parseDuration('window', options.window, 1, MAX_WINDOW_MS);
  const capacity = parseCapacity(kind, options, algorithm.needsCapacity);
  const entryCount = algorithm.keepsEntries
    ? parseCount('maxLimit', options.maxLimit ?? limit, limit, algorithm.mostLimit)
    : 0;
  const ringLength = takes('segments') ? parseSegments(windowMs, options.segments) : entryCount;
  const name = options.name === undefined ? sharedName : parseName(options.name, 'ERR_INVALID_OPTION');
  const { blockFor = 0, maxWaiting = 10_000 } = options;

  const spec: Spec = {
    kind,
    name: name ?? 'default',
    isNamed: name !== undefined,
    windowMs,
    calendar,
    alignsToClock: parseChoice('align', options.align, ['first-request', 'clock']) === 'clock',
    ringLength,
    blockForMs: parseDuration('blockFor', blockFor, 0, MAX_WAIT_MS),
    adaptive: parseAdaptive(options.adaptive, limit),
    track: parseFlag('track', options.track) || undefined,
    evicts: parseChoice('whenFull', options.whenFull, ['deny', 'evict']) === 'evict',
    maxKeys: parseMaxKeys(kind, ringLength, options.maxKeys),
    isMaxKeysGiven: options.maxKeys !== undefined,
    maxWaiting: parseCount('maxWaiting', maxWaiting, 0, MAX_COUNT),
    engine: parseEngine(options.engine),
  };
  return { spec, limits: { limit, capacity }, clock: options.clock, restore: parseSnapshot(options.restore) };
}

export function parseEstimate(options: unknown): boolean {
  return options !== undefined && parseFlag('estimate', parseOptions('stats', options, ['estimate']).estimate);
}

/** The limit of an `update` or of a view, if one is given. */
export function parseChangedLimit({ kind, ringLength }: Spec, limit: unknown): number | undefined {
  if (limit === undefined) return undefined;
  if (!ALGORITHMS[kind].keepsEntries) return parseLimit(kind, limit);
  return parseCount('limit', limit, 0, ringLength, ', the maxLimit of this slidingLog');
}

export function parseUpdate(spec: Spec, given: unknown): Partial<Limits> {
  const { kind } = spec;
  const { capacityOption } = ALGORITHMS[kind];
  const options = parseOptions(`update of a ${kind}`, given, capacityOption ? ['limit', capacityOption] : ['limit']);
  const limit = parseChangedLimit(spec, options.limit);
  const capacity = parseCapacity(kind, options);
  return { ...(limit !== undefined && { limit }), ...(capacity !== undefined && { capacity }) };
}
