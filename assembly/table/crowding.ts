// A flood of new keys would pay for a search of the whole reach each time. But one search that finds every slot busy
// shows, at the odds that `maxKeys` promises, that the table holds more than `maxKeys` keys. That stays true until the
// first of those keys comes to rest, and until then a new key need only look at its home line.
import { loadFloat, loadInt, seat, storeFloat, storeInt } from 'machine';
import { holdsPermits } from '../algorithms/index';
import { CROWD_HAS_NO_VICTIM, CROWDED_UNDER_SETTINGS, CROWDED_UNTIL, LINE_COUNT, SEEN_SETTINGS } from '../layout';
import { MAX_REACH_LINES } from './probe';

export function isCrowded(now: f64): boolean {
  return now < loadFloat(CROWDED_UNTIL) && loadInt(CROWDED_UNDER_SETTINGS) === loadInt(seat + SEEN_SETTINGS);
}

export function crowdHasNoVictim(): boolean {
  return loadInt(CROWD_HAS_NO_VICTIM) !== 0;
}

export function noteCrowd(until: f64, hasVictim: boolean): void {
  // Nobody knows when a permit returns. And in a small table each free slot matters.
  if (holdsPermits() || loadInt(LINE_COUNT) <= MAX_REACH_LINES) return;
  storeInt(CROWD_HAS_NO_VICTIM, hasVictim ? 0 : 1);
  storeFloat(CROWDED_UNTIL, until);
  storeInt(CROWDED_UNDER_SETTINGS, loadInt(seat + SEEN_SETTINGS));
}

/** For when a key may have come to rest ahead of its time. */
export function forgetCrowd(): void {
  if (loadFloat(CROWDED_UNTIL) !== 0) storeFloat(CROWDED_UNTIL, 0);
}
