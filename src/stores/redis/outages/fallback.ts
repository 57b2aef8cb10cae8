// Who answers when Redis does not.
import type { Clock } from '../../../model/clock.js';
import type { Answer, Cause, OnFailure } from '../../../model/store.js';
import type { MemoryAccount } from '../../memory/account.js';
import type { MemoryStore } from '../../memory/store.js';
import type { Subject } from '../script/script.js';
import type { NoReply } from '../server/request.js';
import type { Refusals } from './refusals.js';

/** Nobody knows when Redis will be back. */
const OUTAGE_RETRY_MS = 1000;

export type AskLocal = (local: MemoryAccount) => Answer;

export interface FallbackSettings {
  onFailure: OnFailure;
  /** How many local limiters stand in for Redis between them. */
  instances: number;
}

export class Fallback {
  readonly #local: MemoryStore;
  readonly #clock: Clock;
  readonly #settings: FallbackSettings;
  readonly #refusals: Refusals | undefined;

  constructor(local: MemoryStore, clock: Clock, settings: FallbackSettings, refusals: Refusals | undefined) {
    this.#local = local;
    this.#clock = clock;
    this.#settings = settings;
    this.#refusals = refusals;
  }

  /** `askLocal` gets the key's account in the local limiter, under this instance's share of the subject's numbers. */
  answer(why: NoReply, subject: Subject, cost: number, askLocal: AskLocal): Answer {
    // Load that this process cannot carry must not be a way around the limit.
    const fallback = why === 'backlog' ? 'deny' : this.#settings.onFailure;
    const { limit, capacity } = subject;
    if (fallback === 'local') return this.#answerLocally(subject, cost, askLocal);
    if (cost > capacity || limit === 0) {
      const resetAfterMs = fallback === 'allow' ? 0 : OUTAGE_RETRY_MS;
      const remaining = fallback === 'allow' ? capacity : 0;
      return { ...this.#plain(subject, 'tooHigh', Infinity, fallback), remaining, resetAfterMs };
    }
    if (fallback === 'deny') return this.#plain(subject, 'outage', OUTAGE_RETRY_MS, fallback);
    return this.#plain(subject, undefined, 0, fallback);
  }

  get decidesLocally(): boolean {
    return this.#settings.onFailure === 'local';
  }

  #shareOf(count: number): number {
    return Math.ceil(count / this.#settings.instances);
  }

  localAccount(subject: Subject): MemoryAccount {
    const { key, resetAtMs } = subject;
    const local = this.#local;
    const [limit, capacity] = [this.#shareOf(subject.limit), this.#shareOf(subject.capacity)];
    const isOwn = limit === local.limit(undefined) && capacity === local.capacity(undefined) && !resetAtMs;
    return local.account(key, isOwn ? undefined : { limit, capacity, resetAtMs: resetAtMs || undefined });
  }

  #answerLocally(subject: Subject, cost: number, askLocal: AskLocal): Answer {
    const { limit, capacity } = subject;
    if (cost <= capacity && limit > 0) {
      const refusal = this.#refusals?.recall(subject, cost);
      if (refusal) return this.#plain(subject, refusal.isBlock ? 'blocked' : 'limit', refusal.waitMs, 'local');
      // It fits the limit, so only the outage keeps it from passing.
      if (cost > this.#shareOf(capacity)) return this.#plain(subject, 'outage', OUTAGE_RETRY_MS, 'deny');
    }
    const answer = askLocal(this.localAccount(subject));
    const retryAtMs = answer.retryAtMs - this.#local.clock.nowMs() + this.#clock.nowMs();
    return { ...answer, retryAtMs, fallback: 'local' };
  }

  #plain({ capacity }: Subject, cause: Cause | undefined, waitMs: number, fallback: OnFailure): Answer {
    return {
      allowed: cause === undefined,
      capacity,
      remaining: cause === undefined ? capacity : 0,
      retryAfterMs: waitMs,
      resetAfterMs: waitMs,
      cause,
      retryAtMs: this.#clock.nowMs() + waitMs,
      receipt: undefined,
      fallback,
    };
  }
}
