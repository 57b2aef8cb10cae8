import type { Waiter } from './waiter.js';

/** The waiters of one priority. */
interface Level {
  readonly priority: number;
  last: Waiter;
  count: number;
  cost: number;
}

export function goesBefore(waiter: Waiter, other: Waiter): boolean {
  return (other.wait.priority - waiter.wait.priority || waiter.arrival - other.arrival) < 0;
}

/** Waiters in the order in which they are served: higher priorities first, and equals as they arrived. */
export class WaiterList {
  first: Waiter | undefined;
  totalCost = 0;
  /** Highest first. */
  readonly #levels: Level[] = [];

  get last(): Waiter | undefined {
    return this.#levels.at(-1)?.last;
  }

  /** Of the first level that is not above `priority`. */
  #levelIndex(priority: number): number {
    let low = 0;
    for (let high = this.#levels.length; low < high; ) {
      const middle = (low + high) >> 1;
      if (this.#levels[middle].priority > priority) low = middle + 1;
      else high = middle;
    }
    return low;
  }

  /** The cost of the waiters that a newcomer with this priority would stand behind. */
  costAheadOf(priority: number): number {
    let cost = this.totalCost;
    for (let at = this.#levels.length - 1; at >= 0 && this.#levels[at].priority < priority; at--) {
      cost -= this.#levels[at].cost;
    }
    return cost;
  }

  add(waiter: Waiter): void {
    const { priority } = waiter.wait;
    const index = this.#levelIndex(priority);
    const isNewLevel = this.#levels.at(index)?.priority !== priority;
    let ahead = isNewLevel && index === 0 ? undefined : this.#levels[isNewLevel ? index - 1 : index].last;
    // Only an `acquireAll` that comes over from another queue, or a slow booking, can be older than its level's last.
    while (ahead !== undefined && goesBefore(waiter, ahead)) ahead = ahead.ahead;
    this.#link(waiter, ahead === undefined ? this.first : ahead.behind);
    this.#link(ahead, waiter);
    if (isNewLevel) this.#levels.splice(index, 0, { priority, last: waiter, count: 0, cost: 0 });
    const level = this.#levels[index];
    if (level.last === ahead) level.last = waiter;
    level.count++;
    level.cost += waiter.cost;
    this.totalCost += waiter.cost;
  }

  remove(waiter: Waiter): void {
    const index = this.#levelIndex(waiter.wait.priority);
    const level = this.#levels[index];
    if (--level.count === 0) this.#levels.splice(index, 1);
    else if (level.last === waiter) level.last = waiter.ahead as Waiter;
    level.cost -= waiter.cost;
    this.totalCost -= waiter.cost;
    this.#link(waiter.ahead, waiter.behind);
    waiter.ahead = waiter.behind = undefined;
  }

  #link(ahead: Waiter | undefined, behind: Waiter | undefined): void {
    if (ahead === undefined) this.first = behind;
    else ahead.behind = behind;
    if (behind !== undefined) behind.ahead = ahead;
  }

  toArray(): Waiter[] {
    const waiters: Waiter[] = [];
    for (let waiter = this.first; waiter !== undefined; waiter = waiter.behind) waiters.push(waiter);
    return waiters;
  }
}
