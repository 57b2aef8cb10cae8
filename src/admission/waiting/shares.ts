// The waiters of one priority in one queue, in an order that shares the limit between tenants by their weights.
//
// Next comes the tenant with the fewest permits held for its weight, and among equals, as always on a rate, the one that
// has been served least for its weight. Under weights of 3 and 1, a call adds 1/3 to the first's service and 1 to the
// second's, so three of four calls go to the first. A tenant that comes back is lifted to the least service of those who
// wait, so idling earns nothing. This is the virtual token counter of Sheng et al., arXiv 2401.00588.
import { Heap } from './heap.js';
import { Line } from './line.js';
import type { Wait } from './wait-options.js';
import type { Waiter } from './waiter.js';

/** A forecast looks at so many other tenants. Leaving some out only makes it earlier. */
const TENANTS_IN_FORECAST = 16;

/** The permits that one tenant holds on one key, at one priority. It outlives the queue. */
export interface Holdings {
  permits: number;
  onChange: (() => void) | undefined;
}

class TenantLine extends Line<Waiter> {
  weight = 1;
  service = 0;
  holdings: Holdings | undefined;
  shareSlot = -1;
}

type Standing = Pick<TenantLine, 'first' | 'weight' | 'service' | 'holdings'>;

/** The half rounds a share to the nearest permit, where the lighter tenant's would always be rounded up. */
function standingOf({ holdings, weight }: Pick<Standing, 'holdings' | 'weight'>): number {
  return holdings === undefined || holdings.permits === 0 ? 0 : (holdings.permits + 0.5) / weight;
}

function isServedBefore(line: Standing, other: Standing): boolean {
  const older = (line.first as Waiter).arrival - (other.first as Waiter).arrival;
  return (standingOf(line) - standingOf(other) || line.service - other.service || older) < 0;
}

export class Shares {
  readonly priority: number;
  cost = 0;
  readonly #waiting = new Heap<'shareSlot', TenantLine>('shareSlot', isServedBefore);
  /** Also those that have gone, while they have had more than the others. */
  readonly #byTenant = new Map<string | undefined, TenantLine>();
  #sweepAtSize = 64;
  /** The service at which the last waiter was served. */
  #floor = 0;

  constructor(priority: number) {
    this.priority = priority;
  }

  get lines(): readonly TenantLine[] {
    return this.#waiting.items;
  }

  get first(): Waiter | undefined {
    return this.#waiting.items[0]?.first;
  }

  lineOf({ tenant }: Wait): TenantLine | undefined {
    const top = this.#waiting.items[0];
    return top !== undefined && top.first?.wait.tenant === tenant ? top : this.#byTenant.get(tenant);
  }

  #serviceOnJoining(line: TenantLine | undefined): number {
    return line?.first === undefined ? Math.max(line?.service ?? 0, this.#floor) : line.service;
  }

  #openLine({ tenant }: Wait): TenantLine {
    if (this.#byTenant.size >= this.#sweepAtSize) {
      // Those that are away are at most one call ahead, so forgetting them all now and then gives little away.
      for (const [name, line] of this.#byTenant) if (line.count === 0) this.#byTenant.delete(name);
      this.#sweepAtSize = 2 * this.#byTenant.size + 1024;
    }
    const line = new TenantLine(this.priority);
    this.#byTenant.set(tenant, line);
    return line;
  }

  add(waiter: Waiter, holdings: Holdings | undefined): void {
    const line = this.lineOf(waiter.wait) ?? this.#openLine(waiter.wait);
    line.service = this.#serviceOnJoining(line);
    line.weight = waiter.wait.weight;
    if (holdings !== undefined && holdings.onChange === undefined) {
      line.holdings = holdings;
      holdings.onChange = () => this.#waiting.place(line);
    }
    line.add(waiter);
    this.cost += waiter.cost;
    this.#waiting.place(line);
  }

  /** Counts a cost that has passed for this tenant, from this queue or as part of several. */
  noteServed(wait: Wait, cost: number): void {
    const line = this.lineOf(wait) ?? this.#openLine(wait);
    line.service = this.#serviceOnJoining(line);
    this.#floor = Math.max(this.#floor, Math.min(line.service, this.#waiting.items[0]?.service ?? Infinity));
    line.service += cost / wait.weight;
    if (line.count > 0) this.#waiting.place(line);
  }

  remove(waiter: Waiter): void {
    const line = waiter.line as TenantLine;
    line.remove(waiter);
    this.cost -= waiter.cost;
    if (line.count > 0) this.#waiting.place(line);
    else {
      this.#waiting.remove(line);
      if (line.holdings !== undefined) line.holdings.onChange = undefined;
      line.holdings = undefined;
    }
  }

  /** Plays the shares forward on copies. A line's children in the heap come after its first, so they are copied only then. */
  *inOrder(): Generator<Waiter> {
    const copies = new Heap<'shareSlot', Standing & { shareSlot: number; at: number }>('shareSlot', isServedBefore);
    const copy = (at: number) => {
      if (at >= this.lines.length) return;
      const { first, weight, service, holdings } = this.lines[at];
      copies.place({ first, weight, service, holdings: holdings && { ...holdings }, at, shareSlot: -1 });
    };
    for (copy(0); copies.items.length > 0; ) {
      const next = copies.items[0];
      const waiter = next.first as Waiter;
      yield waiter;
      next.first = waiter.behind;
      next.service += waiter.cost / next.weight;
      if (next.holdings !== undefined) next.holdings.permits += waiter.cost;
      if (next.first === undefined) copies.remove(next);
      else copies.place(next);
      if (waiter.ahead === undefined) for (const child of [1, 2]) copy(2 * next.at + child);
    }
  }

  /** Whether the waiter, who stands elsewhere, would be the first here. */
  wouldLead({ wait, arrival }: Waiter, holdings: Holdings | undefined): boolean {
    const [top, own] = [this.#waiting.items[0], this.lineOf(wait)];
    const older = arrival - ((own?.first ?? top.first) as Waiter).arrival;
    if (own?.first !== undefined) return own === top && older < 0;
    const standing = standingOf({ holdings, weight: wait.weight }) - standingOf(top);
    return (standing || this.#serviceOnJoining(own) - top.service || older) < 0;
  }

  /** At least this much passes before a waiter who stands behind `ownCostAhead` of its own tenant's. */
  costAheadOf(wait: Wait, ownCostAhead: number): number {
    const own = this.lineOf(wait);
    const startsAt = this.#serviceOnJoining(own) + ownCostAhead / wait.weight;
    let cost = ownCostAhead;
    for (const line of this.#waiting.items.slice(0, TENANTS_IN_FORECAST))
      if (line !== own) cost += Math.max(0, Math.min(line.cost, Math.floor((startsAt - line.service) * line.weight)));
    return cost;
  }
}
