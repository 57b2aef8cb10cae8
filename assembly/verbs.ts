// What each verb does to one key's state. A verb that changes it writes the new state into the spare record.
import { algorithm, loadFloat, loadInt, multiply, seat, storeFloat, storeInt } from 'machine';
import { EMPTY_AT, OWN_RATE, setLevel, unitsAhead } from './algorithms/bucket';
import { ENDS_AT, withCallsEnd } from './algorithms/fixed-window';
import { beginHistory, carryHistory, HISTORY_BITS, NO_HISTORY, positionOf } from './algorithms/history';
import {
  blockedUntil,
  charge,
  isBucket,
  rateOf,
  refund,
  stamp,
  ticksUntil,
  used,
  usesAtMost,
} from './algorithms/index';
import { book, leave } from './algorithms/leaky-queue';
import { chargeWithoutBody } from './algorithms/sliding-log';
import {
  ANY_LIFE,
  BLOCK,
  BLOCKED,
  BOOK,
  CHARGE,
  DENIED,
  DESCRIBED,
  DRY,
  FIXED_WINDOW,
  LEAVE,
  LOCKS_OUT,
  NEEDS_BODY,
  NEVER_FITS,
  NO_STAMP,
  PASSED,
  REFUND,
  REFUNDABLE,
  RESTORE,
  TAKE,
  VERB_MASK,
  VIEWED,
  WITHOUT_BODY,
  WRITES,
} from './codes';
import {
  AMOUNT,
  BLANK,
  BLOCK_FOR_TICKS,
  CALL_CAPACITY,
  CALL_LIMIT,
  CHUNK_VERSION,
  HAS_LOCKED_OUT,
  RECEIPT_LIFE,
  RECEIPT_POSITION,
  RECEIPT_STAMP,
  RECORD_BLOCKED_UNTIL,
  RECORD_CAPACITY,
  RECORD_LIFE,
  RECORD_NUMBER,
  REST_TICKS,
  RESTORED_LEVEL,
  RETRY_TICKS,
  SPARE,
  USED,
  VIEW_CAPACITY,
  VIEW_LIMIT,
  WINDOW_TICKS,
} from './layout';
import { adoptNumbers, ownCapacity, ownLimit } from './view';

/** Odd and irregular, so that the versions of two records do not run into the same lives. */
const LIVES_APART: i32 = 1640531527;

export function changesState(verb: i32, outcome: i32): boolean {
  return outcome >= 0 && (outcome & WRITES) !== 0 && (verb & DRY) === 0;
}

export function apply(verb: i32, stored: i32, now: f64): i32 {
  const to = loadInt(seat + SPARE);
  const amount = loadFloat(seat + AMOUNT);
  adoptNumbers(verb, now);
  if ((verb & VERB_MASK) !== TAKE) return applyOther(verb, stored, to, amount, now);
  const from = algorithm === FIXED_WINDOW && (verb & VIEWED) !== 0 ? withCallsEnd(stored, now) : stored;
  const outcome = take(verb, from, to, amount, now, from !== stored);
  if (outcome !== NEEDS_BODY && (verb & DESCRIBED) !== 0)
    describe(verb, outcome, changesState(verb, outcome) ? to : from, now);
  return outcome;
}

function neverFits(cost: f64): boolean {
  return cost > loadFloat(seat + CALL_CAPACITY) || loadFloat(seat + CALL_LIMIT) === 0;
}

