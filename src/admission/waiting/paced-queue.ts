// The waiters of a leaky bucket, who book their places on arrival and leave when the water ahead has drained.
// The places belong to the queue and not to a waiter: when one gives up, those behind move up and the last place goes back.
import { andThen, type Eventually } from '../../model/eventually.js';
import type { Account, Answer, Booking, Receipt } from '../../model/store.js';
import { Queue, type QueueOwner } from './queue.js';
import type { Waiter } from './waiter.js';

interface Place {
  readonly booking: Booking;
  size: number;
  spent: number;
}

/** What a bucket makes up for after a late timer. */
const TIMER_SLACK_MS = 2;

export class PacedQueue extends Queue {
  #places: Place[] = [];
  #firstPlace = 0;
  #latestReceipt: Receipt | undefined;

  constructor(owner: QueueOwner, account: Account, name: number | string) {
    super(owner, account, name, true);
  }

  joinBooked(waiter: Waiter, booking: Booking): void {
    this.#latestReceipt = booking.receipt;
    if (waiter.cost > 0) this.#places.push({ booking, size: waiter.cost, spent: 0 });
    this.insert(waiter);
  }

  /** Timers count whole milliseconds, so those who are due within one leave together. */
  protected override groupCost(): number {
    const { store, view } = this.account;
    return Math.min(store.capacity(view), Math.floor(store.limit(view) / store.spec.windowMs));
  }

  protected override take(account: Account, cost: number): Eventually<Answer> {
    const place: Place | undefined = this.#places[this.#firstPlace];
    return andThen(account.leave(cost, this.waiters.totalCost, place?.booking, place?.spent ?? 0), (answer) => {
      this.#latestReceipt = answer.receipt ?? this.#latestReceipt;
      return answer;
    });
  }

  /** Its place went back when it gave up. */
  protected override passedTooLate(): void {}

  protected override earliestMs(costAhead: number): number {
    const { store, view } = this.account;
    const known = this.account.peekLeave(0) ?? this.lastRefusal?.answer;
    if (known === undefined) return -Infinity;
    const opensAtMs = known.allowed ? store.clock.nowMs() : known.retryAtMs;
    return opensAtMs - TIMER_SLACK_MS + (costAhead * store.spec.windowMs) / store.limit(view);
  }

  protected override afterRemoval(cost: number, wasServed: boolean): void {
    if (wasServed) this.#spendFirstPlaces(cost);
    else this.#returnLastPlaces(cost);
  }

  #spendFirstPlaces(cost: number): void {
    for (let rest = cost; rest > 0; ) {
      const place = this.#places[this.#firstPlace];
      const part = Math.min(rest, place.size - place.spent);
      place.spent += part;
      rest -= part;
      if (place.spent === place.size) this.#firstPlace++;
    }
    if (this.#firstPlace * 2 > this.#places.length) {
      this.#places = this.#places.slice(this.#firstPlace);
      this.#firstPlace = 0;
    }
  }

  #returnLastPlaces(cost: number): void {
    const returned: [number, Booking][] = [];
    for (let rest = cost; rest > 0; ) {
      const place = this.#places[this.#places.length - 1];
      const part = Math.min(rest, place.size - place.spent);
      place.size -= part;
      rest -= part;
      if (place.spent === place.size) this.#places.pop();
      returned.push([part, place.booking]);
    }
    // Only now, since giving a place back wakes this queue.
    for (const [part, booking] of returned) this.account.unbook(part, booking, this.#latestReceipt);
  }
}
