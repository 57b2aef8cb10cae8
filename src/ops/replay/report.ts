// A replay's result as text.
import { limitText } from '../command/policies.js';
import { numberText, quoted, table, windowText } from '../command/text.js';
import { MOST_LATE_MS } from './sorter.js';
import type { Trial } from './trial.js';

export interface Outcome {
  readonly requests: number;
  readonly refused: number;
  readonly unreadable: number;
  /** Where the first such line is, and why. */
  readonly firstUnreadable: string | undefined;
  readonly late: number;
  readonly from: string | undefined;
  readonly to: string | undefined;
  readonly limits: ReturnType<Trial['limits']>;
}

const LONGEST_KEY_SHOWN = 80;

function shareText(part: number, whole: number): string {
  return part === 0 ? '0' : `${numberText(part)} (${Number(((100 * part) / whole).toPrecision(2))}%)`;
}

function keyText(key: string): string {
  return quoted(key.slice(0, LONGEST_KEY_SHOWN)) + (key.length > LONGEST_KEY_SHOWN ? ' (truncated)' : '');
}

export function reportOf(outcome: Outcome, notes: readonly string[]): string {
  const { requests, refused, unreadable, firstUnreadable, late, from, to, limits } = outcome;
  const tested = limits.filter(({ untested }) => untested === undefined);
  const figures = table(
    [
      ['LIMIT', 'left', ({ name, shadow }) => quoted(name) + (shadow ? ' (shadow)' : '')],
      ['ALLOWS', 'right', (row) => `${limitText({ limit: row.limit, capacity: undefined })} / ${windowText(row)}`],
      ['REQUESTS', 'right', (row) => numberText(row.requests)],
      ['REFUSED', 'right', (row) => shareText(row.refused, row.requests)],
      ['KEYS', 'right', ({ keys }) => numberText(keys)],
      ['KEYS REFUSED', 'right', ({ refusedKeys, keys }) => shareText(refusedKeys, keys)],
      ['PEAK: MEDIAN', 'right', ({ peak }) => numberText(peak.median)],
      ['99%', 'right', ({ peak }) => numberText(peak.p99)],
      ['HEAVIEST', 'right', ({ peak }) => numberText(peak.heaviest)],
    ],
    tested,
  );
  const refusals = tested.flatMap(({ name, mostRefused }) => mostRefused.map((each) => ({ name, ...each })));
  const mostRefused = table(
    [
      ['LIMIT', 'left', ({ name }) => quoted(name)],
      ['REFUSED', 'right', (row) => numberText(row.refused)],
      ['MOST REFUSED KEYS', 'left', ({ key }) => keyText(key)],
    ],
    refusals,
  );
  const remarks = [
    ...limits.flatMap(({ name, untested }) => (untested ? `Not tested: ${quoted(name)}, since ${untested}.` : [])),
    ...notes,
    `Lines that could not be read: ${numberText(unreadable)}.${firstUnreadable ? ` The first: ${firstUnreadable}` : ''}`,
    ...(late > 0
      ? [
          `Lines left out, as over ${MOST_LATE_MS / 60_000} minutes out of order: ${numberText(late)}. Name each file by itself, and they are merged.`,
        ]
      : []),
  ];
  return [
    `Refused: ${shareText(refused, requests)} of ${numberText(requests)} requests, from ${from} to ${to}.`,
    tested.length > 0 &&
      `${figures}\nA key's peak is the most that it asked for in one window. A limit of that much refuses it nothing.`,
    refusals.length > 0 && mostRefused,
    remarks.join('\n'),
  ]
    .filter(Boolean)
    .join('\n\n');
}
