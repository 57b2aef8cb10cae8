// What must hold of the table itself once the callers are done, whatever they were told.
import * as layout from '../../assembly/layout.js';
import type { World } from './world.js';

const { CELL_STEP, CELL_WORD, PATH_LENGTHS_AT, RECORD_BYTES, RECORDS_AT, ROW_BYTES, ROWS, SEAT_BYTES, SEATS } = layout;

// Read here as docs/internals/kernel.md describes a word, and not with the kernel's own functions.
export const PENDING = 1n;
const RECORDED = 3n;
const PACKED = 4n;

export function kindOf(word: bigint): bigint {
  return word < 0n ? PACKED : (word >> 50n) & 3n;
}

export function holdsKey(word: bigint): boolean {
  return kindOf(word) >= RECORDED;
}

export function isCell({ ints }: World, at: number): boolean {
  return at >= ROWS && at < ints[PATH_LENGTHS_AT >> 2] && at % ROW_BYTES < CELL_WORD;
}

export function wordOf({ words }: World, cell: number): bigint {
  return words[(cell + CELL_WORD) >> 3];
}

/** @param stopped The callers whose spares may or may not be their own. */
export function checkStructure(world: World, stopped: number[]): void {
  const { ints, words, callers } = world;
  const records = callers
    .filter(({ threadId, seat }) => seat !== undefined && !stopped.includes(threadId))
    .flatMap(({ seat = 0 }) =>
      [layout.SPARE, layout.SECOND_SPARE].map((at) => ints[(SEATS + seat * SEAT_BYTES + at) >> 2]),
    );
  const hashes: bigint[] = [];
  for (let cell = ROWS; cell < ints[PATH_LENGTHS_AT >> 2]; cell += CELL_STEP) {
    if (!isCell(world, cell)) continue;
    const word = wordOf(world, cell);
    const number = kindOf(word) === PACKED ? 0 : Number(word & 0xffffffn);
    if (number !== 0) records.push(ints[RECORDS_AT >> 2] + number * ints[RECORD_BYTES >> 2]);
    if (holdsKey(word)) hashes.push(words[cell >> 3]);
  }
  if (hasRepeat(hashes)) throw new Error('One key is in two cells.');
  if (hasRepeat(records.filter((record) => record !== 0))) throw new Error('One record has two owners.');
}

function hasRepeat(values: unknown[]): boolean {
  return new Set(values).size < values.length;
}
