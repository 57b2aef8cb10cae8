// The numbers that a call is judged by: the limiter's, or those of the view that it carries.
import { algorithm, loadFloat, seat, storeFloat } from 'machine';
import { SLIDING_LOG, VIEWED } from './codes';
import {
  CALL_CAPACITY,
  CALL_LIMIT,
  CALL_WINDOW_END,
  CAPACITY,
  GIVEN_CAPACITY,
  LIMIT,
  VIEW_CAPACITY,
  VIEW_LIMIT,
  VIEW_RESET_AT,
  WINDOW_END,
} from './layout';

function givenOr(given: f64, otherwise: f64): f64 {
  return given < 0 ? otherwise : given;
}

/** Read the time first, which brings the settings up to date. */
export function adoptNumbers(verb: i32, now: f64): void {
  let limit = loadFloat(seat + LIMIT);
  let capacity = loadFloat(seat + CAPACITY);
  let windowEnd = loadFloat(seat + WINDOW_END);
  if ((verb & VIEWED) !== 0) {
    limit = givenOr(loadFloat(seat + VIEW_LIMIT), limit);
    capacity =
      limit === 0 ? 0 : givenOr(loadFloat(seat + VIEW_CAPACITY), givenOr(loadFloat(seat + GIVEN_CAPACITY), limit));
    // To a log it says when this charge stops counting, which may be at once.
    if (loadFloat(seat + VIEW_RESET_AT) > (algorithm === SLIDING_LOG ? 0 : now))
      windowEnd = loadFloat(seat + VIEW_RESET_AT);
  }
  storeFloat(seat + CALL_LIMIT, limit);
  storeFloat(seat + CALL_CAPACITY, capacity);
  storeFloat(seat + CALL_WINDOW_END, windowEnd);
}

/** The call's limit if it is the view's own, else 0. */
export function ownLimit(verb: i32): f64 {
  return (verb & VIEWED) === 0 ? 0 : givenOr(loadFloat(seat + VIEW_LIMIT), 0);
}

/** The call's capacity if the view has a say in it, else 0. */
export function ownCapacity(verb: i32): f64 {
  if ((verb & VIEWED) === 0 || (loadFloat(seat + VIEW_LIMIT) < 0 && loadFloat(seat + VIEW_CAPACITY) < 0)) return 0;
  return loadFloat(seat + CALL_CAPACITY);
}
