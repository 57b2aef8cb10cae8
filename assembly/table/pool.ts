// Hands out chunks: records, and the bodies of sliding logs. Nothing is ever handed back. A chunk is free when no seat
// lists it and its cell does not point at it, so a thread that is killed at any step can lose none.
//
//   from      to        how                                                         its version
//   free      a seat    listed as INCOMING, then a swap of the version (`take`)     rises
//   a seat    a cell    the cell's swap; the seat drops it only afterwards          stays
//   a cell    a seat    listed as INCOMING, then the cell's swap (`commit`)         rises while it is listed
//   either    free      dropped from the list, or the cell points elsewhere         stays
//
// Under one version, then, it moves only from a seat to a cell to a seat. So it is free if it is found in no seat, then
// not in its cell, then again in no seat, and the version is still the same.
import {
  atomicLoadInt,
  atomicStoreInt,
  grow,
  least,
  loadInt,
  multiply,
  scaleHash,
  seat,
  storeInt,
  swapInt,
  toFloat,
  toInt,
} from 'machine';
import { bodyOf } from '../algorithms/log-stamps';
import {
  BODY_LENGTH,
  BODY_STAMPS,
  CELLS_PER_ROW,
  CHUNK_CELL,
  CHUNK_VERSION,
  FORMER_SPARE,
  HELD_CHUNKS,
  HELD_CHUNKS_END,
  INCOMING,
  PATH_LENGTHS_AT,
  POOL_AT,
  POOL_BACKED,
  POOL_BYTES,
  POOL_CHUNK_BYTES,
  POOL_CURSOR,
  POOL_HANDED_OUT,
  POOL_LOOKS,
  POOL_SEATS,
  POOL_SIZE,
  RECORD_BYTES,
  RECORD_NUMBER,
  RECORD_POOL,
  RECORDS_AT,
  ROW_BYTES,
  ROWS,
  SEAT_BYTES,
  SEATS,
  SECOND_SPARE,
  SPARE,
  SPARE_BODY,
  WANTED_STAMPS,
} from '../layout';
import { asFreeOfRecord, holdsKey, isAvailable, isUnchanged, NO_CELL, NO_CHUNK, recordOf, swap, wordAt } from './cell';
import { holdsRestingKey } from './state';

/** How many used chunks are looked at before a new one is taken, while such looks have been finding some. */
const MAX_LOOKS: i32 = 32;
/** And so many times as many when no new one is to be had. */
const LAST_LOOKS_FACTOR: i32 = 8;
/** 2^32 over the golden ratio. Its multiples spread evenly, so a long run of busy chunks holds nobody up. */
const SPREAD: i32 = -1640531527;

/** Gives the seat a spare record, or if it has one a second. */
export function takeRecord(): boolean {
  const former = loadInt(seat + FORMER_SPARE);
  storeInt(seat + FORMER_SPARE, NO_CHUNK);
  const record = former !== NO_CHUNK && takeIfFree(RECORD_POOL, former) ? former : takeFrom(RECORD_POOL);
  if (record === NO_CHUNK) return false;
  storeInt(record + RECORD_NUMBER, toInt(toFloat(record - loadInt(RECORDS_AT)) / toFloat(loadInt(RECORD_BYTES))));
  storeInt(seat + (loadInt(seat + SPARE) === NO_CHUNK ? SPARE : SECOND_SPARE), record);
  return true;
}

function bodyLengthIn(pool: i32): i32 {
  return (loadInt(pool + POOL_CHUNK_BYTES) - BODY_STAMPS) >> 3;
}

/** Gives the seat the shortest body that holds WANTED_STAMPS, or the next size. Longer ones are for keys that need them. */
export function takeBody(): boolean {
  let pool = RECORD_POOL + POOL_BYTES;
  while (bodyLengthIn(pool) < loadInt(seat + WANTED_STAMPS) && hasPoolAfter(pool)) pool += POOL_BYTES;
  if (bodyLengthIn(pool) < loadInt(seat + WANTED_STAMPS)) return false;
  return takeBodyFrom(pool) || (hasPoolAfter(pool) && takeBodyFrom(pool + POOL_BYTES));
}

function hasPoolAfter(pool: i32): boolean {
  return loadInt(pool + POOL_BYTES + POOL_SIZE) !== 0;
}

function takeBodyFrom(pool: i32): boolean {
  const body = takeFrom(pool);
  if (body === NO_CHUNK) return false;
  storeInt(body + BODY_LENGTH, bodyLengthIn(pool));
  storeInt(seat + SPARE_BODY, body);
  return true;
}

