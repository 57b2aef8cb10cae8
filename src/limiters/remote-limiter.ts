import { Charge } from '../admission/charge.js';
import { provisionalOn } from '../admission/claims/provisional.js';
import { RemoteCall } from '../admission/claims/remote.js';
import { decisionOf, reservationOf } from '../admission/results.js';
import type { ToResult } from '../admission/waiting/waiter.js';
import { andThen } from '../model/eventually.js';
import { parseBlockMs, parseCost } from '../model/input.js';
import type { RemoteLimiter, RemoteStats, RemoteView } from '../model/remote-types.js';
import type { View } from '../model/spec.js';
import type { Target } from '../model/store.js';
import type { BlockedKeys, Count, Duration, Key, TrackedKey, WaitOptions } from '../model/types.js';
import { VERBS } from '../stores/redis/script/script.js';
import type { RedisStore } from '../stores/redis/store.js';
import { TARGET } from './registry.js';
import { blockedOf, topOf } from './tracking.js';
import { parseView } from './view.js';
import { acquireOn } from './waiting.js';

type RemoteDecision = Awaited<ReturnType<RemoteLimiter['consume']>>;
type RemoteReservation = Awaited<ReturnType<RemoteLimiter['reserve']>>;

const remoteReservationOf = reservationOf as ToResult<RemoteReservation>;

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
  #take<T>(key: unknown, cost: unknown, isFinal: boolean, toResult: ToResult<T>): Promise<T> {
    try {
      const account = this.#store.account(key, this.#view);
      const charge = new Charge(account, parseCost(cost), isFinal);
      return Promise.resolve(
        provisionalOn(account) === undefined
          ? account.ask(VERBS.TAKE, charge.cost, isFinal, (answer) => toResult(charge.accept(answer).count()))
          : andThen(new RemoteCall([charge], true).attempt(), () => toResult(charge.count())),
      );
    } catch (error) {
      return Promise.reject(error);
    }
  }

  consume(key?: Key, cost?: Count): Promise<RemoteDecision> {
    try {
      const decision = this.#store.consumeFromLease(key, this.#view, parseCost(cost));
      return decision ? Promise.resolve(decision) : this.#take(key, cost, true, decisionOf);
    } catch (error) {
      return Promise.reject(error);
    }
  }

  async peek(key?: Key, cost?: Count): Promise<RemoteDecision> {
    const charge = new Charge(this.#store.account(key, this.#view), parseCost(cost));
    return decisionOf(charge.accept(await charge.account.peek(charge.cost)));
  }

  reserve(key?: Key, cost?: Count): Promise<RemoteReservation> {
    return this.#take(key, cost, false, remoteReservationOf);
  }

  acquire(key?: Key, options?: WaitOptions): Promise<RemoteReservation> {
    return acquireOn(this[TARGET], key, options, remoteReservationOf);
  }

  async block(key: Key | undefined, duration: Duration | Date): Promise<void> {
    const account = this.#store.account(key, this.#view);
    const durationMs = parseBlockMs(duration, this.#store.clock);
    if (durationMs > 0 && !(await account.block(durationMs))) throw this.#store.remote.unavailable();
  }

  async reset(key?: Key): Promise<void> {
    if (!(await this.#store.account(key, this.#view).reset())) throw this.#store.remote.unavailable();
  }
}

export class RedisLimiter extends RedisView implements RemoteLimiter {
  readonly #store: RedisStore;

  constructor(store: RedisStore) {
    super(store, undefined);
    this.#store = store;
  }

  with(numbers: unknown): RemoteView {
    this.#store.local.uses.note('views');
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
