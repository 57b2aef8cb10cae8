import { acquire } from '../admission/acquire.js';
import { type Charge, chargeOf, lapseSignalOf } from '../admission/charge.js';
import { parseWait } from '../admission/wait-options.js';
import { invalidArgument, kindOf } from '../model/input.js';
import type {
  RemoteConcurrencyLimiter,
  RemoteConcurrencyView,
  RemotePermit,
  RemoteStats,
} from '../model/remote-types.js';
import type { View } from '../model/spec.js';
import type { Answer, Target } from '../model/store.js';
import type { Count, KeyInput, TrackedKey, WaitInput } from '../model/types.js';
import type { RedisStore } from '../stores/redis/store.js';
import { TARGET } from './registry.js';
import { topOf } from './tracking.js';
import { parseView } from './view.js';
import { acquireOn } from './waiting.js';

class RedisPermit implements RemotePermit {
  declare degraded?: true;
  readonly #charge: Charge | undefined;
  #signal: AbortSignal | undefined;

  constructor({ receipt, fallback }: Answer, cost: number) {
    this.#charge = chargeOf(receipt, cost);
    if (fallback !== undefined) this.degraded = true;
  }

  // Closures, so that `response.on('close', permit.release)` works.
  readonly release = (): void => void this.#charge?.undo();
  readonly overloaded = this.release;

  get signal(): AbortSignal {
    this.#signal ??= lapseSignalOf([this.#charge]);
    return this.#signal;
  }

  [Symbol.dispose](): void {
    this.release();
  }
}

function remotePermitOf(answer: Answer, cost: number): RemotePermit {
  return new RedisPermit(answer, cost);
}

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

  acquire(key?: KeyInput, options?: WaitInput): Promise<RemotePermit> {
    return acquireOn(this[TARGET], key, options, remotePermitOf);
  }

  async run<T>(key: KeyInput | undefined, task: (signal: AbortSignal) => T | Promise<T>, options?: WaitInput) {
    if (typeof task !== 'function')
      throw invalidArgument('task', kindOf(task), 'a function, after the key or undefined');
    const permit = await acquire(this.#store.account(key, this.#view), parseWait('run', options), remotePermitOf);
    try {
      return await task(permit.signal);
    } finally {
      permit.release();
    }
  }

  async inFlight(key?: KeyInput): Promise<number> {
    const used = await this.#store.account(key, this.#view).used();
    if (used === undefined) throw this.#store.remote.unavailable();
    return used;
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
