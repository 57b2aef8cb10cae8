import type { ThrottlerStorage } from '@nestjs/throttler';
import { fixedWindow, slidingLog } from '../../limiters/factories.js';
import { memoryStoreOf } from '../../limiters/registry.js';
import { fromDigits, invalidArgument, MAX_COUNT, MAX_WAIT_MS, parseName, parseOptions } from '../../model/input.js';
import type { View } from '../../model/spec.js';
import type { Answer } from '../../model/store.js';
import type { RateLimiter } from '../../model/types.js';
import type { MemoryAccount } from '../../stores/memory/account.js';
import { LONG_MS } from '../../stores/memory/saving/area.js';
import type { MemoryStore } from '../../stores/memory/store.js';
import { COUNTS_OPTIONS, type CountsOptions, openCounts } from './shared-counts.js';

type Options = CountsOptions & {
  /** Storages of one name share their counts. Default `'default'`. */
  name?: string | undefined;
};

type HitRecord = { totalHits: number; timeToExpire: number; isBlocked: boolean; timeToBlockExpire: number };

/** Up to this limit each hit ends at its own time. Above it, those within one step of the `ttl` end together. */
const MOST_HITS_APART = 10_000;
const STEPS_IN_TTL = 5000;
/** Naming it gives the hits of busy keys all the memory that a limiter can have. */
const KEYS_WITH_HITS = 2_000_000;

/** The throttler's own storage takes any number. */
function parseNumber(name: string, given: unknown): number {
  const value = fromDigits(given);
  if (typeof value === 'number' && !Number.isNaN(value)) return value;
  throw invalidArgument(name, given, 'a number, as @nestjs/throttler 6 and later give');
}

function viewOf(limit: number, resetAtMs: number): View {
  return { limit, capacity: undefined, resetAtMs };
}

function withOwnWindows(create: () => RateLimiter): () => RateLimiter {
  return () => {
    const limiter = create();
    (memoryStoreOf(limiter) as MemoryStore).bringsOwnWindows = true;
    return limiter;
  };
}

function toSeconds(ms: number): number {
  return Math.ceil(ms / 1000);
}

/**
 * A storage for `@nestjs/throttler` whose counts all threads share, and with `host`, all processes. Without `host`, the
 * main thread must create it before it starts the workers.
 *
 * @example
 * ThrottlerModule.forRoot({
 *   throttlers: [{ ttl: 60_000, limit: 100 }],
 *   storage: new WeirgateThrottlerStorage({ host: host('my-app') }),
 * });
 */
export class WeirgateThrottlerStorage implements ThrottlerStorage {
  /** A window of one `ttl` from a key's first hit. It gives the reset time, and holds the key's block. */
  readonly #windows: MemoryStore;
  /** Each hit, for one `ttl`. The window never has more than this, so this is what limits. */
  readonly #hits: MemoryStore;

  constructor(options: Options = {}) {
    parseOptions('WeirgateThrottlerStorage', options, ['name', ...COUNTS_OPTIONS]);
    const name = parseName(options.name ?? 'default', 'ERR_INVALID_OPTION');
    const { maxKeys } = options;
    // Each route has its own limit and `ttl`, which come with each call. So these two are never used.
    const unused = { limit: 1, window: '366d' };
    const createHits = () =>
      slidingLog({ ...unused, name, maxLimit: MOST_HITS_APART, maxKeys: maxKeys ?? KEYS_WITH_HITS });
    this.#windows = openCounts(
      `nest-throttler:${name}`,
      withOwnWindows(() => fixedWindow({ ...unused, name, maxKeys })),
      options,
    );
    this.#hits = openCounts(`nest-throttler-hits:${name}`, withOwnWindows(createHits), options);
  }

  /** It is given milliseconds, and gives seconds. */
  async increment(
    key: string,
    ttl: number,
    limit: number,
    blockDuration: number,
    throttlerName: string,
  ): Promise<HitRecord> {
    const givenLimit = parseNumber('limit', limit);
    const [ttlMs, blockMs] = [parseNumber('ttl', ttl), parseNumber('blockDuration', blockDuration)];
    // As there, a hit that would start a block is refused above the limit, and any other at it.
    const mostHits = Math.max(0, Math.min(MAX_COUNT, blockMs > 0 ? Math.floor(givenLimit) : Math.ceil(givenLimit)));
    const lastsMs = Math.min(MAX_WAIT_MS, Math.max(0, ttlMs));
    const name = `${JSON.stringify(throttlerName)}${key}`;
    const window = this.#windows.account(
      name,
      viewOf(mostHits, Math.floor(this.#windows.clock.nowMs()) + Math.ceil(lastsMs)),
    );
    const hits = this.#hitsOf(name, mostHits, lastsMs);

    // A hit that ends as it is made needs no counting.
    const counted = lastsMs === 0 ? window.peek(1) : window.take(1, false, true);
    const answer = counted.allowed && lastsMs > 0 ? hits.take(1, false, true) : counted;
    // Under no limit, a hit that there is no room to count is still no reason to refuse.
    if (answer.cause === 'full' && mostHits === MAX_COUNT)
      return { totalHits: 1, timeToExpire: 0, isBlocked: false, timeToBlockExpire: 0 };
    this.#windows.count(answer, name);
    const timeToExpire = ttlMs === Infinity ? ttlMs : toSeconds(counted.resetAfterMs || lastsMs);
    if (answer.allowed) {
      for (const { saving } of lastsMs >= LONG_MS ? [this.#windows, this.#hits] : []) {
        saving.noteLasting(lastsMs);
        saving.noteChange();
      }
      const totalHits = Math.max(1, mostHits - Math.min(answer.remaining, counted.remaining));
      return { totalHits, timeToExpire, isBlocked: false, timeToBlockExpire: 0 };
    }
    if (counted.receipt !== undefined) window.refund(1, counted.receipt);
    const waitMs = this.#refuse(answer, window, hits, blockMs) ?? timeToExpire * 1000;
    const timeToBlockExpire = blockMs === Infinity && answer.cause !== 'full' ? blockMs : toSeconds(waitMs);
    return { totalHits: mostHits + 1, timeToExpire, isBlocked: true, timeToBlockExpire };
  }

  #hitsOf(name: string, mostHits: number, lastsMs: number): MemoryAccount {
    const stepMs = mostHits > MOST_HITS_APART ? lastsMs / STEPS_IN_TTL || 1 : 1 / 64;
    return this.#hits.account(
      name,
      viewOf(mostHits, Math.ceil((this.#hits.clock.nowMs() + lastsMs) / stepMs) * stepMs),
    );
  }

  /** Starts the block, if there is one. Returns how long the key is refused for, unless it always is. */
  #refuse(
    { cause, retryAfterMs }: Answer,
    window: MemoryAccount,
    hits: MemoryAccount,
    blockMs: number,
  ): number | undefined {
    if (cause === 'full' || cause === 'blocked') return retryAfterMs;
    if (cause === 'tooHigh') return blockMs > 0 ? blockMs : undefined;
    if (blockMs <= 0 || !window.block(Math.min(MAX_WAIT_MS, Math.ceil(blockMs)))) {
      return Math.max(retryAfterMs, hits.peek(1).retryAfterMs);
    }
    // As in the throttler's own storage, the count starts again when the block ends.
    window.refund(window.used());
    hits.reset();
    return blockMs;
  }
}
