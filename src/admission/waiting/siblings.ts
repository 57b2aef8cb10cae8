// The queues of one key under different views. While the one that needs least is refused, so would the others be. So only
// that one listens to the store, and a change costs the same however many views wait.
import { ALGORITHMS } from '../../model/algorithms.js';
import type { Account, Store } from '../../model/store.js';
import { Heap } from './heap.js';
import { watchLimits } from './limits-watch.js';
import type { Waiter } from './waiter.js';

/** A queue's last refusal. */
export class Sibling {
  slot = -1;
  /** -1 unless it has neither an alarm nor a watch. */
  restingSlot = -1;
  /** The most that the key may have used for the first waiter to pass. */
  mostUse = 0;
  /** How fast use drains under its view. 0 where views do not change that. */
  drainRate = 0;
  arrival = 0;
  readonly wake: () => void;

  constructor(wake: () => void) {
    this.wake = wake;
  }
}

function needsLess(sibling: Sibling, other: Sibling): boolean {
  return (
    (sibling.mostUse - other.mostUse || sibling.drainRate - other.drainRate || other.arrival - sibling.arrival) > 0
  );
}

export class Siblings {
  readonly #refused = new Heap<'slot', Sibling>('slot', needsLess);
  readonly #resting = new Heap<'restingSlot', Sibling>('restingSlot', (a, b) => a.drainRate > b.drainRate);
  readonly #unwatchLimits: () => void;
  readonly #forget: () => void;

  constructor(store: Store, forget: () => void) {
    this.#unwatchLimits = watchLimits(store, () => {
      for (const sibling of [...this.#resting.items]) this.#rouse(sibling);
    });
    this.#forget = forget;
  }

  /** For a queue whose first waiter is over the limit. True if it can leave the listening to another. */
  rests(sibling: Sibling, { store, view }: Account, { cost, arrival }: Waiter): boolean {
    this.#stopResting(sibling);
    sibling.mostUse = store.capacity(view) - cost;
    sibling.drainRate = ALGORITHMS[store.spec.kind].frees === 'evenly' ? store.limit(view) : 0;
    sibling.arrival = arrival;
    this.#refused.place(sibling);
    const [lead] = this.#refused.items;
    const rests = lead !== sibling && lead.drainRate >= sibling.drainRate;
    if (rests) this.#resting.place(sibling);
    this.#rouseUncovered();
    return rests;
  }

  #stopResting(sibling: Sibling): boolean {
    if (sibling.restingSlot < 0) return false;
    this.#resting.remove(sibling);
    return true;
  }

  #rouse(sibling: Sibling): void {
    if (this.#stopResting(sibling)) sibling.wake();
  }

  /** The one that needs least, and those whose use drains faster than its own. */
  #rouseUncovered(): void {
    const [[lead], resting] = [this.#refused.items, this.#resting.items];
    this.#rouse(lead);
    while (resting.length > 0 && resting[0].drainRate > lead.drainRate) this.#rouse(resting[0]);
  }

  /** For a queue that is empty, or waits for something else than the limit. */
  leave(sibling: Sibling): void {
    this.#refused.remove(sibling);
    this.#stopResting(sibling);
    if (this.#refused.items.length > 0) this.#rouseUncovered();
    else {
      this.#unwatchLimits();
      this.#forget();
    }
  }
}
