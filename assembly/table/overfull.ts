// A flood of new keys would pay for a search of the whole path each time. But one search that finds every cell busy
// shows, at the odds that `maxKeys` promises, that the table holds more than `maxKeys` keys. That stays true until the
// first of those keys comes to rest, and until then a new key need look no further than its home rows.
import { loadFloat, loadInt, seat, storeFloat, storeInt } from 'machine';
import { holdsPermits } from '../algorithms/index';
import {
  MAIN_ROW_COUNT,
  MAX_MAIN_STEPS,
  OVERFULL_EVICTS,
  OVERFULL_FIRST_REST,
  OVERFULL_UNDER_SETTINGS,
  OVERFULL_UNTIL,
  SEEN_SETTINGS,
  TICKS_PER_MS,
} from '../layout';

/** Keys can rest early in ways that nobody reports here, such as under a view's higher rate. */
const TRUSTED_FOR_TICKS: f64 = 100 * TICKS_PER_MS;

/** The tick until which the table is known to be overfull. It is in the past if nothing is known. */
export function overfullUntil(): f64 {
  return loadInt(OVERFULL_UNDER_SETTINGS) === loadInt(seat + SEEN_SETTINGS) ? loadFloat(OVERFULL_UNTIL) : 0;
}

export function overfullFirstRest(): f64 {
  return loadFloat(OVERFULL_FIRST_REST);
}

/** Did the search that showed it find a key that may be evicted? */
export function overfullEvicts(): boolean {
  return loadInt(OVERFULL_EVICTS) !== 0;
}

export function noteOverfull(searchedAt: f64, firstRestAt: f64, evicts: boolean): void {
  // Nobody knows when a permit returns. And in a small table each free cell matters.
  if (holdsPermits() || loadInt(MAIN_ROW_COUNT) <= MAX_MAIN_STEPS) return;
  storeInt(OVERFULL_EVICTS, evicts ? 1 : 0);
  storeFloat(OVERFULL_FIRST_REST, firstRestAt);
  storeFloat(OVERFULL_UNTIL, Math.min(firstRestAt, searchedAt + TRUSTED_FOR_TICKS));
  storeInt(OVERFULL_UNDER_SETTINGS, loadInt(seat + SEEN_SETTINGS));
}

/** For when a key may have come to rest ahead of its time. */
export function forgetOverfull(): void {
  if (loadFloat(OVERFULL_UNTIL) !== 0) storeFloat(OVERFULL_UNTIL, 0);
}
