// Reads keys out for a snapshot. A key's use comes out as entries, each a tick and an amount (docs/internals/kernel.md).
import { algorithm, copyFloats, copyWord, loadFloat, loadInt, seat, storeInt, storeOwnWord, toFloat } from 'machine';
import { EMPTY_AT, highAhead, lowAhead } from './algorithms/bucket';
import { COUNT, ENDS_AT } from './algorithms/fixed-window';
import { isAtRest, isBucket } from './algorithms/index';
import * as logStamps from './algorithms/log-stamps';
import * as slidingWindow from './algorithms/sliding-window';
import { FIXED_WINDOW, NEEDS_RECORD, SLIDING_LOG, SLIDING_WINDOW } from './codes';
import {
  CELL_STEP,
  CELL_WORD,
  HASH_LOW,
  MOMENT,
  READ_CELL,
  READ_WORD,
  RECORD_BLOCKED_UNTIL,
  RECORD_BYTES,
  RING_LENGTH,
  SPARE,
} from './layout';
import { holdsKey, isUnchanged, NO_CELL, NO_CHUNK, wordAt } from './table/cell';
import { takeRecord } from './table/pool';
import { stateOf } from './table/state';
import { readTime } from './time';

function copy(): i32 {
  return loadInt(seat + SPARE);
}

function cellAfter(cell: i32): i32 {
  const next = cell + CELL_STEP;
  return (next & CELL_WORD) === 0 ? next : next + CELL_WORD;
}

/**
 * Copies the first key that is not at rest, from cell `first` and before `end`: its hash into the seat, and its state
 * into the spare record. Returns the cell after it, NO_CELL if there is none, or NEEDS_RECORD if there is no memory.
 */
export function copyNextKey(first: i32, end: i32): i32 {
  if (copy() === NO_CHUNK && !takeRecord()) return NEEDS_RECORD;
  for (let cell = first; cell < end; cell = cellAfter(cell)) {
    if (copiesBusyKey(cell)) return cellAfter(cell);
  }
  return NO_CELL;
}

function copiesBusyKey(cell: i32): boolean {
  while (true) {
    const word = wordAt(cell);
    if (!holdsKey(word)) return false;
    copyWord(seat + HASH_LOW, cell);
    storeInt(seat + READ_CELL, cell);
    storeOwnWord(seat + READ_WORD, word);
    const now = readTime();
    const state = stateOf(cell, word, now);
    const isBusy = !isAtRest(state, now);
    const floats = (loadInt(RECORD_BYTES) - RECORD_BLOCKED_UNTIL) >> 3;
    if (isBusy) copyFloats(copy() + RECORD_BLOCKED_UNTIL, state + RECORD_BLOCKED_UNTIL, floats);
    if (isBusy && algorithm === SLIDING_LOG) logStamps.keepStamps(copy());
    if (isUnchanged(cell, word)) return isBusy;
  }
}

export function copiedEntries(): i32 {
  if (algorithm === SLIDING_LOG) return 1 + logStamps.open(copy());
  if (algorithm === SLIDING_WINDOW) return loadInt(RING_LENGTH);
  return isBucket() ? 2 : 1;
}

/** A log's entries are numbered by unit, and those of one charge come out as one. */
export function copiedEntryAfter(entry: i32): i32 {
  return algorithm === SLIDING_LOG && entry > 0 ? 1 + logStamps.endOfRun(entry - 1) : entry + 1;
}

export function copiedTick(entry: i32): f64 {
  if (algorithm === SLIDING_LOG)
    return entry === 0 ? loadFloat(copy() + logStamps.SPILL_STAMP) : logStamps.stampAt(entry - 1);
  if (algorithm === SLIDING_WINDOW) return slidingWindow.lastTickOf(copy(), entry);
  return loadFloat(algorithm === FIXED_WINDOW ? copy() + ENDS_AT : seat + MOMENT);
}

export function copiedAmount(entry: i32): f64 {
  if (algorithm === SLIDING_LOG)
    return entry === 0 ? loadFloat(copy() + logStamps.SPILL_COUNT) : toFloat(copiedEntryAfter(entry) - entry);
  if (algorithm === SLIDING_WINDOW) return slidingWindow.countOf(copy(), entry);
  if (algorithm === FIXED_WINDOW) return loadFloat(copy() + COUNT);
  return entry === 0 ? highAhead(copy() + EMPTY_AT) : lowAhead(copy() + EMPTY_AT);
}
