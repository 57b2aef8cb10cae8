import { loadFloat, loadInt, loadLabel, loadLabelled, storeFloat, storeLabelled } from 'machine';
import { ALIGNS_TO_CLOCK, LABEL_MASK, RECORD_STATE, WINDOW_TICKS } from '../layout';

/** The tick of the window's first charge. */
const OPENED_AT: i32 = RECORD_STATE;
/** Labelled with the key's life. */
const COUNT: i32 = RECORD_STATE + 8;
/** Excess charges stop adding up here, far past any limit, so that they cannot run into the label. */
const MAX_COUNT: f64 = 4503599627370496; // 2^52

function endsAt(record: i32): f64 {
  const windowTicks = loadFloat(WINDOW_TICKS);
  const openedAt = loadFloat(record + OPENED_AT);
  if (loadInt(ALIGNS_TO_CLOCK) === 0) return openedAt + windowTicks;
  return (Math.floor(openedAt / windowTicks) + 1) * windowTicks;
}

export function used(record: i32, now: f64): f64 {
  return now < endsAt(record) ? loadLabelled(record + COUNT) : 0;
}

export function ticksUntil(record: i32, use: f64, now: f64): f64 {
  return used(record, now) <= use ? 0 : endsAt(record) - now;
}

export function charge(from: i32, to: i32, amount: f64, now: f64, newLife: i32): void {
  const before = used(from, now);
  const count = before + amount < MAX_COUNT ? before + amount : MAX_COUNT;
  storeFloat(to + OPENED_AT, before > 0 ? loadFloat(from + OPENED_AT) : now);
  storeLabelled(to + COUNT, count, before > 0 ? life(from) : newLife & LABEL_MASK);
}

export function refund(record: i32, amount: f64, chargedStamp: f64): void {
  if (chargedStamp !== stamp(record)) return;
  storeLabelled(record + COUNT, Math.max(0, loadLabelled(record + COUNT) - amount), life(record));
}

export function stamp(record: i32): f64 {
  return loadFloat(record + OPENED_AT);
}

export function life(record: i32): i32 {
  return loadLabel(record + COUNT);
}
