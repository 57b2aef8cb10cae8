// Where days, weeks, months and years end in a time zone. It is slow, so callers keep the answer until it has passed.
import { DAY_MS } from '../model/input.js';
import type { Calendar } from '../model/spec.js';

const formats = new Map<string, Intl.DateTimeFormat>();

/** Throws a `RangeError` for a zone that `Intl` does not know. */
export function dateFormatFor(timeZone: string): Intl.DateTimeFormat {
  const format =
    formats.get(timeZone) ??
    new Intl.DateTimeFormat('en-US', { timeZone, year: 'numeric', month: 'numeric', day: 'numeric' });
  formats.set(timeZone, format);
  return format;
}

/** The zone's date at this instant, as that date's midnight in UTC. */
function dateAt(format: Intl.DateTimeFormat, timeMs: number): Date {
  const parts = Object.fromEntries(format.formatToParts(timeMs).map(({ type, value }) => [type, Number(value)]));
  return new Date(Date.UTC(parts.year, parts.month - 1, parts.day));
}

const FIRST_DATE_OF_NEXT: Record<Calendar['unit'], (date: Date) => number> = {
  day: (date) => date.getTime() + DAY_MS,
  week: (date) => date.getTime() + (7 - ((date.getUTCDay() + 6) % 7)) * DAY_MS,
  month: (date) => Date.UTC(date.getUTCFullYear(), date.getUTCMonth() + 1),
  year: (date) => Date.UTC(date.getUTCFullYear() + 1, 0),
};

/**
 * The first instant after `nowMs` whose date lies in a later period. It is searched for, not worked out from an offset,
 * so a midnight or a whole day that the zone skips needs no care.
 */
export function periodEndMs({ unit, timeZone }: Calendar, nowMs: number): number {
  const format = dateFormatFor(timeZone);
  const nextDateMs = FIRST_DATE_OF_NEXT[unit](dateAt(format, nowMs));
  // No zone is a whole day from UTC.
  let beforeMs = Math.max(Math.floor(nowMs), nextDateMs - DAY_MS);
  let afterMs = nextDateMs + DAY_MS;
  while (afterMs - beforeMs > 1) {
    const middleMs = Math.floor((beforeMs + afterMs) / 2);
    if (dateAt(format, middleMs).getTime() >= nextDateMs) afterMs = middleMs;
    else beforeMs = middleMs;
  }
  return afterMs;
}

/** Whether two calendars name one zone, as 'UTC' and 'Etc/UTC' do. */
export function isSameZone(first: Calendar, second: Calendar): boolean {
  const canonical = ({ timeZone }: Calendar) => new Intl.DateTimeFormat('en', { timeZone }).resolvedOptions().timeZone;
  return canonical(first) === canonical(second);
}
