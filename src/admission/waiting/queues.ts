// Finds the queue for a key. Waiters queue only with those under the same numbers, so a lower view holds up no higher one.
import { ALGORITHMS } from '../../model/algorithms.js';
import { type Account, isSameKey, type Store } from '../../model/store.js';
import { PacedQueue } from './paced-queue.js';
import { Queue, type QueueOwner } from './queue.js';
import type { Waiter } from './waiter.js';

const VIEW_FIELDS = ['limit', 'capacity', 'resetAtMs'] as const;

function serves({ account }: Queue, wanted: Account): boolean {
  const { view } = account;
  const isSameView = view === wanted.view || VIEW_FIELDS.every((field) => view?.[field] === wanted.view?.[field]);
  return isSameKey(account, wanted) && isSameView;
}

export class Queues implements QueueOwner {
  waiting = 0;
  /** Whether `acquire` books a place. */
  readonly isPaced: boolean;
  /** By half of the key's hash, which as a small integer is quick to look up. */
  readonly #byHash = new Map<number, Queue[]>();
  /** How many wait at each priority but 0, which keeps the usual waiter out of this map. */
  readonly #byPriority = new Map<number, number>();
  readonly #store: Store;

  constructor(store: Store) {
    this.#store = store;
    this.isPaced = ALGORITHMS[store.spec.kind].paces === true;
  }

  count({ wait: { priority } }: Waiter, change: 1 | -1): void {
    this.waiting += change;
    this.#store.addTo('waiters', change);
    if (priority === 0) return;
    const count = (this.#byPriority.get(priority) ?? 0) + change;
    if (count === 0) this.#byPriority.delete(priority);
    else this.#byPriority.set(priority, count);
  }

  lowestBelow(priority: number): Waiter | undefined {
    let lowest = priority;
    let atZero = this.waiting;
    for (const [other, count] of this.#byPriority) {
      lowest = Math.min(lowest, other);
      atZero -= count;
    }
    if (atZero > 0) lowest = Math.min(lowest, 0);
    if (lowest === priority) return undefined;
    for (const queues of this.#byHash.values()) {
      for (const { waiters } of queues) if (waiters.last?.wait.priority === lowest) return waiters.last;
    }
    return undefined;
  }

  /** On a leaky bucket `acquire` waits in the paced queue, and `acquireAll` in the other. */
  find(account: Account, isPaced: boolean): Queue | undefined {
    for (const queue of this.#byHash.get(account.high) ?? [])
      if (queue.isPaced === isPaced && serves(queue, account)) return queue;
    return undefined;
  }

  has(account: Account): boolean {
    return this.#byHash.size > 0 && this.find(account, false) !== undefined;
  }

  open(account: Account): Queue {
    return this.find(account, false) ?? this.#add(new Queue(this, account));
  }

  openPaced(account: Account): PacedQueue {
    return (this.find(account, true) as PacedQueue | undefined) ?? this.#add(new PacedQueue(this, account));
  }

  #add<Added extends Queue>(queue: Added): Added {
    const { high } = queue.account;
    this.#byHash.set(high, [...(this.#byHash.get(high) ?? []), queue]);
    return queue;
  }

  forget(queue: Queue): void {
    const { high } = queue.account;
    const others = this.#byHash.get(high)?.filter((other) => other !== queue);
    if (others?.length) this.#byHash.set(high, others);
    else this.#byHash.delete(high);
  }
}

const byStore = new WeakMap<Store, Queues>();

export function queuesOf(store: Store): Queues {
  let queues = byStore.get(store);
  if (queues === undefined) {
    queues = new Queues(store);
    byStore.set(store, queues);
  }
  return queues;
}
