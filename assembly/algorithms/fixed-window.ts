import { loadFloat, loadInt, periodEnd, seat, storeFloat } from 'machine';
import {
  CALL_WINDOW_END,
  CONVERTED,
  FOLLOWS_CALENDAR,
  PACK_UNIT,
  RECORD_STATE,
  WINDOW_END,
  WINDOW_TICKS,
} from '../layout';
import { copyRecord } from '../record';

/** An end that a `resetAt` gave is kept half a tick early. That marks it, in snapshots too, and changes no answer. */
export const ENDS_AT: i32 = RECORD_STATE;
export const COUNT: i32 = ENDS_AT + 8;
/** Excess charges stop adding up here, far past any limit, so that the count stays exact. */
const MAX_COUNT: f64 = 4503599627370496; // 2^52

/** Windows open at multiples of PACK_UNIT: a tick, a millisecond, or under `align: 'clock'` the window itself. */
export function enterMoment(now: f64): void {
  const unit = loadFloat(PACK_UNIT);
  if (loadInt(FOLLOWS_CALENDAR) === 0)
    storeFloat(seat + WINDOW_END, Math.floor(now / unit) * unit + loadFloat(WINDOW_TICKS));
  else if (now >= loadFloat(seat + WINDOW_END)) storeFloat(seat + WINDOW_END, periodEnd(now));
}

export function used(record: i32, now: f64): f64 {
  return now < loadFloat(record + ENDS_AT) ? loadFloat(record + COUNT) : 0;
}

export function ticksUntil(record: i32, use: f64, now: f64): f64 {
  return used(record, now) <= use ? 0 : Math.ceil(loadFloat(record + ENDS_AT) - now);
}

function isGiven(end: f64): boolean {
  return end !== Math.floor(end);
}

/**
 * An open window takes the call's `resetAt` if that is earlier, or the first that it is given. Returns the record
 * itself if nothing changes, else a copy that lasts until the next call of this.
 */
export function withCallsEnd(record: i32, now: f64): i32 {
  const end = loadFloat(seat + CALL_WINDOW_END);
  if (!isGiven(end) || used(record, now) === 0) return record;
  if (isGiven(loadFloat(record + ENDS_AT)) && loadFloat(record + ENDS_AT) <= end) return record;
  copyRecord(seat + CONVERTED, record);
  storeFloat(seat + CONVERTED + ENDS_AT, end);
  return seat + CONVERTED;
}

export function charge(from: i32, to: i32, amount: f64, now: f64): void {
  const before = used(from, now);
  storeFloat(to + ENDS_AT, loadFloat(before > 0 ? from + ENDS_AT : seat + CALL_WINDOW_END));
  storeFloat(to + COUNT, before + amount < MAX_COUNT ? before + amount : MAX_COUNT);
}

export function refund(record: i32, amount: f64): void {
  storeFloat(record + COUNT, Math.max(0, loadFloat(record + COUNT) - amount));
}
