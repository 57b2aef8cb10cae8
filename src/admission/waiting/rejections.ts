// Why a waiter gives up, and how it is told.
import { LimiterError } from '../../model/errors.js';
import { titleOf } from '../../model/spec.js';
import { type Account, neverFits, type OnFailure, type Target } from '../../model/store.js';

export type Rejection = 'tooHigh' | 'timeout' | 'tooManyWaiting' | 'bucketFull' | 'tableFull' | 'closed' | 'outage';

/** The reason, if no wait can help. */
export function certainRejection(target: Target, cost: number): Rejection | undefined {
  if (target.store.isClosed) return 'closed';
  return neverFits(target, cost) ? 'tooHigh' : undefined;
}

/** What is known of the refusal behind a rejection. */
export interface Circumstances {
  readonly fallback?: OnFailure | undefined;
  /** On the store's clock, when the same call could pass. */
  readonly retryAtMs?: number | undefined;
}

function errorFor(
  why: Rejection,
  { store, view }: Target,
  cost: number,
  timeoutMs: number,
  retryAtMs = Infinity,
): LimiterError {
  const { spec, clock } = store;
  const retryAfterMs = Number.isFinite(retryAtMs) ? Math.max(0, Math.ceil(retryAtMs - clock.nowMs())) : undefined;
  const error = (code: LimiterError['code'], text: string) =>
    new LimiterError(code, `${titleOf(spec)} ${text}.`, { retryAfterMs });
  switch (why) {
    case 'tooHigh':
      return error(
        'ERR_COST_TOO_HIGH',
        `can never admit a cost of ${cost}: at most ${store.capacity(view)} pass at once`,
      );
    case 'timeout':
      return error('ERR_TIMEOUT', `cannot admit a cost of ${cost} within ${timeoutMs} ms`);
    case 'tooManyWaiting':
      return error('ERR_QUEUE_FULL', `is full: maxWaiting (${spec.maxWaiting}) calls are waiting in this thread`);
    case 'bucketFull':
      return error(
        'ERR_QUEUE_FULL',
        `is full: a cost of ${cost} does not fit its queue of capacity ${store.capacity(view)}`,
      );
    case 'tableFull':
      return error('ERR_QUEUE_FULL', `has no room to queue for another key. Raise maxKeys (${spec.maxKeys})`);
    case 'closed':
      return error('ERR_CLOSED', 'is closed in this thread');
    case 'outage':
      return store.remote?.unavailable() ?? error('ERR_STORE_UNAVAILABLE', 'could not reach its store');
  }
}

/** Counts the rejection as a denial, unless the caller closed the limiter, and makes its error. */
export function reject(
  why: Rejection,
  account: Account,
  cost: number,
  timeoutMs: number,
  { fallback, retryAtMs }: Circumstances = {},
): LimiterError {
  const cause = why === 'tableFull' ? 'full' : 'limit';
  if (why !== 'closed') account.store.count({ allowed: false, cause, fallback }, account.key);
  return errorFor(why, account, cost, timeoutMs, retryAtMs);
}
