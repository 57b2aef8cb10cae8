// Enforces an adaptive limit. The kernel keeps only the ceiling, and is given the limit in force with each call.
import { ADAPTIVE_AREA } from '../../../../assembly/layout.js';
import type { View } from '../../../model/spec.js';
import type { Answer } from '../../../model/store.js';
import { type AccountStore, MemoryAccount } from '../account.js';
import type { Bounds } from './round.js';
import { SharedLimit, WORD_COUNT } from './shared-limit.js';

export class AdaptiveLimit {
  readonly #store: AccountStore;
  readonly #min: number;
  readonly #shared: SharedLimit;

  constructor(store: AccountStore, min: number) {
    this.#store = store;
    this.#min = min;
    this.#shared = new SharedLimit(new BigInt64Array(store.engine.views.ints.buffer, ADAPTIVE_AREA, WORD_COUNT));
  }

  get #bounds(): Bounds {
    return { min: this.#min, ceiling: this.#store.engine.limit() };
  }

  /** A view's limit is scaled in proportion. It is rounded down, which keeps its headroom, but never to 0. */
  inForce(view: View | undefined): number {
    const bounds = this.#bounds;
    const limit = this.#shared.inForce(bounds);
    if (view?.limit === undefined) return limit;
    if (limit === bounds.ceiling || view.limit === 0) return view.limit;
    return Math.max(1, Math.floor((view.limit * limit) / bounds.ceiling));
  }

  /** Gives the `report` of a permit that is taken now. */
  reporter(usage: number): (wasOverloaded: boolean) => void {
    const { clock, watchers } = this.#store;
    const taking = { takenMs: clock.nowMs(), usage };
    let isReported = false;
    return (wasOverloaded) => {
      if (isReported) return;
      isReported = true;
      if (this.#shared.report(taking, wasOverloaded, this.#bounds, clock.nowMs())) watchers.allChanged();
    };
  }

  clear(): void {
    this.#shared.clear();
  }
}

export class AdaptiveAccount extends MemoryAccount {
  readonly #limit: AdaptiveLimit;

  constructor(store: AccountStore, key: unknown, view: View | undefined, limit: AdaptiveLimit) {
    super(store, key, view);
    this.#limit = limit;
  }

  /** A cost that fits the ceiling but not the limit in force passes alone, or it might never pass. */
  protected override viewFor(cost: number): View {
    const limit = Math.max(this.#limit.inForce(this.view), Math.min(cost, this.store.capacity(this.view)));
    return { limit, capacity: undefined, resetAtMs: undefined };
  }

  /** Its receipt needs the numbers. */
  override tryPermit(): undefined {}

  override take(cost: number, locksOut: boolean): Answer {
    const answer = super.take(cost, locksOut);
    const { receipt, capacity, remaining } = answer;
    if (receipt === undefined || cost === 0) return answer;
    const usage = capacity > cost ? 1 - remaining / (capacity - cost) : 1;
    return { ...answer, receipt: { ...receipt, report: this.#limit.reporter(usage) } };
  }
}
