import { remotePermitOf } from '../admission/results.js';
import type {
  RemoteConcurrencyLimiter,
  RemoteConcurrencyView,
  RemotePermit,
  RemoteStats,
} from '../model/remote-types.js';
import type { View } from '../model/spec.js';
import type { Target } from '../model/store.js';
import type { Count, Key, TrackedKey, WaitOptions } from '../model/types.js';
import type { RedisStore } from '../stores/redis/store.js';
import { TARGET } from './registry.js';
import { topOf } from './tracking.js';
import { parseView } from './view.js';
import { acquireOn, runOn } from './waiting.js';

/** The methods that take a key. */
class RedisConcurrencyView implements RemoteConcurrencyView {
  readonly name: string;
  readonly #store: RedisStore;
  readonly #view: View | undefined;

  constructor(store: RedisStore, view: View | undefined) {
    this.name = store.spec.name;
    this.#store = store;
    this.#view = view;
  }

  get [TARGET](): Target {
    return { store: this.#store, view: this.#view };
  }

  acquire(key?: Key, options?: WaitOptions): Promise<RemotePermit> {
    return acquireOn(this[TARGET], key, options, remotePermitOf);
  }

  run<T>(key: Key | undefined, task: (signal: AbortSignal) => T | Promise<T>, options?: WaitOptions): Promise<T> {
    return runOn(this.#store, this.#view, key, task, options);
  }

  async inFlight(key?: Key): Promise<number> {
    const state = await this.#store.account(key, this.#view).state();
    if (state === undefined) throw this.#store.remote.unavailable();
    return state.used;
  }
}

export class RedisConcurrencyLimiter extends RedisConcurrencyView implements RemoteConcurrencyLimiter {
  readonly #store: RedisStore;

  constructor(store: RedisStore) {
    super(store, undefined);
    this.#store = store;
  }

  with(numbers: unknown): RemoteConcurrencyView {
    return new RedisConcurrencyView(this.#store, parseView(this.#store, numbers));
  }

  stats(): RemoteStats {
    return this.#store.stats();
  }

  top(count?: Count): TrackedKey[] {
    return topOf(this.#store.local, count);
  }

  close(): Promise<void> {
    return this.#store.close();
  }
}
