// One timestamp for each unit of cost, oldest first. Every write copies the record, and drops expired stamps on the way.
// An excess charge can outgrow the log. The oldest stamps then spill into one count that expires with the newest of them.
import { copyFloats, loadFloat, loadInt, storeFloat, storeInt, toFloat, toInt } from 'machine';
import { RECORD_STATE, RING_HEAD_BYTES, RING_LENGTH, WINDOW_TICKS } from '../layout';

const SPILL_COUNT: i32 = RECORD_STATE;
const SPILL_STAMP: i32 = RECORD_STATE + 8;
const LIFE: i32 = RECORD_STATE + 16;
const LENGTH: i32 = RECORD_STATE + 20;
const STAMPS: i32 = RING_HEAD_BYTES;

function entry(record: i32, index: i32): i32 {
  return record + STAMPS + (index << 3);
}

/** The index of the first stamp later than `tick`. */
function firstAfter(record: i32, length: i32, tick: f64): i32 {
  if (length === 0 || loadFloat(entry(record, 0)) > tick) return 0;
  let low = 1;
  let high = length;
  while (low < high) {
    const middle = (low + high) >> 1;
    if (loadFloat(entry(record, middle)) > tick) high = middle;
    else low = middle + 1;
  }
  return low;
}

function spilled(record: i32, now: f64): f64 {
  return loadFloat(record + SPILL_STAMP) + loadFloat(WINDOW_TICKS) > now ? loadFloat(record + SPILL_COUNT) : 0;
}

export function used(record: i32, now: f64): f64 {
  const length = loadInt(record + LENGTH);
  return toFloat(length - firstAfter(record, length, now - loadFloat(WINDOW_TICKS))) + spilled(record, now);
}

export function ticksUntil(record: i32, use: f64, now: f64): f64 {
  if (used(record, now) <= use) return 0;
  const length = loadInt(record + LENGTH);
  const lastToGo = use < toFloat(length) ? entry(record, length - 1 - toInt(use)) : record + SPILL_STAMP;
  return loadFloat(lastToGo) + loadFloat(WINDOW_TICKS) - now;
}

export function charge(from: i32, to: i32, amount: f64, now: f64, newLife: i32): void {
  const room = loadInt(RING_LENGTH);
  const length = loadInt(from + LENGTH);
  const added = amount < toFloat(room) ? toInt(amount) : room;
  const live = length - firstAfter(from, length, now - loadFloat(WINDOW_TICKS));
  const kept = live + added > room ? room - added : live;
  const oldSpill = spilled(from, now);

  let spillStamp = loadFloat(from + SPILL_STAMP);
  if (amount > toFloat(added)) spillStamp = now;
  else if (kept < live) spillStamp = loadFloat(entry(from, length - kept - 1));
  storeFloat(to + SPILL_STAMP, spillStamp);
  storeFloat(to + SPILL_COUNT, oldSpill + toFloat(live - kept - added) + amount);

  copyFloats(entry(to, 0), entry(from, length - kept), kept);
  for (let index = kept; index < kept + added; index++) storeFloat(entry(to, index), now);
  storeInt(to + LENGTH, kept + added);
  storeInt(to + LIFE, live > 0 || oldSpill > 0 ? life(from) : newLife);
}

export function refund(record: i32, amount: f64, chargedAt: f64, now: f64): void {
  if (chargedAt + loadFloat(WINDOW_TICKS) <= now) return;
  const length = loadInt(record + LENGTH);
  const end = firstAfter(record, length, chargedAt);
  const removed = toInt(Math.min(amount, toFloat(end - firstAfter(record, end, chargedAt - 1))));
  copyFloats(entry(record, end - removed), entry(record, end), length - end);
  storeInt(record + LENGTH, length - removed);
  if (chargedAt <= loadFloat(record + SPILL_STAMP)) {
    storeFloat(record + SPILL_COUNT, Math.max(0, loadFloat(record + SPILL_COUNT) - amount + toFloat(removed)));
  }
}

export function life(record: i32): i32 {
  return loadInt(record + LIFE);
}
