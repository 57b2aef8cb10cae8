// Chooses the cell for a key that is not in the table. Nothing here writes to a cell.
import { highOf, loadInt, lowOf, multiply, seat, wordOf } from 'machine';
import { blockedUntil, capacityOf, holdsPermits, rateOf, ticksUntil, used } from '../algorithms/index';
import { CELL_STEP, CELL_WORD, EVICTS, SEEN_SETTINGS } from '../layout';
import { readTime } from '../time';
import { fence, hasKeysHash, holdsKey, isAvailable, wordAt } from './cell';
import { noteOverfull, overfullEvicts, overfullFirstRest, overfullUntil } from './overfull';
import { END_OF_PATH, firstStepIn, isOrGetsOpen, newKeysStepAfter, openTables, rowAt } from './path';
import { stateOf } from './state';

// What a search can find.
export const FREE_CELL: i32 = 0;
export const KEY_TO_EVICT: i32 = 1;
export const NO_ROOM: i32 = 2;
/** Another thread has inserted the key, or cells changed during the search. */
export const SEARCH_AGAIN: i32 = 3;
const ALL_BUSY: i32 = 4;

export let chosenCell: i32 = 0;
export let chosenWord: i64 = wordOf(0, 0);
export let chosenStep: i32 = 0;
/** After NO_ROOM, the tick at which to look again. */
export let roomAt: f64 = 0;

// What the search has seen of the busy cells so far.
/** The use of the chosen key, the least used that may be evicted. Infinity if there is none. */
let leastUse: f64 = 0;
let firstRestAt: f64 = 0;
let checksum: i32 = 0;
let sawPending: boolean = false;

function choose(cell: i32, word: i64, step: i32): void {
  chosenCell = cell;
  chosenWord = word;
  chosenStep = step;
}

/** Keys that rest between calls would otherwise keep taking each other's cells, and each call would be an insertion. */
function choosesAvailableIn(row: i32, step: i32): boolean {
  for (let cell = row; cell < row + CELL_WORD; cell += CELL_STEP) {
    const word = wordAt(cell);
    if (!isAvailable(word)) continue;
    choose(cell, word, step);
    return true;
  }
  return false;
}

/** The tick from which the key is not blocked and uses no more than `use`. */
function fallsToAt(state: i32, use: f64, now: f64): f64 {
  return Math.max(blockedUntil(state), now + ticksUntil(state, use, rateOf(state), now));
}

function weighKey(cell: i32, word: i64, step: i32, isOverfull: boolean): i32 {
  const now = readTime();
  const state = stateOf(cell, word, now);
  const use = used(state, now);
  const isBlocked = blockedUntil(state) > now;
  if (use === 0 && !isBlocked) {
    choose(cell, word, step);
    return FREE_CELL;
  }
  const mayEvict = loadInt(EVICTS) > 0 && !holdsPermits();
  if (mayEvict && use < leastUse && use < capacityOf(state) && !isBlocked) {
    choose(cell, word, step);
    leastUse = use;
  }
  if (!isOverfull) firstRestAt = Math.min(firstRestAt, fallsToAt(state, 0, now));
  const useThatMayGo: f64 = mayEvict ? Math.max(0, capacityOf(state) - 1) : 0;
  if (leastUse === Infinity) roomAt = Math.min(roomAt, fallsToAt(state, useThatMayGo, now));
  return ALL_BUSY;
}

function searchRow(step: i32, isOverfull: boolean, weighsKeys: boolean): i32 {
  const row = rowAt(step);
  if (choosesAvailableIn(row, step)) return FREE_CELL;
  for (let cell = row; cell < row + CELL_WORD; cell += CELL_STEP) {
    const word = wordAt(cell);
    checksum = addToChecksum(checksum, word);
    if (!holdsKey(word)) sawPending = true;
    else if (hasKeysHash(cell)) return SEARCH_AGAIN;
    else if (weighsKeys && weighKey(cell, word, step, isOverfull) === FREE_CELL) return FREE_CELL;
  }
  return ALL_BUSY;
}

function lastResort(): i32 {
  return leastUse === Infinity ? NO_ROOM : KEY_TO_EVICT;
}

/** Was there one instant at which all the cells that were searched were busy? */
function wereBusyAtOnce(tables: i32, settings: i32): boolean {
  const cellsHeldStill = !sawPending && checksum === checksumOfPath(tables);
  // Time frees a cell without writing to it.
  const oneCameToRest = firstRestAt <= readTime() && !holdsPermits();
  return cellsHeldStill && !oneCameToRest && settings === loadInt(seat + SEEN_SETTINGS);
}

/**
 * Takes the first cell that is available or whose key is at rest; failing that, the least used key that may go.
 * With `mustSettle`, that or no room is the answer only if all the cells were busy at one instant.
 * A restore puts in only busy keys and evicts none, so it needs no `weighsKeys`.
 */
export function searchRoom(mustSettle: boolean, weighsKeys: boolean): i32 {
  const searchedAt = readTime();
  const isOverfull = searchedAt < overfullUntil();
  const settings = loadInt(seat + SEEN_SETTINGS);
  leastUse = Infinity;
  firstRestAt = Infinity;
  checksum = 0;
  sawPending = false;
  roomAt = isOverfull ? overfullFirstRest() : Infinity;

  const tables = openTables();
  for (let step = 0; step !== END_OF_PATH; step = newKeysStepAfter(step, tables)) {
    const found = searchRow(step, isOverfull, weighsKeys);
    if (found !== ALL_BUSY) return found;
    const hasSeenEnough = isOverfull && step >= firstStepIn(tables - 1);
    if (hasSeenEnough && (lastResort() === KEY_TO_EVICT || !overfullEvicts())) return lastResort();
  }
  if (isOrGetsOpen(tables)) return searchRoom(mustSettle, weighsKeys);
  if (!wereBusyAtOnce(tables, settings)) return mustSettle ? SEARCH_AGAIN : lastResort();
  if (!isOverfull && tables > 0) noteOverfull(searchedAt, firstRestAt, lastResort() === KEY_TO_EVICT);
  return lastResort();
}

const CHECKSUM_FACTOR: i32 = 16777619;

function addToChecksum(sum: i32, word: i64): i32 {
  const withHigh = multiply(sum ^ highOf(word), CHECKSUM_FACTOR);
  return multiply(withHigh ^ (withHigh >>> 15) ^ lowOf(word), CHECKSUM_FACTOR);
}

function checksumOfPath(tables: i32): i32 {
  fence();
  let sum = 0;
  for (let step = 0; step !== END_OF_PATH; step = newKeysStepAfter(step, tables)) {
    const row = rowAt(step);
    for (let cell = row; cell < row + CELL_WORD; cell += CELL_STEP) sum = addToChecksum(sum, wordAt(cell));
  }
  return sum;
}
