// One timestamp for each unit of cost, which counts for a window from then.
//
// An excess charge can outgrow the log, or find no body. The oldest stamps then spill into one count that expires with
// the newest of them.
import { least, loadFloat, loadInt, seat, storeFloat, storeInt, toFloat, toInt } from 'machine';
import { CALL_CAPACITY, CALL_WINDOW_END, RING_LENGTH, WINDOW_TICKS } from '../layout';
import {
  append,
  canAppend,
  firstAfter,
  firstLive,
  MOST_UNITS,
  open,
  ownStamps,
  RUN_COUNT,
  RUN_STAMP,
  runStamp,
  SPILL_COUNT,
  SPILL_STAMP,
  stampAt,
  storeCopy,
  stored,
  total,
} from './log-stamps';

function spilled(record: i32, now: f64): f64 {
  return loadFloat(record + SPILL_STAMP) + loadFloat(WINDOW_TICKS) > now ? loadFloat(record + SPILL_COUNT) : 0;
}

export function used(record: i32, now: f64): f64 {
  open(record);
  return toFloat(total - firstLive(now)) + spilled(record, now);
}

export function ticksUntil(record: i32, use: f64, now: f64): f64 {
  if (used(record, now) <= use) return 0;
  const lastToGo = use < toFloat(total) ? stampAt(total - 1 - toInt(use)) : loadFloat(record + SPILL_STAMP);
  return lastToGo + loadFloat(WINDOW_TICKS) - now;
}

/** A call may say when its charge stops counting. It is then dated to suit, but never before an earlier one. */
function stampOfCall(hasLive: boolean, now: f64): f64 {
  if (loadFloat(seat + CALL_WINDOW_END) === 0) return now;
  const stamp = Math.ceil(loadFloat(seat + CALL_WINDOW_END)) - loadFloat(WINDOW_TICKS);
  return hasLive && runStamp > stamp ? runStamp : stamp;
}

export function charge(from: i32, to: i32, amount: f64, now: f64): boolean {
  return chargeKeeping(MOST_UNITS, from, to, amount, now);
}

/** Keeps only the stamps that fit in the record, so it cannot fail. */
export function chargeWithoutBody(from: i32, to: i32, amount: f64, now: f64): void {
  chargeKeeping(ownStamps(), from, to, amount, now);
}

function chargeKeeping(mostKept: i32, from: i32, to: i32, amount: f64, now: f64): boolean {
  open(from);
  // A caller may bring a higher limit than the log's own, if it sees to it that its runs are few enough.
  const capacity = loadFloat(seat + CALL_CAPACITY);
  const most =
    capacity <= toFloat(loadInt(RING_LENGTH)) ? loadInt(RING_LENGTH) : toInt(Math.min(capacity, toFloat(MOST_UNITS)));
  const added = amount < toFloat(most) ? toInt(amount) : most;
  const live = total - firstLive(now);
  const kept = least(least(live, mostKept), most - added);
  const firstKept = total - kept;
  const stamp = stampOfCall(live > 0, now);

  let spillStamp = loadFloat(from + SPILL_STAMP);
  if (amount > toFloat(added)) spillStamp = stamp;
  else if (kept < live) spillStamp = stampAt(firstKept - 1);
  storeFloat(to + SPILL_STAMP, spillStamp);
  storeFloat(to + SPILL_COUNT, spilled(from, now) + toFloat(live - kept - added) + amount);

  const keepsRun = added === 0 || runStamp === stamp;
  // The kept stamps before this index are to be stored, and those from it on stay in the run.
  let end = total;
  if (keepsRun) end = total - least(kept, total - stored);
  storeFloat(to + RUN_STAMP, keepsRun ? runStamp : stamp);
  storeInt(to + RUN_COUNT, total - end + added);
  if (end - firstKept > ownStamps() && canAppend(firstKept, end)) {
    append(to, firstKept, end);
    return true;
  }
  return storeCopy(to, firstKept, end, end, end);
}

/** `to` is a fresh copy of `from`, whose stamps are copied once more. */
export function refund(from: i32, to: i32, amount: f64, chargedAt: f64, now: f64): boolean {
  if (chargedAt + loadFloat(WINDOW_TICKS) <= now) return true;
  const kept = open(to);
  const first = open(from) - least(kept, total);
  const end = firstAfter(chargedAt);
  const charged = least(end - firstAfter(chargedAt - 1), end - first);
  const removed = charged > 0 ? toInt(Math.min(amount, toFloat(charged))) : 0;
  if (chargedAt <= loadFloat(to + SPILL_STAMP)) {
    storeFloat(to + SPILL_COUNT, Math.max(0, loadFloat(to + SPILL_COUNT) - amount + toFloat(removed)));
  }
  if (removed === 0) return true;
  if (end <= stored) return storeCopy(to, first, end - removed, end, stored);
  // Even a shorter run needs a new body: a thread that has stalled may yet append the longer one to this.
  storeInt(to + RUN_COUNT, loadInt(to + RUN_COUNT) - least(removed, loadInt(to + RUN_COUNT)));
  return storeCopy(to, least(first, stored), stored, stored, stored);
}
