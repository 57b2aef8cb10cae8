// A key's path: the rows in which it can be. In a large limiter it begins with one row of a small table, which fits
// the processor's cache, and a pair of rows in a middle one. It goes on in up to three main tables, each by double
// hashing over a prime number of rows. Each table stays untouched until a key finds no room before it. A main table's
// rows each have a path length: how far any key whose path begins there has ever been put in that table.
import { atomicLoadInt, least, loadInt, lowestBit, matchRow, openTable, scaleHash, seat, swapInt } from 'machine';
import {
  CELL_STEP,
  FIRST_ROW_COUNT,
  FRONT_STEPS,
  HASH_HIGH,
  HASH_LOW,
  LATER_TABLE_COUNT,
  LATER_TABLES,
  MAIN_AT,
  MAIN_ROW_COUNT,
  MAX_MAIN_STEPS,
  MIDDLE_AT,
  MIDDLE_ROW_COUNT,
  OPEN_TABLES,
  PATH_LENGTHS_AT,
  ROW_BYTES,
  ROWS,
  TABLE_FIELDS_BYTES,
} from '../layout';
import { asCancelled, hasKeysHash, holdsKey, kindOf, NO_CELL, PENDING, swap, wordAt } from './cell';

// Steps are numbered from 0 in front of the main tables, and each main table then has 32 numbers of its own.
const TABLE_SHIFT: i32 = 5;
const STEP_MASK: i32 = (1 << TABLE_SHIFT) - 1;
export const END_OF_PATH: i32 = -1;

export function frontSteps(): i32 {
  return loadInt(FRONT_STEPS);
}

/** How many main tables are open, or -1 while the middle table is not. */
export function openTables(): i32 {
  return atomicLoadInt(OPEN_TABLES);
}

/** False if there is no such main table, or no memory for it. */
export function isOrGetsOpen(table: i32): boolean {
  return table <= loadInt(LATER_TABLE_COUNT) && (table < openTables() || openTable(table) !== 0);
}

function fieldsOf(table: i32): i32 {
  return table === 0 ? MAIN_AT : LATER_TABLES + (table - 1) * TABLE_FIELDS_BYTES;
}

export function rowsAt(table: i32): i32 {
  return loadInt(fieldsOf(table));
}

export function rowCountOf(table: i32): i32 {
  return loadInt(fieldsOf(table) + MAIN_ROW_COUNT - MAIN_AT);
}

export function firstStepIn(table: i32): i32 {
  return frontSteps() + (table << TABLE_SHIFT);
}

/** -1 in front of the main tables. */
function tableOf(step: i32): i32 {
  return (step - frontSteps()) >> TABLE_SHIFT;
}

function stepWithinTable(step: i32): i32 {
  return (step - frontSteps()) & STEP_MASK;
}

/** The small table goes by the hash's other half, so that the keys of one full row spread over the middle table. */
export function firstRowOf(hashAt: i32): i32 {
  const half = frontSteps() === 0 ? loadInt(hashAt + HASH_HIGH) : loadInt(hashAt + HASH_LOW);
  return ROWS + scaleHash(half, loadInt(FIRST_ROW_COUNT)) * ROW_BYTES;
}

/** Steps 1 and 2 are the two rows of an aligned pair, so the middle table must have an even number of rows. */
export function middleRowOf(hashAt: i32, step: i32): i32 {
  const index = scaleHash(loadInt(hashAt + HASH_HIGH), loadInt(MIDDLE_ROW_COUNT));
  return loadInt(MIDDLE_AT) + (index ^ (step - 1)) * ROW_BYTES;
}

export function homeRowOf(hashAt: i32, table: i32): i32 {
  return rowsAt(table) + scaleHash(loadInt(hashAt + HASH_HIGH), rowCountOf(table)) * ROW_BYTES;
}

export function firstRow(): i32 {
  return firstRowOf(seat + HASH_LOW);
}

export function rowAt(step: i32): i32 {
  if (step === 0) return firstRow();
  if (step < frontSteps()) return middleRowOf(seat + HASH_LOW, step);
  const rowCount = rowCountOf(tableOf(step));
  const home = scaleHash(loadInt(seat + HASH_HIGH), rowCount);
  const stride = 1 + scaleHash(loadInt(seat + HASH_LOW), rowCount - 1);
  return rowsAt(tableOf(step)) + ((home + stepWithinTable(step) * stride) % rowCount) * ROW_BYTES;
}

