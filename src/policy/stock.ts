// The limiters of a policy, from one version to the next. One whose limit has gone is kept while it counts anything, so
// that an edit which is undone loses no use.

import { isWatched } from '../admission/waiting/limits-watch.js';
import type { Borrowed } from '../limiters/host-app.js';
import { memoryStoreOf, targetOf } from '../limiters/registry.js';
import { ALGORITHMS } from '../model/algorithms.js';
import type { RemoteLimiter } from '../model/remote-types.js';
import type { Target } from '../model/store.js';
import type { RateLimiter } from '../model/types.js';
import { withRedis } from '../redis.js';
import type { MemoryStore } from '../stores/memory/store.js';
import type { Limit } from './definition.js';
import type { Opened } from './version.js';

const MOST_RETIRED = 50;

/** Where limiters come from: the threads of this process, or a host. */
export interface Lender {
  /** Limits with the same one have the same limiter. */
  identityOf(limit: Limit): string;
  lend(limit: Limit): Borrowed;
}

interface Held extends Opened {
  readonly borrowed: Borrowed;
}

function isIdle({ limiter, local }: Held): boolean {
  return (
    !isWatched((targetOf(limiter) as Target).store) && local.gauge('permits') === 0 && local.gauge('waiters') === 0
  );
}

function isAtRest(held: Held): boolean {
  return isIdle(held) && held.local.stats(true).keys === 0 && held.local.stats().keys === 0;
}

export class Stock {
  readonly #lender: Lender;
  readonly #redis: Readonly<Record<string, unknown>> | undefined;
  /** By identity, the longest unused first. */
  readonly #held = new Map<string, Held>();

  constructor(lender: Lender, redis: Readonly<Record<string, unknown>> | undefined) {
    this.#lender = lender;
    this.#redis = redis;
  }

  readonly open = (limit: Limit): Opened => {
    const identity = this.#lender.identityOf(limit);
    const held = this.#held.get(identity) ?? this.#borrow(limit);
    this.#held.delete(identity);
    this.#held.set(identity, held);
    return held;
  };

  #borrow(limit: Limit): Held {
    const borrowed = this.#lender.lend(limit);
    try {
      const local = memoryStoreOf(borrowed.limiter) as MemoryStore;
      const limiter = this.#onRedis(borrowed.limiter as RateLimiter, limit) ?? borrowed.limiter;
      local.checkShared();
      local.uses.note('policy');
      return { limiter, local, borrowed };
    } catch (error) {
      borrowed.giveBack(false);
      throw error;
    }
  }

  /** An adaptive limit is each machine's own. The options that only some algorithms take go to those. */
  #onRedis(limiter: RateLimiter, { spec }: Limit): RemoteLimiter | undefined {
    if (this.#redis === undefined || spec.adaptive) return undefined;
    const { isLeasable, frees } = ALGORITHMS[spec.kind];
    const own = { ...(!isLeasable && { lease: undefined }), ...(frees !== 'onRelease' && { permitTtl: undefined }) };
    return withRedis(limiter, { ...this.#redis, ...own } as never);
  }

  #retired(inUse: readonly Opened[]): [string, Held][] {
    return [...this.#held].filter(([, held]) => !inUse.includes(held));
  }

  /** Lets go of those that are not in use and count nothing. */
  tidy(inUse: readonly Opened[]): void {
    for (const [identity, held] of this.#retired(inUse)) if (isAtRest(held)) void this.#letGo(identity, held, true);
  }

  /** Lets go of the oldest that are not in use, if they are too many. */
  shed(inUse: readonly Opened[]): void {
    for (const [identity, held] of this.#retired(inUse).slice(0, -MOST_RETIRED))
      if (isIdle(held)) void this.#letGo(identity, held, isAtRest(held));
  }

  async #letGo(identity: string, { limiter, borrowed }: Held, deletes: boolean): Promise<void> {
    this.#held.delete(identity);
    if (limiter !== borrowed.limiter) await (limiter as RemoteLimiter).close();
    borrowed.giveBack(deletes);
  }

  async close(): Promise<void> {
    await Promise.all([...this.#held].map(([identity, held]) => this.#letGo(identity, held, false)));
  }
}
