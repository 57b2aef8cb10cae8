import { randomUUID } from 'node:crypto';
import type { ClientRateLimitInfo, Store } from 'express-rate-limit';
import { fixedWindow } from '../../limiters/factories.js';
import {
  fromDigits,
  invalidOption,
  MAX_COUNT,
  MAX_WAIT_MS,
  parseDuration,
  parseName,
  parseOptions,
} from '../../model/input.js';
import type { Decision, Duration } from '../../model/types.js';
import { warnOnce } from '../../model/warnings.js';
import type { MemoryStore } from '../../stores/memory/store.js';
import { COUNTS_OPTIONS, type CountsOptions, openCounts } from './shared-counts.js';

type Options = CountsOptions & {
  /** Stores of one name share their counts. */
  name: string;
  /** The same as express-rate-limit's own `windowMs`. */
  windowMs: Duration;
};

const objectKeys = new WeakMap<object, string>();

/** express-rate-limit's own store is a `Map`, so `keyGenerator` may return anything. */
function toKey(key: unknown): string | undefined {
  if (typeof key === 'string' || key === undefined || key === null) return key ?? undefined;
  const hasText = typeof key !== 'object' || (typeof key.toString === 'function' && key.toString !== {}.toString);
  if (hasText) return String(key);
  const message = 'keyGenerator returned an object, which is counted apart from every other object. Return its id.';
  warnOnce('WEIRGATE_OBJECT_KEY', '', message);
  if (!objectKeys.has(key)) objectKeys.set(key, randomUUID());
  return objectKeys.get(key);
}

function toInfo({ capacity, remaining, resetAfterMs }: Decision): ClientRateLimitInfo {
  return { totalHits: capacity - remaining, resetTime: new Date(Date.now() + resetAfterMs) };
}

/**
 * A store for express-rate-limit whose counts all threads share, and with `host`, all processes. Without `host`, the
 * main thread must create it before it starts the workers.
 *
 * @example
 * rateLimit({ windowMs: 60_000, limit: 100, store: new WeirgateStore({ name: 'api', windowMs: 60_000 }) });
 */
export class WeirgateStore implements Store {
  /** Lets express-rate-limit tell two stores apart when it looks for a request counted twice. */
  readonly prefix: string;
  readonly localKeys = false;
  readonly #store: MemoryStore;

  constructor(options: Options) {
    parseOptions('WeirgateStore', options, ['name', 'windowMs', ...COUNTS_OPTIONS]);
    const name = parseName(options.name, 'ERR_INVALID_OPTION');
    const windowMs = parseDuration('windowMs', fromDigits(options.windowMs), 1, MAX_WAIT_MS);
    // A store is never told the limit. It counts every hit, and express-rate-limit compares.
    const create = () => fixedWindow({ name, limit: MAX_COUNT, window: windowMs, maxKeys: options.maxKeys });
    this.prefix = `${JSON.stringify(name)}:`;
    this.#store = openCounts(`express-rate-limit:${name}`, create, options);
    this.init({ windowMs });
  }

  init({ windowMs }: { windowMs: number }): void {
    const { name, windowMs: ownWindowMs } = this.#store.spec;
    if (Math.round(windowMs) === ownWindowMs) return;
    throw invalidOption('windowMs', windowMs, `${ownWindowMs}, the window of the store ${JSON.stringify(name)}`);
  }

  get(key: string): ClientRateLimitInfo | undefined {
    const state = this.#store.peek(toKey(key), 0, undefined);
    return state.allowed && state.remaining < state.capacity ? toInfo(state) : undefined;
  }

  increment(key: string): ClientRateLimitInfo {
    const decision = this.#store.consume(toKey(key), 1, undefined);
    // A hit that found no room in the table is reported as over any limit.
    return toInfo(decision.allowed ? decision : { ...decision, remaining: 0, resetAfterMs: decision.retryAfterMs });
  }

  decrement(key: string): void {
    this.#store.account(toKey(key), undefined).refund(1);
  }

  resetKey(key: string): void {
    this.#store.account(toKey(key), undefined).reset();
  }

  resetAll(): void {
    this.#store.clear();
  }
}
