import { acquire } from '../admission/acquire.js';
import { permitOf } from '../admission/results.js';
import { parseWait } from '../admission/wait-options.js';
import { invalidArgument, kindOf, parseCost } from '../model/input.js';
import type { View } from '../model/spec.js';
import type { Target } from '../model/store.js';
import type {
  ConcurrencyLimiter,
  ConcurrencyView,
  Count,
  Handle,
  KeyInput,
  Permit,
  Stats,
  TrackedKey,
  WaitInput,
} from '../model/types.js';
import type { MemoryStore } from '../stores/memory/store.js';
import { parseEstimate, parseUpdate } from './options.js';
import { shareLimiter, TARGET } from './registry.js';
import { topOf } from './tracking.js';
import { parseView } from './view.js';
import { acquireOn } from './waiting.js';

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

  tryAcquire(key?: KeyInput, cost?: Count): Permit | null {
    const amount = parseCost(cost);
    const receipt = this.#store.tryPermit(key, amount, this.#view);
    return receipt === undefined ? null : permitOf({ receipt }, amount);
  }

  acquire(key?: KeyInput, options?: WaitInput): Promise<Permit> {
    return acquireOn(this[TARGET], key, options, permitOf);
  }

  async run<T>(key: KeyInput | undefined, task: () => T | Promise<T>, options?: WaitInput): Promise<T> {
    if (typeof task !== 'function')
      throw invalidArgument('task', kindOf(task), 'a function, after the key or undefined');
    const wait = parseWait('run', options);
    // The task runs after an await of the caller's own, and so in the caller's async context.
    const permit = await acquire(this.#store.account(key, this.#view), wait, permitOf);
    try {
      return await task();
    } finally {
      permit.release();
    }
  }

  inFlight(key?: KeyInput): number {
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
