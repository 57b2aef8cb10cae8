// Waiting on one limiter.
import { andThen, type Eventually } from '../../model/eventually.js';
import { type Account, type Booking, type Cause, isLocal } from '../../model/store.js';
import { Charge } from '../charge.js';
import type { PacedOutlet } from './paced-outlet.js';
import type { Queue } from './queue.js';
import { type Queues, queuesOf } from './queues.js';
import { certainRejection, type Rejection } from './rejections.js';
import type { Wait } from './wait-options.js';
import { SingleWaiter, type ToResult, type Waiter } from './waiter.js';

const BOOKING_REJECTIONS: Partial<Record<Cause, Rejection>> = {
  tooHigh: 'tooHigh',
  full: 'tableFull',
  tooLate: 'timeout',
  outage: 'outage',
};

function retryAtMsAfter(why: Rejection, booking: Booking, { account, cost }: Waiter): number | undefined {
  if (why === 'timeout' || why === 'tableFull') return booking.retryAtMs;
  return why === 'bucketFull' && isLocal(account) ? account.peek(cost).retryAtMs : undefined;
}

function joinWithBooking(queues: Queues, waiter: Waiter, booking: Booking): void {
  const { account, cost } = waiter;
  if (account.store.isClosed) waiter.refuse('closed');
  if (booking.cause !== undefined) {
    const why = BOOKING_REJECTIONS[booking.cause] ?? 'bucketFull';
    waiter.refuse(why, { fallback: booking.fallback, retryAtMs: retryAtMsAfter(why, booking, waiter) });
  } else if (waiter.isOver) account.unbook(cost, booking, undefined);
  else {
    const queue = queues.open(account);
    (queue.outlet as PacedOutlet).addPlace(cost, booking);
    queue.insert(waiter);
    if (!waiter.isOver) queue.letWait(waiter);
  }
}

/** Whether the bucket would have room for the waiter without those who give way to it. If so, the first of them does. */
function makeRoom(queues: Queues, { account, cost, wait }: Waiter): Eventually<boolean> {
  const outlet = queues.find(account)?.outlet as PacedOutlet | undefined;
  if (outlet?.lineBehind(wait) === undefined) return false;
  return andThen(account.peek(0), ({ remaining }) => {
    const line = outlet.lineBehind(wait);
    const lowerCost = outlet.waiters.totalCost - outlet.waiters.costAbove(wait.priority - 1);
    if (line === undefined || Math.max(lowerCost, line.cost) + remaining < cost) return false;
    line.last?.refuse('bucketFull');
    return true;
  });
}

function bookAndJoin(queues: Queues, waiter: Waiter): Eventually<void> {
  const { account, cost, wait } = waiter;
  const waiters = queues.find(account)?.waiters;
  // One that overtakes others leaves in one of their places, not in the one that it books.
  const overtakes = waiters !== undefined && waiters.costAheadOf(wait) < waiters.totalCost;
  const booked = account.book(cost, waiters?.totalCost ?? 0, overtakes ? Infinity : waiter.deadlineMs);
  return andThen(booked, (booking) => {
    const lacksRoom = booking.cause !== undefined && BOOKING_REJECTIONS[booking.cause] === undefined;
    return andThen(lacksRoom && !waiter.isOver && makeRoom(queues, waiter), (hasMadeRoom) =>
      hasMadeRoom ? bookAndJoin(queues, waiter) : joinWithBooking(queues, waiter, booking),
    );
  });
}

/** Gives the result itself if there is no need to wait. */
export function acquire<T>(account: Account, wait: Wait, toResult: ToResult<T>): Eventually<T> {
  const { store } = account;
  const queues = queuesOf(store);
  const queue = queues.find(account);
  if (queue === undefined && !queues.isPaced && !store.isClosed && isLocal(account) && !account.isAwaited()) {
    const charge = new Charge(account, wait.cost);
    if (charge.tryAtOnce()) return toResult(queues.noteHeld(charge, wait));
  }
  return enqueue(queues, queue, new SingleWaiter(wait, account, toResult));
}

function enqueue<T>(queues: Queues, found: Queue | undefined, waiter: SingleWaiter<T>): Promise<T> {
  if (queues.isPaced) {
    const rejection = certainRejection(waiter.account, waiter.cost);
    if (rejection !== undefined) waiter.refuse(rejection);
    else if (bookAndJoin(queues, waiter) instanceof Promise) waiter.park();
  } else {
    const queue = found ?? queues.open(waiter.account);
    queue.join(waiter);
    if (!waiter.isOver) queue.letWait(waiter);
  }
  return waiter.promise;
}
