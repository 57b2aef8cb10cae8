// The kernel's entry points for one key.
import { hashKey, loadFloat, loadInt, seat, storeInt } from 'machine';
import {
  COUNTED,
  FORM_UNITS_MASK,
  HASHED_FORM,
  LOCKS_OUT,
  NO_KEY_FORM,
  PASSED,
  REFUND,
  RESET,
  TAKE,
  VERB_MASK,
  WRITES,
} from './codes';
import { ALLOWED_COUNT, AMOUNT, DENIED_COUNT, HASH_LOW, KEY_TEXT, KEYLESS_SLOT, SECRET } from './layout';
import { current, recordAt, spareNumber } from './record';
import { forgetCrowd } from './table/crowding';
import { isKeysRecord, keyTag, likelySlot } from './table/probe';
import { commit, isUnchanged, LIVE, loadEntry, loadVersion, markOf, NO_SLOT, recordOf } from './table/slot';
import { count, lifeFrom, RETRY, transact } from './table/transact';
import { raiseTime, readTime } from './time';
import { take } from './verbs';

/** Leaves the hash of a staged key in the seat. */
export function hashText(text: i32, form: i32): void {
  hashKey(seat + HASH_LOW, SECRET, form, text, text + ((form & FORM_UNITS_MASK) << 1));
}

export function identify(form: i32): void {
  if (form !== HASHED_FORM) hashText(seat + KEY_TEXT, form);
}

function tally(outcome: i32): void {
  count((outcome & PASSED) !== 0 ? ALLOWED_COUNT : DENIED_COUNT);
}

export function run(verb: i32, form: i32): i32 {
  identify(form);
  raiseTime();
  const outcome = transact(verb);
  if ((verb & COUNTED) !== 0) tally(outcome);
  if ((verb & VERB_MASK) === REFUND || (verb & VERB_MASK) === RESET) forgetCrowd();
  return outcome;
}

export function tryAcquire(form: i32): i32 {
  identify(form);
  raiseTime();
  // A limit with no key is found where it was last time, without waiting for its hash and a search.
  const isKeyless = form === NO_KEY_FORM;
  return admit(isKeyless ? loadInt(seat + KEYLESS_SLOT) : likelySlot(), isKeyless);
}

/** Decides on the hashed key: 1 if it passes, else 0. A wrong guess of its slot costs only time. */
export function admit(guessedSlot: i32, isKeyless: boolean): i32 {
  let outcome = takeAtHome(guessedSlot);
  if (outcome === RETRY) {
    outcome = transact(TAKE | LOCKS_OUT);
    if (isKeyless) storeInt(seat + KEYLESS_SLOT, likelySlot());
  }
  tally(outcome);
  return outcome & PASSED;
}

/** The first round of `transact` with no loop in it, for a key that is in the slot guessed. */
function takeAtHome(slot: i32): i32 {
  if (slot === NO_SLOT) return RETRY;
  const tag = keyTag();
  const version = loadVersion(slot);
  const entry = loadEntry(slot);
  const record = recordOf(entry);
  if (markOf(entry) !== (LIVE | tag) || !isKeysRecord(record)) return RETRY;
  const now = readTime();
  const cost = loadFloat(seat + AMOUNT);
  const outcome = take(LOCKS_OUT, current(record), recordAt(spareNumber()), cost, now, lifeFrom(slot, version));
  if ((outcome & WRITES) !== 0) return commit(slot, version, entry, tag) ? outcome : RETRY;
  return isUnchanged(slot, version) ? outcome : RETRY;
}
