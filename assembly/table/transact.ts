// The one retry loop. Every change is a single compare-and-swap of a cell's word, so a thread that stops at any step
// leaves at most a pending cell behind. That holds nobody up, and is available again once the thread has ended.
import {
  copyWord,
  loadFloat,
  loadInt,
  reportEviction,
  reportFull,
  seat,
  storeFloat,
  storeInt,
  storeOwnWord,
} from 'machine';
import {
  CHARGE,
  DRY,
  NEEDS_BODY,
  NEEDS_RECORD,
  PASSED,
  RESET,
  RESTORE,
  RETRY,
  TABLE_FULL,
  VERB_MASK,
  WITHOUT_BODY,
  WRITES,
} from '../codes';
import {
  BLANK,
  CALL_CAPACITY,
  EVICTED_COUNT,
  HASH_LOW,
  HOLDER,
  READ_CELL,
  READ_WORD,
  REST_TICKS,
  RETRY_TICKS,
  SECOND_SPARE,
  SEEN_SETTINGS,
  SPARE,
  SPARE_BODY,
  TICKS_PER_MS,
  USED,
} from '../layout';
import { readTime } from '../time';
import { apply, changesState } from '../verbs';
import { adoptNumbers } from '../view';
import {
  asCancelled,
  asFree,
  asPending,
  fence,
  fullFence,
  hasKeysHash,
  holdsKey,
  isUnchanged,
  NO_CELL,
  NO_CHUNK,
  swap,
  wordAt,
} from './cell';
import { extendPath, find } from './path';
import { takeBody, takeRecord } from './pool';
import { chosenCell, chosenStep, chosenWord, KEY_TO_EVICT, NO_ROOM, roomAt, SEARCH_AGAIN, searchRoom } from './room';
import { commit, stateOf } from './state';

/** Under constant writes a full table never holds still, so after this many tries a search is taken as it is. */
const SETTLED_SEARCHES: i32 = 3;
const MAX_BACK_OFF_DOUBLINGS: i32 = 8;
/** The wait where nobody can know when there will be room. */
const LOOK_AGAIN_TICKS: f64 = 1000 * TICKS_PER_MS;

export function transact(verb: i32): i32 {
  let insertions = 0;
  let outcome = RETRY;
  while (outcome === RETRY) {
    const cell = find(NO_CELL);
    if ((verb & VERB_MASK) === RESET) outcome = cell === NO_CELL ? PASSED : reset(cell);
    else if (loadInt(seat + SPARE) === NO_CHUNK) outcome = NEEDS_RECORD;
    else outcome = cell === NO_CELL ? insert(verb, insertions++) : update(verb, cell, wordAt(cell));
    if (outcome === NEEDS_RECORD) outcome = takeRecord() ? RETRY : refuseForRoom(verb, Infinity);
    if (outcome === NEEDS_BODY) outcome = takeBody() ? RETRY : doWithoutBody(verb);
  }
  if (loadInt(seat + SPARE_BODY) !== NO_CHUNK) storeInt(seat + SPARE_BODY, NO_CHUNK);
  return outcome;
}

/** An excess has been spent already, so it is counted all the same. */
function doWithoutBody(verb: i32): i32 {
  return (verb & VERB_MASK) === CHARGE ? transact(verb | WITHOUT_BODY) : refuseForRoom(verb, Infinity);
}

function reset(cell: i32): i32 {
  const word = wordAt(cell);
  return holdsKey(word) && hasKeysHash(cell) && swap(cell, word, asFree(word)) ? PASSED : RETRY;
}

/** Reads the hash after the word, and the time after both. */
export function update(verb: i32, cell: i32, word: i64): i32 {
  if (!holdsKey(word) || !hasKeysHash(cell)) return RETRY;
  const now = readTime();
  storeInt(seat + READ_CELL, cell);
  storeOwnWord(seat + READ_WORD, word);
  const outcome = apply(verb, stateOf(cell, word, now), now);
  if (changesState(verb, outcome)) return commit(cell, word, now, outcome);
  return isUnchanged(cell, word) ? outcome : RETRY;
}

function insert(verb: i32, earlierTries: i32): i32 {
  backOff(earlierTries);
  // The key is known to be absent only under the settings that were in force while it was looked for.
  const settings = loadInt(seat + SEEN_SETTINGS);
  const trial = apply(verb | DRY, BLANK, readTime());
  if (settings !== loadInt(seat + SEEN_SETTINGS)) return RETRY;
  if ((trial & WRITES) === 0) return trial;
  const room = searchRoom(earlierTries < SETTLED_SEARCHES, (verb & VERB_MASK) !== RESTORE);
  if (room === SEARCH_AGAIN) return RETRY;
  if (room === NO_ROOM) return refuseForRoom(verb, roomAt);
  if ((verb & DRY) !== 0) return settings === loadInt(seat + SEEN_SETTINGS) ? trial : RETRY;

  // If this fails the commit asks again, provided that it needs the record.
  if (loadInt(seat + SECOND_SPARE) === NO_CHUNK) takeRecord();
  const cell = chosenCell;
  const pending = asPending(chosenWord, loadInt(seat + HOLDER));
  extendPath(chosenStep);
  if (!swap(cell, chosenWord, pending)) return RETRY;
  if (room === KEY_TO_EVICT) count(EVICTED_COUNT);
  const outcome = fill(verb, cell, pending);
  if (!changesState(verb, outcome)) abandon(cell, pending);
  if (room === KEY_TO_EVICT) reportEviction();
  return outcome;
}

function fill(verb: i32, cell: i32, pending: i64): i32 {
  copyWord(cell, seat + HASH_LOW);
  fullFence();
  if (find(cell) !== NO_CELL) return RETRY;
  // The time is read only now: the key may have been inserted, used and come to rest since the trial.
  const now = readTime();
  const outcome = apply(verb, BLANK, now);
  return changesState(verb, outcome) ? commit(cell, pending, now, outcome) : RETRY;
}

function abandon(cell: i32, pending: i64): void {
  // The hash would mislead `likelyCell`.
  storeFloat(cell, 0);
  if (!swap(cell, pending, asFree(pending))) swap(cell, asCancelled(pending), asFree(pending));
}

function refuseForRoom(verb: i32, roomAtTick: f64): i32 {
  const now = readTime();
  const waitTicks = roomAtTick === Infinity ? LOOK_AGAIN_TICKS : Math.max(1, roomAtTick - now);
  adoptNumbers(verb, now);
  storeFloat(seat + USED, loadFloat(seat + CALL_CAPACITY));
  storeFloat(seat + RETRY_TICKS, waitTicks);
  storeFloat(seat + REST_TICKS, waitTicks);
  if ((verb & DRY) === 0 && (verb & VERB_MASK) !== RESTORE) reportFull();
  return TABLE_FULL;
}

/** Two threads that insert one key can keep cancelling each other. A pause that grows lets one of them through. */
function backOff(earlierTries: i32): void {
  if (earlierTries <= SETTLED_SEARCHES) return;
  const doublings = earlierTries < MAX_BACK_OFF_DOUBLINGS ? earlierTries : MAX_BACK_OFF_DOUBLINGS;
  for (let spins = 1 << doublings; spins > 0; spins--) fence();
}

export function count(counter: i32): void {
  storeFloat(seat + counter, loadFloat(seat + counter) + 1);
}
