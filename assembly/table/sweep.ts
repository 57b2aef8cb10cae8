// Walks over rows of the table. The main tables follow the others in order, so the rows that have memory are one run.
import { loadInt, toFloat } from 'machine';
import { blockedUntil } from '../algorithms/index';
import {
  CELL_STEP,
  CELL_WORD,
  FIRST_ROW_COUNT,
  MAIN_AT,
  MIDDLE_AT,
  MIDDLE_ROW_COUNT,
  ROW_BYTES,
  ROWS,
  SWEEP_SLICES,
} from '../layout';
import { raiseTime, readTime } from '../time';
import {
  asCancelled,
  asFree,
  holdsKey,
  isCleared,
  isPacked,
  isUnchanged,
  kindOf,
  PENDING,
  recordOf,
  swap,
  wordAt,
} from './cell';
import { frontSteps, openTables, rowCountOf, rowsAt } from './path';
import { holdsRestingKey } from './state';

/** An estimate reads each table until it has seen this many rows, or this many keys. */
const SAMPLED_ROWS: i32 = 2048;
const SAMPLED_KEYS: i32 = 1024;
const EVERYTHING: i32 = 1 << 30;

export function openRowsEnd(): i32 {
  const last = openTables() - 1;
  if (last < 0) return loadInt(last === -1 ? MAIN_AT : MIDDLE_AT);
  return rowsAt(last) + rowCountOf(last) * ROW_BYTES;
}

/** Keys are spread by their hashes, so a table's first rows are a fair sample of it. */
function busyKeysIn(firstRow: i32, rowCount: i32, mostRows: i32, mostKeys: i32): f64 {
  let rows = 0;
  let keys = 0;
  let busy = 0;
  for (; rows < rowCount && rows < mostRows && keys < mostKeys; rows++) {
    const row = firstRow + rows * ROW_BYTES;
    for (let cell = row; cell < row + CELL_WORD; cell += CELL_STEP) {
      const word = wordAt(cell);
      if (!holdsKey(word)) continue;
      keys++;
      if (!holdsRestingKey(cell, word)) busy++;
    }
  }
  return (toFloat(busy) * toFloat(rowCount)) / toFloat(rows);
}

export function countBusyKeys(estimates: boolean): f64 {
  const mostRows = estimates ? SAMPLED_ROWS : EVERYTHING;
  const mostKeys = estimates ? SAMPLED_KEYS : EVERYTHING;
  raiseTime();
  let busy: f64 = 0;
  if (frontSteps() !== 0) {
    busy += busyKeysIn(ROWS, loadInt(FIRST_ROW_COUNT), mostRows, mostKeys);
    if (openTables() >= 0) busy += busyKeysIn(loadInt(MIDDLE_AT), loadInt(MIDDLE_ROW_COUNT), mostRows, mostKeys);
  }
  for (let table = 0; table < openTables(); table++) {
    busy += busyKeysIn(rowsAt(table), rowCountOf(table), mostRows, mostKeys);
  }
  return busy;
}

export function countBlockedKeys(): i32 {
  raiseTime();
  let blocked = 0;
  const end = openRowsEnd();
  for (let row = ROWS; row < end; row += ROW_BYTES) {
    for (let cell = row; cell < row + CELL_WORD; cell += CELL_STEP) if (holdsBlockedKey(cell)) blocked++;
  }
  return blocked;
}

function holdsBlockedKey(cell: i32): boolean {
  while (true) {
    const word = wordAt(cell);
    if (!holdsKey(word) || isPacked(word)) return false;
    const now = readTime();
    const isBlocked = !isCleared(word) && blockedUntil(recordOf(word)) > now;
    if (isUnchanged(cell, word)) return isBlocked;
  }
}

/** Comes before each `clear`. Frees the slice's cleared keys, whose epoch would otherwise come round again. */
export function sweepSlice(slice: i32): void {
  const end = openRowsEnd();
  // A slice is every SWEEP_SLICES-th run of rows, so that it is as small a share of the open rows as of all.
  const runBytes = 64 * ROW_BYTES;
  for (let run = ROWS + slice * runBytes; run < end; run += SWEEP_SLICES * runBytes) {
    for (let row = run; row < run + runBytes && row < end; row += ROW_BYTES) {
      for (let cell = row; cell < row + CELL_WORD; cell += CELL_STEP) sweepCell(cell);
    }
  }
}

function sweepCell(cell: i32): void {
  while (true) {
    const word = wordAt(cell);
    // Its thread may have read the epoch long ago.
    const isPending = kindOf(word) === PENDING;
    if (holdsKey(word)) readTime();
    if (!isPending && !(holdsKey(word) && isCleared(word))) return;
    if (swap(cell, word, isPending ? asCancelled(word) : asFree(word))) return;
  }
}
