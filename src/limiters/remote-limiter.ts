import { reservationOf, toDecision } from '../admission/results.js';
import type { ToResult } from '../admission/waiter.js';
import { parseBlockMs, parseCost } from '../model/input.js';
import type { RemoteLimiter, RemoteStats, RemoteView } from '../model/remote-types.js';
import type { View } from '../model/spec.js';
import type { Target } from '../model/store.js';
import type { BlockedKeys, Count, Duration, KeyInput, TrackedKey, WaitInput } from '../model/types.js';
import type { Finish, RedisAccount } from '../stores/redis/account.js';
import { VERBS, type Verb } from '../stores/redis/script/script.js';
import type { RedisStore } from '../stores/redis/store.js';
import { TARGET } from './registry.js';
import { blockedOf, topOf } from './tracking.js';
import { parseView } from './view.js';
import { acquireOn } from './waiting.js';

type RemoteDecision = Awaited<ReturnType<RemoteLimiter['consume']>>;
type RemoteReservation = Awaited<ReturnType<RemoteLimiter['reserve']>>;

const remoteReservationOf = reservationOf as ToResult<RemoteReservation>;

const countedDecision: Finish<RemoteDecision> = (answer, _cost, { store, key }) => {
  store.count(answer, key);
  return toDecision(answer);
};

const countedReservation: Finish<RemoteReservation> = (answer, cost, { store, key }) => {
  store.count(answer, key);
  return remoteReservationOf(answer, cost, store);
};

/** The methods that take a key. */
class RedisView implements RemoteView {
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

  // Not an async function, whose frame would be most of what a leased decision allocates.
  #decide<T>(key: unknown, givenCost: unknown, verb: Verb, isFinal: boolean, finish: Finish<T>): Promise<T> {
    try {
      const cost = parseCost(givenCost);
      return Promise.resolve(this.#store.account(key, this.#view).ask(verb, cost, isFinal, finish));
    } catch (error) {
      return Promise.reject(error);
    }
  }

  consume(key?: KeyInput, cost?: Count): Promise<RemoteDecision> {
    try {
      const decision = this.#store.consumeFromLease(key, this.#view, parseCost(cost));
      return decision ? Promise.resolve(decision) : this.#decide(key, cost, VERBS.TAKE, true, countedDecision);
    } catch (error) {
      return Promise.reject(error);
    }
  }

  peek(key?: KeyInput, cost?: Count): Promise<RemoteDecision> {
    return this.#decide(key, cost, VERBS.PEEK, true, toDecision);
  }

  reserve(key?: KeyInput, cost?: Count): Promise<RemoteReservation> {
    return this.#decide(key, cost, VERBS.TAKE, false, countedReservation);
  }

  acquire(key?: KeyInput, options?: WaitInput): Promise<RemoteReservation> {
    return acquireOn(this[TARGET], key, options, remoteReservationOf);
  }

  async block(key: KeyInput | undefined, duration: Duration | Date): Promise<void> {
    const account = this.#store.account(key, this.#view);
    const durationMs = parseBlockMs(duration, this.#store.clock);
    if (durationMs > 0) await this.#change(account, 'BLOCK', durationMs);
  }

  async reset(key?: KeyInput): Promise<void> {
    await this.#change(this.#store.account(key, this.#view), 'RESET', 0);
  }

  async #change(account: RedisAccount, verb: 'BLOCK' | 'RESET', amount: number): Promise<void> {
    if (!(await account.change(verb, amount))) throw this.#store.remote.unavailable();
  }
}

export class RedisLimiter extends RedisView implements RemoteLimiter {
  readonly #store: RedisStore;

  constructor(store: RedisStore) {
    super(store, undefined);
    this.#store = store;
  }

  with(numbers: unknown): RemoteView {
    return new RedisView(this.#store, parseView(this.#store, numbers));
  }

  stats(): RemoteStats {
    return this.#store.stats();
  }

  top(count?: Count): TrackedKey[] {
    return topOf(this.#store.local, count);
  }

  blocked(): BlockedKeys {
    return blockedOf(this.#store.local);
  }

  close(): Promise<void> {
    return this.#store.close();
  }
}
