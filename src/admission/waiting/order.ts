// The order of one queue's waiters: higher priorities first, and within one by fair shares. A step takes O(log n).
import { type Holdings, Shares } from './shares.js';
import type { Wait } from './wait-options.js';
import type { Waiter } from './waiter.js';

/** A node of a treap by priority, in which each knows the cost that waits in and under it. */
class Level extends Shares {
  readonly rank = Math.random();
  higher: Level | undefined;
  lower: Level | undefined;
  treeCost = 0;
}

function summed(level: Level): Level {
  level.treeCost = level.cost + (level.higher?.treeCost ?? 0) + (level.lower?.treeCost ?? 0);
  return level;
}

function join(higher: Level | undefined, lower: Level | undefined): Level | undefined {
  if (higher === undefined || lower === undefined) return higher ?? lower;
  if (higher.rank > lower.rank) higher.lower = join(higher.lower, lower);
  else lower.higher = join(higher, lower.higher);
  return summed(higher.rank > lower.rank ? higher : lower);
}

/** Into those above the priority and those below. One that has it is left out. */
function split(tree: Level | undefined, priority: number): [Level | undefined, Level | undefined] {
  if (tree === undefined || tree.priority === priority) return [tree?.higher, tree?.lower];
  const [higher, lower] = split(tree.priority > priority ? tree.lower : tree.higher, priority);
  if (tree.priority > priority) tree.lower = higher;
  else tree.higher = lower;
  return tree.priority > priority ? [summed(tree), lower] : [higher, summed(tree)];
}

function* highestFirst(tree: Level | undefined): Generator<Level> {
  if (tree === undefined) return;
  yield* highestFirst(tree.higher);
  yield tree;
  yield* highestFirst(tree.lower);
}

export class Order {
  count = 0;
  #root: Level | undefined;
  #highest: Level | undefined;

  get first(): Waiter | undefined {
    return this.#highest?.first;
  }

  get totalCost(): number {
    return this.#root?.treeCost ?? 0;
  }

  /** On its way it adds `cost` to the sums. */
  #find(priority: number, cost = 0): Level | undefined {
    let level = this.#root;
    for (; level !== undefined; level = level.priority > priority ? level.lower : level.higher) {
      level.treeCost += cost;
      if (level.priority === priority) break;
    }
    return level;
  }

  #replace(priority: number, level: Level | undefined): void {
    const [higher, lower] = split(this.#root, priority);
    this.#highest = this.#root = join(join(higher, level), lower);
    while (this.#highest?.higher !== undefined) this.#highest = this.#highest.higher;
  }

  add(waiter: Waiter, holdings: Holdings | undefined): void {
    const { priority } = waiter.wait;
    if (this.#find(priority) === undefined) this.#replace(priority, new Level(priority));
    this.#find(priority, waiter.cost)?.add(waiter, holdings);
    this.count++;
  }

  remove(waiter: Waiter): void {
    const level = this.#find(waiter.wait.priority, -waiter.cost) as Level;
    level.remove(waiter);
    if (level.lines.length === 0) this.#replace(level.priority, undefined);
    this.count--;
  }

  noteServed(wait: Wait, cost: number): void {
    this.#find(wait.priority)?.noteServed(wait, cost);
  }

  wouldLead(waiter: Waiter, holdings: Holdings | undefined): boolean {
    const highest = this.#highest;
    if (highest?.priority === waiter.wait.priority) return highest.wouldLead(waiter, holdings);
    return highest === undefined || highest.priority < waiter.wait.priority;
  }

  costAbove(priority: number): number {
    let cost = 0;
    for (let level = this.#root; level !== undefined; level = level.priority > priority ? level.lower : level.higher)
      if (level.priority > priority) cost += level.cost + (level.higher?.treeCost ?? 0);
    return cost;
  }

  /** At least this much passes before a newcomer. `leavingCost` of its tenant's is about to go. */
  costAheadOf(wait: Wait, leavingCost = 0): number {
    const level = this.#find(wait.priority);
    const ownCost = (level?.lineOf(wait)?.cost ?? 0) - leavingCost;
    return this.costAbove(wait.priority) + (level?.costAheadOf(wait, ownCost) ?? 0);
  }

  /** How many of this tenant's wait at this priority. */
  countOf(wait: Wait): number {
    return this.#find(wait.priority)?.lineOf(wait)?.count ?? 0;
  }

  /** Those of the highest priority, in the order in which they would pass. Nobody may join or leave meanwhile. */
  front(): Iterable<Waiter> {
    return this.#highest?.inOrder() ?? [];
  }

  /** Asks of each waiter, with the least cost that is ahead of it, whether it stays. It may leave within that call. */
  sift(stays: (waiter: Waiter, costAhead: number) => boolean): void {
    for (const level of [...highestFirst(this.#root)]) {
      const costAbove = this.costAbove(level.priority);
      for (const line of [...level.lines]) {
        const waiters: Waiter[] = [];
        for (let waiter = line.first; waiter !== undefined; waiter = waiter.behind) waiters.push(waiter);
        let ownCost = 0;
        for (const waiter of waiters)
          if (waiter.line === line && stays(waiter, costAbove + level.costAheadOf(waiter.wait, ownCost)))
            ownCost += waiter.cost;
      }
    }
  }
}