function take(verb: i32, from: i32, to: i32, cost: f64, now: f64, hasNewEnd: boolean): i32 {
  let outcome = (blockedUntil(from) > now ? BLOCKED : 0) | (neverFits(cost) ? NEVER_FITS : 0);
  let blockEnd = blockedUntil(from);
  if (outcome === DENIED) {
    if (usesAtMost(from, loadFloat(seat + CALL_CAPACITY) - cost, now)) outcome = cost === 0 ? PASSED : PASSED | WRITES;
    else if ((verb & LOCKS_OUT) !== 0 && loadFloat(BLOCK_FOR_TICKS) !== 0) {
      outcome = BLOCKED | WRITES;
      blockEnd = now + loadFloat(BLOCK_FOR_TICKS);
      storeInt(seat + HAS_LOCKED_OUT, 1);
    }
  }
  if ((outcome & WRITES) === 0 && (hasNewEnd || changesRate(verb, from, now))) outcome |= WRITES;
  if (!changesState(verb, outcome)) return outcome;
  const charged: f64 = (outcome & PASSED) !== 0 ? cost : 0;
  if (!charge(from, to, charged, now)) return NEEDS_BODY;
  carryOver(verb, from, to, blockEnd, charged, now);
  keepNumbers(verb, to, charged);
  return outcome;
}

function applyOther(verb: i32, from: i32, to: i32, amount: f64, now: f64): i32 {
  const action = verb & VERB_MASK;
  if (action === BOOK || action === LEAVE) return queue(verb, from, to, amount, now);
  const isChecked = loadFloat(seat + RECEIPT_STAMP) !== NO_STAMP;
  if (action === REFUND && (from === BLANK || (isChecked && !hasReceiptsCharge(from)))) return PASSED;
  if ((verb & DRY) !== 0) return PASSED | WRITES;

  const charged: f64 = action === CHARGE || action === RESTORE ? amount : 0;
  if (!charge(from, to, charged, now)) {
    if ((verb & WITHOUT_BODY) === 0) return NEEDS_BODY;
    chargeWithoutBody(from, to, charged, now);
  }
  const blockEnd = action === BLOCK ? Math.max(blockedUntil(from), now + amount) : blockedUntil(from);
  carryOver(verb, from, to, blockEnd, charged, now);
  if (action === CHARGE) {
    keepNumbers(verb, to, amount);
    writeReceipt(to, now);
  }
  if (action === RESTORE) restoreNumbers(to);
  if (action === REFUND && !refund(from, to, amount, isChecked ? loadFloat(seat + RECEIPT_STAMP) : stamp(to, now), now))
    return NEEDS_BODY;
  return PASSED | WRITES;
}

function hasReceiptsCharge(record: i32): boolean {
  if (loadInt(seat + RECEIPT_LIFE) === ANY_LIFE)
    return algorithm !== FIXED_WINDOW || Math.ceil(loadFloat(record + ENDS_AT)) === loadFloat(seat + RECEIPT_STAMP);
  const life = loadInt(record + RECORD_LIFE);
  return life !== 0 && (life | HISTORY_BITS) === (loadInt(seat + RECEIPT_LIFE) | HISTORY_BITS);
}

function restoreNumbers(record: i32): void {
  storeFloat(record + RECORD_CAPACITY, loadFloat(seat + VIEW_CAPACITY));
  if (!isBucket()) return;
  storeFloat(record + OWN_RATE, loadFloat(seat + VIEW_LIMIT));
  setLevel(record, seat + RESTORED_LEVEL);
}

function queue(verb: i32, from: i32, to: i32, cost: f64, now: f64): i32 {
  const books = (verb & VERB_MASK) === BOOK;
  const blockedTicks = Math.max(0, blockedUntil(from) - now);
  let outcome = NEVER_FITS;
  if (!neverFits(cost))
    outcome = books ? book(verb, from, to, cost, blockedTicks) : leave(from, to, cost, blockedTicks);
  const passed = (outcome & PASSED) !== 0;
  if (!passed) {
    if (!changesRate(verb, from, now)) return outcome;
    charge(from, to, 0, now);
  }
  // A queue can also fill the bucket back up to what it has booked.
  const pouredUnits = unitsAhead(to + EMPTY_AT) - Math.max(0, unitsAhead(from + EMPTY_AT));
  const poured = Math.ceil(pouredUnits / loadFloat(WINDOW_TICKS));
  carryOver(passed ? verb | REFUNDABLE : verb, from, to, blockedUntil(from), poured, now);
  keepNumbers(verb, to, passed ? cost : 0);
  if (passed && books) writeReceipt(to, now);
  if (passed && !books) describe(REFUNDABLE, outcome, to, now);
  return outcome | WRITES;
}

