import { Charge } from '../admission/charge.js';
import { permitOf } from '../admission/results.js';
import { parseCost } from '../model/input.js';
import type { View } from '../model/spec.js';
import type { Target } from '../model/store.js';
import type {
  ConcurrencyLimiter,
  ConcurrencyView,
  Count,
  Handle,
  Key,
  Permit,
  Stats,
  TrackedKey,
  WaitOptions,
} from '../model/types.js';
import type { MemoryStore } from '../stores/memory/store.js';
import { parseEstimate, parseUpdate } from './options.js';
import { shareLimiter, TARGET } from './registry.js';
import { topOf } from './tracking.js';
import { parseView } from './view.js';
import { acquireOn, runOn } from './waiting.js';

/** The methods that take a key. */
class SharedConcurrencyView implements ConcurrencyView {
  readonly name: string;
  readonly #store: MemoryStore;
  readonly #view: View | undefined;

  constructor(store: MemoryStore, view: View | undefined) {
    this.name = store.spec.name;
    this.#store = store;
    this.#view = view;
  }

  get [TARGET](): Target {
    return { store: this.#store, view: this.#view };
  }

  tryAcquire(key?: Key, cost?: Count): Permit | null {
    const charge = new Charge(this.#store.account(key, this.#view), parseCost(cost));
    if (charge.tryAtOnce()) return permitOf(charge);
    charge.count();
    return null;
  }

  acquire(key?: Key, options?: WaitOptions): Promise<Permit> {
    return acquireOn(this[TARGET], key, options, permitOf);
  }

  run<T>(key: Key | undefined, task: () => T | Promise<T>, options?: WaitOptions): Promise<T> {
    return runOn(this.#store, this.#view, key, task, options);
  }

  inFlight(key?: Key): number {
    return this.#store.account(key, this.#view).used();
  }
}

export class SharedConcurrencyLimiter extends SharedConcurrencyView implements ConcurrencyLimiter {
  readonly engine: 'wasm' | 'js';
  readonly #store: MemoryStore;

  constructor(store: MemoryStore) {
    super(store, undefined);
    this.engine = store.engineName;
    this.#store = store;
  }

  with(numbers: unknown): ConcurrencyView {
    this.#store.uses.note('views');
    return new SharedConcurrencyView(this.#store, parseView(this.#store, numbers));
  }

  update(settings: unknown): void {
    this.#store.update(parseUpdate(this.#store.spec, settings));
  }

  stats(options?: unknown): Stats {
    return this.#store.stats(parseEstimate(options));
  }

  top(count?: Count): TrackedKey[] {
    return topOf(this.#store, count);
  }

  close(): void {
    this.#store.close();
  }

  share(): Handle<ConcurrencyLimiter> {
    return shareLimiter<ConcurrencyLimiter>(this, this.#store);
  }
}
