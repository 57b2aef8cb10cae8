// The waiters of a leaky bucket, who book their places on arrival and leave when the water ahead has drained.
// The places belong to the queue and not to a waiter: when one gives up, those behind move up and the last place goes back.
import { andThen, type Eventually } from '../../model/eventually.js';
import type { Account, Answer, Booking, Receipt } from '../../model/store.js';
import { Heap } from './heap.js';
import { givesWayBefore, type Line } from './line.js';
import { Outlet } from './outlet.js';
import type { Wait } from './wait-options.js';
import type { Waiter } from './waiter.js';

interface Place {
  readonly booking: Booking;
  size: number;
  spent: number;
}

/** What a bucket makes up for after a late timer. */
const TIMER_SLACK_MS = 2;

export class PacedOutlet extends Outlet {
  override readonly isPaced = true;
  readonly #crowd = new Heap<'bucketSlot', Line<Waiter>>('bucketSlot', givesWayBefore);
  #places: Place[] = [];
  #firstPlace = 0;
  #latestReceipt: Receipt | undefined;

  addPlace(cost: number, booking: Booking): void {
    this.#latestReceipt = booking.receipt;
    if (cost > 0) this.#places.push({ booking, size: cost, spent: 0 });
  }

  /** The line that would give way to a newcomer if the bucket were full. */
  lineBehind(wait: Wait): Line<Waiter> | undefined {
    const line: Line<Waiter> | undefined = this.#crowd.items[0];
    if (line === undefined || line.priority > wait.priority) return undefined;
    return line.priority < wait.priority || line.count > this.waiters.countOf(wait) + 1 ? line : undefined;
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

  override earliestMs(costAhead: number): number {
    const { store, view } = this.account;
    const known = this.account.peekLeave(0) ?? this.lastRefusal?.answer;
    if (known === undefined) return -Infinity;
    const opensAtMs = known.allowed ? store.clock.nowMs() : known.retryAtMs;
    return opensAtMs - TIMER_SLACK_MS + (costAhead * store.spec.windowMs) / store.limit(view);
  }

  override afterInsertion(line: Line<Waiter>): void {
    this.#crowd.place(line);
  }

  override afterRemoval(line: Line<Waiter>, cost: number, wasServed: boolean): void {
    if (line.count > 0) this.#crowd.place(line);
    else this.#crowd.remove(line);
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