/**
 * Fills in what all records have. A life ends when the key's use is back at zero, which keeps the refund of an earlier
 * charge away from later ones. The next begins with a charge that may be refunded.
 */
function carryOver(verb: i32, from: i32, to: i32, blockEnd: f64, charged: f64, now: f64): void {
  let life = loadInt(from + RECORD_LIFE);
  if (life !== 0 && usesAtMost(from, 0, now)) life = 0;
  if (life === 0 && (verb & REFUNDABLE) !== 0) life = newLife(to);
  storeInt(to + RECORD_LIFE, life);
  if (life !== 0 && isBucket()) {
    carryHistory(from, to, (verb & VERB_MASK) !== REFUND && (verb & VERB_MASK) !== BLOCK, charged);
    if ((verb & REFUNDABLE) !== 0) beginHistory(to);
  }
  storeFloat(to + RECORD_BLOCKED_UNTIL, blockEnd);
  storeFloat(to + RECORD_CAPACITY, loadFloat(from + RECORD_CAPACITY));
  if (isBucket()) storeFloat(to + OWN_RATE, loadFloat(from + OWN_RATE));
}

/** Never 0, whatever becomes of its two low bits. */
function newLife(record: i32): i32 {
  const spread = multiply(loadInt(record + RECORD_NUMBER), LIVES_APART) + loadInt(record + CHUNK_VERSION);
  return (spread << 3) | (HISTORY_BITS + 1) | NO_HISTORY;
}

function setsRate(): boolean {
  return isBucket() && loadFloat(seat + CALL_LIMIT) !== 0;
}

/** A bucket takes the rate of a call that tries to charge it, allowed or not. */
function changesRate(verb: i32, record: i32, now: f64): boolean {
  return setsRate() && ownLimit(verb) !== loadFloat(record + OWN_RATE) && !usesAtMost(record, 0, now);
}

function keepNumbers(verb: i32, record: i32, charged: f64): void {
  if (charged > 0) storeFloat(record + RECORD_CAPACITY, ownCapacity(verb));
  if (setsRate()) storeFloat(record + OWN_RATE, ownLimit(verb));
}

function describe(verb: i32, outcome: i32, record: i32, now: f64): void {
  const blockedTicks = blockedUntil(record) - now;
  const rate = setsRate() ? loadFloat(seat + CALL_LIMIT) : rateOf(record);
  let retryTicks: f64 = 0;
  if ((outcome & NEVER_FITS) !== 0) retryTicks = Infinity;
  else if ((outcome & PASSED) === 0) {
    const useThatFits = loadFloat(seat + CALL_CAPACITY) - loadFloat(seat + AMOUNT);
    retryTicks = later(blockedTicks, ticksUntil(record, useThatFits, rate, now));
  }
  storeFloat(seat + USED, used(record, now));
  storeFloat(seat + RETRY_TICKS, retryTicks);
  storeFloat(seat + REST_TICKS, later(blockedTicks, ticksUntil(record, 0, rate, now)));
  if ((verb & REFUNDABLE) !== 0) writeReceipt(record, now);
}

function later(ticks: f64, otherTicks: f64): f64 {
  return ticks > otherTicks ? ticks : otherTicks;
}

function writeReceipt(record: i32, now: f64): void {
  storeFloat(seat + RECEIPT_STAMP, stamp(record, now));
  storeInt(seat + RECEIPT_LIFE, loadInt(record + RECORD_LIFE));
  if (isBucket()) storeFloat(seat + RECEIPT_POSITION, positionOf(record));
}
