// Each seat counts for itself, and keeps its counts when it changes hands. `clear` moves a baseline instead of
// zeroing them, since only a seat's owner may write there.
import { ALLOWED_COUNT, COUNTER_BASELINES, COUNTER_COUNT } from '../../../../assembly/layout.js';
import { seatsInUse } from './growth.js';
import { seatAddress } from './seats.js';
import type { Views } from './views.js';

export function sumOverSeats({ ints, floats }: Views, counter: number): number {
  let sum = 0;
  for (let seat = seatsInUse(ints) - 1; seat >= 0; seat--) sum += floats[(seatAddress(seat) + counter) >> 3];
  return sum;
}

function baselineIndex(counter: number): number {
  return (COUNTER_BASELINES + counter - ALLOWED_COUNT) >> 3;
}

export function readCounter(views: Views, counter: number): number {
  // The baseline is read first, so that a `clear` in between cannot make the difference negative.
  const baseline = views.floats[baselineIndex(counter)];
  return sumOverSeats(views, counter) - baseline;
}

export function clearCounters(views: Views): void {
  for (let counter = ALLOWED_COUNT; counter < ALLOWED_COUNT + COUNTER_COUNT * 8; counter += 8) {
    views.floats[baselineIndex(counter)] = sumOverSeats(views, counter);
  }
}
