// The queue of a leaky bucket. A caller books a place by pouring in its cost, and leaves when the water ahead of that
// place has drained. Places alone would let a stalled thread release its overdue callers at once, so all threads also
// pass one outlet, which stays shut after each caller for as long as its cost takes to drain.
//
//   DRAINED        outlet opens     place            empty
//   ---|----------------|-------------|----------------|--->
import { copyFloats, loadFloat, seat, storeFloat } from 'machine';
import { DENIED, EARLY, PASSED, WRITES } from '../codes';
import {
  BLANK,
  BOOKED,
  CALL_CAPACITY,
  CALL_LIMIT,
  DRAINED,
  MOMENT,
  PLACE,
  PLACE_SPENT,
  RETRY_TICKS,
  WINDOW_TICKS,
} from '../layout';
import { ownLimit } from '../view';
import { storeSum } from '../wide';
import { charge, drainBy as drainBucketBy, EMPTY_AT, OWN_RATE, rateOf, unitsAhead, usesAtMost } from './bucket';

/** How far before the bucket is empty the outlet opens. A distance, so that it holds at any rate. */
const OUTLET_LEAD: i32 = OWN_RATE + 8;
/** Timers fire a little late. Up to 2 ms of that is made up for, or the queue would run below its rate. */
const TIMER_SLACK_TICKS: f64 = 128;

function outletAhead(record: i32): f64 {
  return record === BLANK ? -Infinity : unitsAhead(record + EMPTY_AT) - loadFloat(record + OUTLET_LEAD);
}

function setOutletAhead(record: i32, units: f64): void {
  storeFloat(record + OUTLET_LEAD, unitsAhead(record + EMPTY_AT) - units);
}

export function hasOutletToKeep(record: i32): boolean {
  return outletAhead(record) >= -TIMER_SLACK_TICKS * rateOf(record);
}

export function forgetOutlet(record: i32): void {
  storeFloat(record + OUTLET_LEAD, Infinity);
}

/** Changes the level, and leaves the outlet where it is. */
export function pour(from: i32, to: i32, tokens: f64): void {
  const outlet = outletAhead(from);
  charge(from, to, tokens);
  setOutletAhead(to, outlet);
}

/** Likewise. */
export function drainBy(record: i32, units: f64): void {
  const outlet = outletAhead(record);
  drainBucketBy(record, units);
  setOutletAhead(record, outlet);
}

function bookedUnits(): f64 {
  return loadFloat(seat + BOOKED) * loadFloat(WINDOW_TICKS);
}

/** Callers still queued count as water, even where a stall or a block has let their places drain away. */
function copyFilledTo(from: i32, to: i32, units: f64): void {
  charge(from, to, 0);
  if (unitsAhead(to + EMPTY_AT) < units)
    storeSum(to + EMPTY_AT, loadFloat(seat + DRAINED), loadFloat(seat + DRAINED + 8), units, 1);
}

function ticksToDrain(units: f64): f64 {
  return units > 0 ? Math.ceil(units / loadFloat(seat + CALL_LIMIT)) : 0;
}

/**
 * A place is two floats: a reading of DRAINED. Under a view's rate it is a negative number that tells the time of
 * booking, and the water that was ahead then.
 */
function storePlace(verb: i32, record: i32): void {
  if (ownLimit(verb) === 0) copyFloats(seat + PLACE, record + EMPTY_AT, 2);
  else {
    storeFloat(seat + PLACE, -1 - loadFloat(seat + MOMENT));
    storeFloat(seat + PLACE + 8, unitsAhead(record + EMPTY_AT));
  }
}

function placeAhead(): f64 {
  if (loadFloat(seat + PLACE) >= 0) return unitsAhead(seat + PLACE);
  const ticksSince = loadFloat(seat + MOMENT) + 1 + loadFloat(seat + PLACE);
  return loadFloat(seat + PLACE + 8) - ticksSince * loadFloat(seat + CALL_LIMIT);
}

export function book(verb: i32, from: i32, to: i32, cost: f64, blockedTicks: f64): i32 {
  copyFilledTo(from, to, bookedUnits());
  if (!usesAtMost(to, loadFloat(seat + CALL_CAPACITY) - cost)) return DENIED;
  storePlace(verb, to);
  const placeTicks = ticksToDrain(unitsAhead(to + EMPTY_AT));
  storeFloat(seat + RETRY_TICKS, Math.max(placeTicks, blockedTicks + ticksToDrain(bookedUnits())));
  charge(to, to, cost);
  setOutletAhead(to, outletAhead(from));
  return PASSED | WRITES;
}

export function leave(from: i32, to: i32, cost: f64, blockedTicks: f64): i32 {
  const windowTicks = loadFloat(WINDOW_TICKS);
  // A refund or a reset lowers the level, and with it the water that can be ahead.
  const level = unitsAhead(from + EMPTY_AT);
  const place = Math.min(placeAhead() + loadFloat(seat + PLACE_SPENT) * windowTicks, level - bookedUnits());
  const due = Math.max(place, Math.min(outletAhead(from), level));
  if (due > 0 || blockedTicks > 0) {
    storeFloat(seat + RETRY_TICKS, Math.max(ticksToDrain(due), blockedTicks));
    return place > 0 ? EARLY : DENIED;
  }
  const start: f64 = -due <= TIMER_SLACK_TICKS * loadFloat(seat + CALL_LIMIT) ? due : 0;
  copyFilledTo(from, to, start + bookedUnits());
  setOutletAhead(to, start + cost * windowTicks);
  return PASSED | WRITES;
}
