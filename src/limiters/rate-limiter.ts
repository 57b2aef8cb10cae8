import { isUint8Array, isUint32Array } from 'node:util/types';
import { Charge } from '../admission/charge.js';
import { reservationOf } from '../admission/results.js';
import { LimiterError } from '../model/errors.js';
import { checkKey, invalidArgument, kindOf, parseBlockMs, parseCost } from '../model/input.js';
import { titleOf, type View } from '../model/spec.js';
import type { Target } from '../model/store.js';
import type {
  BlockedKeys,
  Count,
  Decision,
  Duration,
  Handle,
  Key,
  RateLimiter,
  RateView,
  Reservation,
  Stats,
  TrackedKey,
  WaitOptions,
} from '../model/types.js';
import type { MemoryStore } from '../stores/memory/store.js';
import { parseEstimate, parseUpdate } from './options.js';
import { shareLimiter, TARGET } from './registry.js';
import { blockedOf, topOf } from './tracking.js';
import { parseView } from './view.js';
import { acquireOn } from './waiting.js';

/** The methods that take a key. */
class SharedRateView implements RateView {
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

  tryAcquire(key?: Key, cost?: Count): boolean {
    return this.#store.tryAcquire(key, parseCost(cost), this.#view);
  }

  consume(key?: Key, cost?: Count): Decision {
    return this.#store.consume(key, parseCost(cost), this.#view);
  }

  peek(key?: Key, cost?: Count): Decision {
    return this.#store.peek(key, parseCost(cost), this.#view);
  }

  tryAcquireMany(keys: readonly Key[] | Uint32Array, out?: Uint8Array): Uint8Array {
    // All are checked first, so that a bad key charges none of those before it.
    if (Array.isArray(keys)) for (let index = 0; index < keys.length; index++) checkKey(keys[index]);
    else if (!isUint32Array(keys)) throw invalidArgument('keys', kindOf(keys), 'an array of keys or a Uint32Array');
    if (out !== undefined && !(isUint8Array(out) && out.length >= keys.length)) {
      throw invalidArgument('out', out, `a Uint8Array with room for ${keys.length} verdicts`);
    }
    const verdicts = out ?? new Uint8Array(keys.length);
    this.#store.tryAcquireMany(keys as readonly Key[], verdicts, this.#view);
    return verdicts;
  }

  reserve(key?: Key, cost?: Count): Reservation {
    const charge = new Charge(this.#store.account(key, this.#view), parseCost(cost));
    charge.take(true);
    return reservationOf(charge.count());
  }

  acquire(key?: Key, options?: WaitOptions): Promise<Reservation> {
    return acquireOn(this[TARGET], key, options, reservationOf);
  }

  block(key: Key | undefined, duration: Duration | Date): void {
    const account = this.#store.account(key, this.#view);
    const durationMs = parseBlockMs(duration, this.#store.clock);
    if (durationMs === 0 || account.block(durationMs)) return;
    const { spec } = this.#store;
    const message = `${titleOf(spec)} has no room to block another key. Raise maxKeys (${spec.maxKeys}).`;
    throw new LimiterError('ERR_TABLE_FULL', message);
  }

  reset(key?: Key): void {
    this.#store.account(key, this.#view).reset();
  }
}

export class SharedRateLimiter extends SharedRateView implements RateLimiter {
  readonly engine: 'wasm' | 'js';
  readonly #store: MemoryStore;

  constructor(store: MemoryStore) {
    super(store, undefined);
    this.engine = store.engineName;
    this.#store = store;
  }

  with(numbers: unknown): RateView {
    this.#store.uses.note('views');
    return new SharedRateView(this.#store, parseView(this.#store, numbers));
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

  blocked(): BlockedKeys {
    return blockedOf(this.#store);
  }

  close(): void {
    this.#store.close();
  }

  snapshot(): Uint8Array {
    this.#store.checkSeated();
    return this.#store.engine.snapshot();
  }

  clear(): void {
    this.#store.clear();
  }

  share(): Handle<RateLimiter> {
    return shareLimiter<RateLimiter>(this, this.#store);
  }
}
