// All of one thread's queues on one store. Waiters queue only with those under the same numbers, so a lower view holds up
// no higher one.
import { ALGORITHMS } from '../../model/algorithms.js';
import type { Account, Store } from '../../model/store.js';
import type { Charge } from '../charge.js';
import { Heap } from './heap.js';
import { givesWayBefore, type Line } from './line.js';
import { Outlet } from './outlet.js';
import { PacedOutlet } from './paced-outlet.js';
import { Queue, type QueueOwner } from './queue.js';
import type { Holdings } from './shares.js';
import { Siblings } from './siblings.js';
import type { Wait } from './wait-options.js';
import type { Waiter } from './waiter.js';

function numberOf({ high, low }: Account): number {
  return (high >>> 0) * 2 ** 21 + (low >>> 11);
}

/** A number for the usual key, since that is far quicker to look up. */
function nameOf(account: Account): number | string {
  const { store, view } = account;
  const key = numberOf(account);
  if (view === undefined) return key;
  const [capacity, isOwnLimit] = [store.capacity(view), store.limit(view) === store.limit(undefined)];
  const isOwn = isOwnLimit && capacity === store.capacity(undefined) && view.resetAtMs === undefined;
  return isOwn ? key : `${key} ${view.limit} ${view.capacity} ${view.resetAtMs}`;
}

export class Queues implements QueueOwner {
  waiting = 0;
  /** Whether `acquire` books a place. */
  readonly isPaced: boolean;
  readonly #byName = new Map<number | string, Queue>();
  readonly #crowd = new Heap<'crowdSlot', Line<Waiter>>('crowdSlot', givesWayBefore);
  /** From the first queue under a view. By key. */
  #siblings: Map<number, Siblings> | undefined;
  /** From the first call that names a tenant. By queue, priority and tenant. */
  #holdings: Map<string, Holdings> | undefined;
  #sweepAtSize = 0;
  readonly #store: Store;

  constructor(store: Store) {
    this.#store = store;
    this.isPaced = ALGORITHMS[store.spec.kind].paces === true;
  }

  count(line: Line<Waiter>, change: 1 | -1): void {
    this.waiting += change;
    this.#store.addTo('waiters', change);
    if (line.count > 0) this.#crowd.place(line);
    else this.#crowd.remove(line);
  }

  get nextToGiveWay(): Waiter | undefined {
    return this.#crowd.items[0]?.last;
  }

  holdingsOf(account: Account, { tenant, priority }: Wait): Holdings | undefined {
    if (!this.#store.holdsPermits || (tenant === undefined && this.#holdings === undefined)) return undefined;
    this.#holdings ??= new Map();
    const all = this.#holdings;
    const name = `${nameOf(account)} ${priority}${tenant === undefined ? '' : ` ${tenant}`}`;
    const known = all.get(name);
    if (known !== undefined) return known;
    if (all.size >= this.#sweepAtSize) {
      for (const [other, { permits, onChange }] of all) if (permits === 0 && onChange === undefined) all.delete(other);
      this.#sweepAtSize = 2 * all.size + 64;
    }
    return all.set(name, { permits: 0, onChange: undefined }).get(name);
  }

  /** Counts the permits of a charge that has passed as its tenant's, until they are given back. */
  noteHeld(charge: Charge, wait: Wait): Charge {
    const holdings = this.holdingsOf(charge.account, wait);
    if (holdings === undefined || !charge.isHeld) return charge;
    charge.onReturn = (permits) => {
      holdings.permits -= permits;
      holdings.onChange?.();
    };
    charge.onReturn(-charge.cost);
    return charge;
  }

  /** Joint waiters book no place, so on a leaky bucket they queue apart. */
  #nameOf(account: Account, isJoint: boolean): number | string {
    return isJoint && this.isPaced ? `joint ${nameOf(account)}` : nameOf(account);
  }

  find(account: Account, isJoint = false): Queue | undefined {
    return this.#byName.size === 0 ? undefined : this.#byName.get(this.#nameOf(account, isJoint));
  }

  open(account: Account, isJoint = false): Queue {
    const name = this.#nameOf(account, isJoint);
    const known = this.#byName.get(name);
    if (known !== undefined) return known;
    const queue = new Queue(this, new (this.isPaced && !isJoint ? PacedOutlet : Outlet)(this, account), name);
    if (typeof name === 'string' && !this.isPaced) this.#siblings ??= new Map();
    this.#byName.set(name, queue);
    return queue;
  }

  siblingsOf({ account }: Queue): Siblings | undefined {
    const all = this.#siblings;
    if (all === undefined) return undefined;
    const key = numberOf(account);
    if (!all.has(key)) all.set(key, new Siblings(this.#store, () => all.delete(key)));
    return all.get(key);
  }

  forget(queue: Queue): void {
    if (this.#byName.get(queue.name) === queue) this.#byName.delete(queue.name);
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
