// The kernel's entry points for one key.
import { algorithm, hashKey, loadFloat, loadInt, payloadOf, seat, storeInt } from 'machine';
import { describePacked, NOT_PACKED, packedCapacity, packedUnused, packedUse } from './algorithms/packed';
import * as permits from './algorithms/permits';
import * as slidingWindow from './algorithms/sliding-window';
import {
  COUNTED,
  DENIED,
  DESCRIBED,
  FIXED_WINDOW,
  FORM_UNITS_MASK,
  HASHED_FORM,
  LOCKS_OUT,
  NO_KEY_FORM,
  PASSED,
  PERMITS,
  REFUND,
  RESET,
  RETRY,
  TABLE_FULL,
  TAKE,
  VERB_MASK,
  VIEWED,
  WRITES,
} from './codes';
import {
  ALLOWED_COUNT,
  AMOUNT,
  BLOCK_FOR_TICKS,
  DENIED_COUNT,
  FULL_COUNT,
  HASH_LOW,
  KEY_TEXT,
  KEYLESS_CELL,
  SECRET,
  SPARE,
} from './layout';
import { asPacked, hasKeysHash, isCleared, isPacked, NO_CELL, NO_CHUNK, swap, wordAt } from './table/cell';
import { forgetOverfull } from './table/overfull';
import { likelyCell } from './table/path';
import { count, transact, update } from './table/transact';
import { raiseTime, readTime } from './time';

export const TRY_ACQUIRE: i32 = TAKE | LOCKS_OUT | COUNTED;

/** Stores the hash of a staged key at `to`. */
export function hashText(to: i32, text: i32, form: i32): void {
  hashKey(to, SECRET, form, text, text + ((form & FORM_UNITS_MASK) << 1));
}

export function identify(form: i32): void {
  if (form !== HASHED_FORM) hashText(seat + HASH_LOW, seat + KEY_TEXT, form);
}

/** Hashes the key, raises the time, and guesses the key's cell. */
function begin(form: i32): i32 {
  identify(form);
  raiseTime();
  if (form !== NO_KEY_FORM) return likelyCell();
  // A limit with no key is found where it was last time, without waiting for its hash and a search.
  const cell = loadInt(seat + KEYLESS_CELL);
  if (cell !== NO_CELL && hasKeysHash(cell)) return cell;
  storeInt(seat + KEYLESS_CELL, likelyCell());
  return loadInt(seat + KEYLESS_CELL);
}

export function run(verb: i32, form: i32): i32 {
  const outcome = decide(verb, begin(form));
  if ((verb & VERB_MASK) === REFUND || (verb & VERB_MASK) === RESET) forgetOverfull();
  return outcome;
}

/** 1 if the key passes, else 0. */
export function tryAcquire(form: i32): i32 {
  return decide(TRY_ACQUIRE, begin(form)) & PASSED;
}

/** Decides on the hashed key. A wrong guess of its cell costs only time. */
export function decide(verb: i32, guessedCell: i32): i32 {
  let outcome = RETRY;
  if (guessedCell !== NO_CELL) {
    const word = wordAt(guessedCell);
    if (algorithm > FIXED_WINDOW) {
      if (isPacked(word) && changesInPlace(verb, guessedCell, word)) outcome = PASSED | WRITES;
      else outcome = tryOnce(verb, guessedCell, word);
    } else if (isPacked(word) && ((verb & ~DESCRIBED) | COUNTED) === TRY_ACQUIRE)
      outcome = takePacked(verb, guessedCell, word);
    else outcome = tryOnce(verb, guessedCell, word);
  }
  if (outcome < 0) outcome = transact(verb);
  if ((verb & COUNTED) === 0) return outcome;
  // A branch, since with an address chosen by the outcome later loads would wait for the swap.
  if ((outcome & PASSED) !== 0) count(ALLOWED_COUNT);
  else countDenial(outcome);
  return outcome;
}

function countDenial(outcome: i32): void {
  count(DENIED_COUNT);
  if (outcome === TABLE_FULL) count(FULL_COUNT);
}

/** The first round of `transact`. The commonest verb gets a copy of its own, with the others' branches compiled out. */
function tryOnce(verb: i32, cell: i32, word: i64): i32 {
  if (loadInt(seat + SPARE) === NO_CHUNK || (verb & VERB_MASK) === RESET) return RETRY;
  return verb === TRY_ACQUIRE ? update(TRY_ACQUIRE, cell, word) : update(verb, cell, word);
}

/** By the hash of the key that is being decided. */
function ownPayloadOf(word: i64): f64 {
  return payloadOf(word, seat + HASH_LOW);
}

/** Charges a packed key in place. Whatever would need a record is left to `transact`. */
function takePacked(verb: i32, cell: i32, word: i64): i32 {
  if (!hasKeysHash(cell)) return RETRY;
  const now = readTime();
  const payload = ownPayloadOf(word);
  const unused = packedUnused(payload);
  const use = packedUse(payload, unused, loadFloat(seat + AMOUNT));
  if (use === NOT_PACKED || isCleared(word)) return RETRY;
  const passes = use <= packedCapacity();
  if (passes) {
    if (!swap(cell, word, asPacked(word, unused + use))) return RETRY;
  } else if (loadFloat(BLOCK_FOR_TICKS) !== 0 || wordAt(cell) !== word) return RETRY;
  if ((verb & DESCRIBED) !== 0) describePacked(unused, use, passes, now);
  return passes ? PASSED | WRITES : DENIED;
}

/** Takes from a packed sliding window, or takes or returns packed permits, where that plainly succeeds. */
function changesInPlace(verb: i32, cell: i32, word: i64): boolean {
  const amount = loadFloat(seat + AMOUNT);
  const isReturn = algorithm === PERMITS && (verb & ~VIEWED) === REFUND;
  if (!(isReturn || (verb | LOCKS_OUT | COUNTED) === TRY_ACQUIRE) || amount === 0 || !hasKeysHash(cell)) return false;
  readTime();
  const payload = ownPayloadOf(word);
  const next =
    algorithm === PERMITS
      ? permits.packedAfter(payload, isReturn ? -amount : amount)
      : slidingWindow.packedAfter(payload, amount);
  return next >= 0 && !isCleared(word) && swap(cell, word, asPacked(word, next));
}