/** How many of a pool's chunks belong to keys that are not at rest, by a look at `mostLooks` of them. */
export function countBusyChunks(pool: i32, mostLooks: i32): f64 {
  const handedOut = atomicLoadInt(pool + POOL_HANDED_OUT);
  const looks = least(handedOut, mostLooks);
  let busy = 0;
  for (let look = 0; look < looks; look++) {
    const chunk = chunkAt(pool, looks === handedOut ? look : scaleHash(multiply(look, SPREAD), handedOut));
    if (!isInCell(pool, chunk)) continue;
    const cell = atomicLoadInt(chunk + CHUNK_CELL);
    const word = wordAt(cell);
    if (holdsKey(word) && !holdsRestingKey(cell, word)) busy++;
  }
  return looks === 0 ? 0 : (toFloat(busy) * toFloat(handedOut)) / toFloat(looks);
}

function takeFrom(pool: i32): i32 {
  const looks = 1 + loadInt(pool + POOL_LOOKS);
  // A resting key keeps its record while there are others, since it would need one again at its next call.
  let chunk = takeUsed(pool, looks, pool !== RECORD_POOL);
  if (chunk === NO_CHUNK) chunk = takeNew(pool);
  if (chunk !== NO_CHUNK) return chunk;
  // If more records have memory than cells and seats can hold, some are free.
  const cells = ((loadInt(PATH_LENGTHS_AT) - ROWS) / ROW_BYTES) * CELLS_PER_ROW;
  const backed = atomicLoadInt(pool + POOL_BACKED);
  const hasFree = pool === RECORD_POOL && backed === loadInt(pool + POOL_SIZE) && backed > cells;
  return takeUsed(pool, hasFree ? loadInt(pool + POOL_SIZE) : looks * LAST_LOOKS_FACTOR, true);
}

function chunkAt(pool: i32, index: i32): i32 {
  return loadInt(pool + POOL_AT) + index * loadInt(pool + POOL_CHUNK_BYTES);
}

function takeNew(pool: i32): i32 {
  while (true) {
    const index = atomicLoadInt(pool + POOL_HANDED_OUT);
    if (index >= atomicLoadInt(pool + POOL_BACKED) && grow(pool) === 0) return NO_CHUNK;
    if (swapInt(pool + POOL_HANDED_OUT, index, index + 1) && take(chunkAt(pool, index), 0)) return chunkAt(pool, index);
  }
}

function takeUsed(pool: i32, looks: i32, freesRestingKeys: boolean): i32 {
  const handedOut = atomicLoadInt(pool + POOL_HANDED_OUT);
  let cursor = loadInt(pool + POOL_CURSOR);
  let taken = NO_CHUNK;
  for (let left = least(looks, 2 * handedOut); left > 0 && taken === NO_CHUNK; left--) {
    cursor = (cursor + 1) | 0;
    const chunk = chunkAt(pool, scaleHash(multiply(cursor, SPREAD), handedOut));
    if (freesRestingKeys) freeIfAtRest(atomicLoadInt(chunk + CHUNK_CELL));
    if (!isInCell(pool, chunk) && takeIfFree(pool, chunk)) taken = chunk;
  }
  storeInt(pool + POOL_CURSOR, cursor);
  storeInt(pool + POOL_LOOKS, taken === NO_CHUNK ? loadInt(pool + POOL_LOOKS) >> 1 : MAX_LOOKS);
  return taken;
}

function freeIfAtRest(cell: i32): void {
  if (cell === NO_CELL) return;
  const word = wordAt(cell);
  if (holdsKey(word) ? holdsRestingKey(cell, word) : isAvailable(word)) swap(cell, word, asFreeOfRecord(word));
}

function takeIfFree(pool: i32, chunk: i32): boolean {
  const version = atomicLoadInt(chunk + CHUNK_VERSION);
  if (isInASeat(chunk) || isInCell(pool, chunk) || isInASeat(chunk)) return false;
  return take(chunk, version);
}

function take(chunk: i32, version: i32): boolean {
  atomicStoreInt(seat + INCOMING, chunk);
  return swapInt(chunk + CHUNK_VERSION, version, (version + 1) | 0);
}

function isInASeat(chunk: i32): boolean {
  const seatsEnd = SEATS + atomicLoadInt(RECORD_POOL + POOL_SEATS) * SEAT_BYTES;
  for (let other = SEATS; other < seatsEnd; other += SEAT_BYTES) {
    for (let at = other + HELD_CHUNKS; at < other + HELD_CHUNKS_END; at += 4)
      if (atomicLoadInt(at) === chunk) return true;
  }
  return false;
}

function isInCell(pool: i32, chunk: i32): boolean {
  const cell = atomicLoadInt(chunk + CHUNK_CELL);
  if (cell === NO_CELL) return false;
  const word = wordAt(cell);
  const record = recordOf(word);
  if (pool === RECORD_POOL || record === NO_CHUNK) return record === chunk;
  return bodyOf(record) === chunk || !isUnchanged(cell, word);
}
