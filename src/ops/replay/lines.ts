// From a line of a log to a time and facts: nginx's and Apache's common and combined formats, or JSON.
import { MAX_TIME_MS } from '../../model/input.js';

export interface Entry {
  readonly timeMs: number;
  readonly facts: Record<string, unknown>;
}

/** After any name of a virtual host: the address, user, time, and a request that may be garbage. */
const COMMON = /^(?:\S+ )??(\S+) - (.*?) \[([^\]]{20,30})\] "(?:([A-Za-z-]+) ([^ "]+))?/;
const COMMON_TIME = /^(\d\d?)\/([A-Za-z]{3})\/(\d{4}):(\d\d:\d\d:\d\d(?:\.\d+)?) ?([+-]\d{4})$/;
const ISO_TIME = /^\d{4}-\d\d-\d\d[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?( ?(?:Z|[+-]\d\d:?\d\d))?$/i;
/** As seconds this is in the year 5138, and as milliseconds in 1973. */
const LEAST_UNIX_MS = 1e11;

function parseTimeMs(given: unknown): number {
  const text = `${given}`.trim();
  if (/^\d+(?:\.\d+)?$/.test(text)) return Number(text) * (Number(text) < LEAST_UNIX_MS ? 1000 : 1);
  const iso = ISO_TIME.exec(text);
  // With no zone it is taken for UTC, so that every machine gives one result.
  if (iso !== null) return Date.parse(iso[1] ? text : `${text}Z`);
  const [, day, month, year, time, zone] = COMMON_TIME.exec(text) ?? [];
  return day === undefined ? Number.NaN : Date.parse(`${day} ${month} ${year} ${time} ${zone}`);
}

export class LineParser {
  /** Most lines have the second of the one before. */
  #last: { given: unknown; timeMs: number } = { given: undefined, timeMs: Number.NaN };

  /** Text says why the line cannot be read. */
  parse(line: string): Entry | string {
    if (line[0] === '{') return this.#parseJson(line);
    if (line[0] === '[') return 'it begins a list, and a JSON log has one object on each line';
    const match = COMMON.exec(line);
    if (match === null)
      return line.includes('\0') ? 'it is not UTF-8 text' : 'it is neither JSON nor in the common or combined format';
    const user = match[2] === '-' ? null : match[2];
    return this.#entry(match[3], { ip: match[1], method: match[4] ?? null, path: match[5] ?? null, user });
  }

  #parseJson(line: string): Entry | string {
    let facts: Record<string, unknown>;
    try {
      facts = JSON.parse(line);
    } catch {
      return 'it is not one whole JSON object';
    }
    return facts.time === undefined ? 'it has no "time"' : this.#entry(facts.time, facts);
  }

  #timeMsOf(given: unknown): number {
    // As `toISOString` writes it.
    if (typeof given === 'string' && given[19] === '.' && given.endsWith('Z'))
      return this.#timeMsOf(given.slice(0, 19)) + Math.floor(1000 * Number(given.slice(19, -1)) + 1e-6);
    if (given !== this.#last.given)
      this.#last = { given, timeMs: typeof given === 'object' ? Number.NaN : parseTimeMs(given) };
    return this.#last.timeMs;
  }

  #entry(given: unknown, facts: Entry['facts']): Entry | string {
    const timeMs = this.#timeMsOf(given);
    if (timeMs >= 0 && timeMs <= MAX_TIME_MS) return { timeMs, facts };
    return 'its time is neither as in 2026-03-01T12:00:00Z nor Unix seconds or milliseconds';
  }
}