/** Holds the number of steps after the first. The rows of all main tables are one run, and so are their lengths. */
function pathLengthAt(table: i32): i32 {
  return loadInt(PATH_LENGTHS_AT) + ((homeRowOf(seat + HASH_LOW, table) - loadInt(MAIN_AT)) / ROW_BYTES) * 4;
}

/** The next step at which the key could be. */
function stepAfter(step: i32): i32 {
  const table = tableOf(step);
  const goesOn =
    table < 0
      ? step + 1 < frontSteps() && openTables() >= 0
      : stepWithinTable(step) < atomicLoadInt(pathLengthAt(table));
  if (goesOn) return step + 1;
  return table + 1 < openTables() ? firstStepIn(table + 1) : END_OF_PATH;
}

/**
 * The next step that a new key may take, of so many main tables. It goes past its home row only in the last, so that
 * the keys of a later table are not looked for along long paths in the earlier ones.
 */
export function newKeysStepAfter(step: i32, tables: i32): i32 {
  const table = tableOf(step);
  if (step + 1 < frontSteps() && tables >= 0) return step + 1;
  if (table + 1 < tables) return firstStepIn(table + 1);
  return table >= 0 && stepWithinTable(step) + 1 < least(rowCountOf(table), MAX_MAIN_STEPS) ? step + 1 : END_OF_PATH;
}

/** Must come before the key's hash is stored at this step. */
export function extendPath(step: i32): void {
  if (step < frontSteps()) return;
  const at = pathLengthAt(tableOf(step));
  for (let length = atomicLoadInt(at); length < stepWithinTable(step); length = atomicLoadInt(at)) {
    swapInt(at, length, stepWithinTable(step));
  }
}

function firstMatch(row: i32, matches: i32): i32 {
  return row + lowestBit(matches) * CELL_STEP;
}

function likelyCellIn(row: i32): i32 {
  const matches = matchRow(row, seat + HASH_LOW);
  return matches === 0 ? NO_CELL : firstMatch(row, matches);
}

/** A cell with the key's hash, which nearly always holds the key. */
export function likelyCell(): i32 {
  const cell = likelyCellIn(firstRow());
  return cell === NO_CELL ? likelyCellFurtherOn() : cell;
}

/** Most keys are in a home row, so those come before any path length is fetched. */
function likelyCellFurtherOn(): i32 {
  const tables = openTables();
  if (tables < 0) return NO_CELL;
  for (let step = 1; step < frontSteps(); step++) {
    const cell = likelyCellIn(middleRowOf(seat + HASH_LOW, step));
    if (cell !== NO_CELL) return cell;
  }
  for (let table = 0; table < tables; table++) {
    const cell = likelyCellIn(homeRowOf(seat + HASH_LOW, table));
    if (cell !== NO_CELL) return cell;
  }
  for (let table = 0; table < tables; table++) {
    const lastStep = firstStepIn(table) + atomicLoadInt(pathLengthAt(table));
    for (let step = firstStepIn(table) + 1; step <= lastStep; step++) {
      const cell = likelyCellIn(rowAt(step));
      if (cell !== NO_CELL) return cell;
    }
  }
  return NO_CELL;
}

/**
 * Finds the cell that holds the hashed key. A thread that is inserting it names its own pending cell, and then cancels
 * the others with this hash: of two threads inserting one key, the later to store the hash sees or stops the other.
 */
export function find(ownCell: i32): i32 {
  for (let step = 0; step !== END_OF_PATH; step = stepAfter(step)) {
    const row = rowAt(step);
    for (let matches = matchRow(row, seat + HASH_LOW); matches !== 0; matches &= matches - 1) {
      const cell = firstMatch(row, matches);
      if (cell !== ownCell && isKeysCell(cell, ownCell !== NO_CELL)) return cell;
    }
  }
  return NO_CELL;
}

function isKeysCell(cell: i32, cancelsOthers: boolean): boolean {
  while (true) {
    const word = wordAt(cell);
    if (!hasKeysHash(cell)) return false;
    if (holdsKey(word)) return true;
    if (!cancelsOthers || kindOf(word) !== PENDING || swap(cell, word, asCancelled(word))) return false;
  }
}
