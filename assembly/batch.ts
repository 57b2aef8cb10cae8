// Many decisions in one call. Each key needs its row from memory, and perhaps then a record, and neither address is
// known sooner. Touching all the rows, then all the records, lets those cache misses overlap.
import { algorithm, copyWord, loadInt, seat, storeInt } from 'machine';
import { FIXED_WINDOW, FORM_UNITS_MASK, INTEGER_FORM, PASSED, VIEWED } from './codes';
import { decide, hashText, TRY_ACQUIRE } from './decide';
import { BATCH, HASH_LOW, KEY_TEXT, TOUCHED } from './layout';
import { NO_CELL, NO_CHUNK, recordOf, wordAt } from './table/cell';
import { firstRowOf, frontSteps, homeRowOf, likelyCell, middleRowOf, openTables } from './table/path';
import { raiseTime } from './time';

/** Returns a bit for each key that passes. */
export function tryAcquireBatch(length: i32, holdsIntegers: boolean, isViewed: boolean): i32 {
  const first = seat + BATCH;
  const end = first + (length << 3);
  if (holdsIntegers) for (let item = first; item < end; item += 8) hashText(item, item, INTEGER_FORM);
  else hashStagedKeys(first, end);
  // Stored, or the compiler would drop the loads.
  storeInt(seat + TOUCHED, touchRows(first, end) ^ (algorithm > FIXED_WINDOW ? touchRecords(first, end) : 0));

  raiseTime();
  let verdicts = 0;
  for (let index = 0; index < length; index++) {
    copyWord(seat + HASH_LOW, first + (index << 3));
    const cell = likelyCell();
    verdicts |= ((isViewed ? decide(TRY_ACQUIRE | VIEWED, cell) : decide(TRY_ACQUIRE, cell)) & PASSED) << index;
  }
  return verdicts;
}

function hashStagedKeys(first: i32, end: i32): void {
  let text = seat + KEY_TEXT;
  for (let item = first; item < end; item += 8) {
    const form = loadInt(item);
    hashText(item, text, form);
    text += (((form & FORM_UNITS_MASK) + 3) & ~3) << 1;
  }
}

function touchRows(first: i32, end: i32): i32 {
  const tables = frontSteps() === 0 ? 0 : openTables();
  let touched = 0;
  for (let item = first; item < end; item += 8) {
    touched ^= loadInt(firstRowOf(item));
    if (tables > 0) touched ^= loadInt(middleRowOf(item, 1));
    for (let table = 0; table < tables; table++) touched ^= loadInt(homeRowOf(item, table));
  }
  return touched;
}

function touchRecords(first: i32, end: i32): i32 {
  let touched = 0;
  for (let item = first; item < end; item += 8) {
    copyWord(seat + HASH_LOW, item);
    const cell = likelyCell();
    const record = cell === NO_CELL ? NO_CHUNK : recordOf(wordAt(cell));
    if (record !== NO_CHUNK) touched ^= loadInt(record);
  }
  return touched;
}
