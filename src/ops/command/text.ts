// Text for a terminal. Keys come from clients, so nothing that could move the cursor or reorder a line gets through.
import type { Spec } from '../../model/spec.js';
import type { TrackedName } from '../../model/types.js';

const UNPRINTABLE = /(?!\n)[\p{C}\p{Zl}\p{Zp}]/gu;
/** Anything else is quoted, so that no key can pass for another, for a note or for a column. */
const PLAIN = /^[\w<][!#-[\]-~]*$/;
const TIME_UNITS = Object.entries({ d: 86_400_000, h: 3_600_000, m: 60_000, s: 1000, ms: 1 });

function escapeUnits(text: string): string {
  return text.replace(/[\s\S]/g, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`);
}

/** Within a JSON string the result means the same. */
export function printable(text: string): string {
  return text.replace(UNPRINTABLE, escapeUnits);
}

/** What was typed is shown in some messages, and a URL may have been put anywhere. */
export function withoutPasswords(text: string): string {
  return text.replace(/:\/\/.*@/gs, '://***@');
}

export function quoted(text: string): string {
  return PLAIN.test(text) ? text : printable(JSON.stringify(text));
}

export function keyText({ key, truncated }: TrackedName): string {
  return key === undefined ? '(no key)' : `${quoted(key)}${truncated ? ' (truncated)' : ''}`;
}

export function numberText(count: number | undefined): string {
  return count?.toLocaleString('en-US', { maximumFractionDigits: 0 }) ?? '-';
}

/** In its two largest units, such as `9m 58s`. */
export function durationText(durationMs: number): string {
  if (durationMs === 0) return '-';
  if (durationMs === Infinity) return 'never';
  const first = TIME_UNITS.findIndex(([, unitMs]) => durationMs >= unitMs);
  const parts = TIME_UNITS.slice(first, first + 2).map(([unit, unitMs], index) => {
    const count = Math.floor((index === 0 ? durationMs : durationMs % TIME_UNITS[first][1]) / unitMs);
    return count === 0 ? '' : count + unit;
  });
  return parts.join(' ').trim();
}

export function windowText({ calendar, windowMs }: Pick<Spec, 'calendar' | 'windowMs'>): string {
  return calendar?.unit ?? durationText(windowMs);
}

export interface Result {
  /** For `--json`. */
  readonly data: unknown;
  readonly text: string;
  /** For stderr, either way. */
  readonly note?: string | undefined;
}

export type Column<Row> = readonly [title: string, align: 'left' | 'right', cell: (row: Row) => string];

export function table<Row>(columns: readonly Column<Row>[], rows: readonly Row[]): string {
  const lines = [columns.map(([title]) => title), ...rows.map((row) => columns.map(([, , cell]) => cell(row)))];
  const widths = columns.map((_, column) => Math.max(...lines.map((cells) => cells[column].length)));
  const pad = (cell: string, column: number) =>
    columns[column][1] === 'left' ? cell.padEnd(widths[column]) : cell.padStart(widths[column]);
  return lines.map((cells) => cells.map(pad).join('  ').trimEnd()).join('\n');
}
