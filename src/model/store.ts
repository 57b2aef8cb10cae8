// A store is where one limiter's counts live. Everything that is built on counts is written once, against this.
import type { Clock } from './clock.js';
import type { LimiterError } from './errors.js';
import type { Eventually } from './eventually.js';
import type { Spec, View } from './spec.js';
import type { Decision, Key } from './types.js';

export type OnFailure = 'local' | 'allow' | 'deny';

/** Why a call was refused. */
export type Cause =
  /** The key has used too much. */
  | 'limit'
  | 'blocked'
  /** The cost can never fit. */
  | 'tooHigh'
  /** The table has no room for the key. */
  | 'full'
  /** A remote store gave no answer, and `onFailure` is `'deny'`. */
  | 'outage'
  /** A leaky bucket's caller asked to leave before its place came up. */
  | 'notDue'
  /** A leaky bucket's next place comes up after the caller's deadline. */
  | 'tooLate';

/** Where a charge went, so that a refund reaches that charge and no later one. */
export interface ChargeId {
  /** The window, segment or entry. For a bucket, the time. */
  readonly stamp: number;
  /** New each time the key leaves rest. */
  readonly life: number;
  /** Its place in a bucket's history. Negative if it has none. */
  readonly position: number;
}

/** What a charge can be given back with. */
export interface Receipt extends ChargeId {
  /** Not always the one that was asked: in an outage it is the fallback's. */
  readonly account: Account;
  /** In memory: the version of the limiter's settings that it was made under. */
  readonly settings?: number;
  /** In memory, where the kernel keeps no life: a number that changes when the key's use is forgotten. */
  readonly era?: number;
  /** On an adaptive limiter's permit: says that its work has ended, which an undone charge does not. It counts once. */
  readonly report?: (wasOverloaded: boolean) => void;
  /** On a remote permit: calls back if the store stops holding it, at once if that has happened. */
  onLapse?(listener: (reason: LimiterError) => void): void;
}

export interface Answer extends Pick<Decision, 'allowed' | 'capacity' | 'remaining' | 'retryAfterMs' | 'resetAfterMs'> {
  /** Undefined if it is allowed. */
  readonly cause: Cause | undefined;
  /** `retryAfterMs` as a time on the store's clock, unrounded. Infinity if time alone does not help. */
  readonly retryAtMs: number;
  /** Undefined if nothing was charged. */
  readonly receipt: Receipt | undefined;
  /** Who decided, if a remote store gave no answer. */
  readonly fallback: OnFailure | undefined;
}

/** If it is allowed, a place in a leaky bucket, which comes up at `retryAtMs`. */
export interface Booking extends Answer {
  /** For the store that made it. */
  readonly place?: readonly number[];
}

/** Keeps one thread's waiters from shutting out another's. */
export interface Turn {
  /** If another thread has waited longer and must go first, the time at which to look again. */
  standBackUntilMs(cost: number): number | undefined;
  /**
   * Tells other threads that the first waiter was refused this cost. One whose tenant `holdsNoPermit` is the more
   * urgent, and may be told after how many milliseconds to ask again.
   */
  note(cost: number, holdsNoPermit: boolean): number | undefined;
  end(): void;
}

/** One key in one store, judged by the limiter's numbers or a view's. A remote one's promises never reject. */
export interface Account {
  readonly store: Store;
  readonly view: View | undefined;
  readonly key: Key | undefined;
  /** Keys are told apart by these two halves of a hash. */
  readonly high: number;
  readonly low: number;

  peek(cost: number): Eventually<Answer>;
  /**
   * Charges the cost if it fits. With `locksOut`, a denial starts the `blockFor` lockout. A charge that `isFinal` is
   * not expected to be refunded. It takes less memory, and a bucket refunds only what has not drained since.
   */
  take(cost: number, locksOut: boolean, isFinal?: boolean): Eventually<Answer>;
  /** Charges whether or not it fits. Undefined if the store had no room, or gave no answer. */
  charge(amount: number): Eventually<Receipt | undefined>;
  /** `held` is what the charge still amounts to. */
  refund(amount: number, receipt: Receipt, held: number): Eventually<void>;
  /** For a rate limiter. False if the store had no room, or gave no answer. */
  block(durationMs: number): Eventually<boolean>;

  /** What `take` would give, if this key is refused so often that a remote store need not be asked. */
  knownRefusal?(cost: number): Answer | undefined;
  /** Remote accounts that give the same name can be charged together. Undefined for one that cannot. */
  partition?(): string | undefined;
  /**
   * Charges all of these claims, which are of this account's partition, or none, in one atomic step. Answers are in the
   * claims' order. Undefined if the store turns out not to take them together; nothing is charged then.
   */
  takeTogether?(claims: readonly AccountClaim[], locksOut: boolean): Promise<Answer[] | undefined>;

  // A leaky bucket's pacing. `queuedCost` is what the caller's queue has booked and not yet taken out.
  book(cost: number, queuedCost: number, deadlineMs: number): Eventually<Booking>;
  /** Takes `cost` out, if it is time. `spent` of the booking has left already. */
  leave(cost: number, queuedCost: number, booking: Booking | undefined, spent: number): Eventually<Answer>;
  /** Whether a caller whose place has come up could leave now. Undefined if only a round trip would tell. */
  peekLeave(cost: number): Answer | undefined;
  /** `latest` is the receipt of the queue's last `book` or `leave`. */
  unbook(cost: number, booking: Booking, latest: Receipt | undefined): void;

  /** Calls back when the key may be able to pass more, the limits changed or the store closed. Returns a way to stop. */
  watch(onChange: () => void): () => void;
  /** Whether another thread has a waiter for this key. */
  isAwaited(): boolean;
  /** Undefined if the store keeps no order between threads. */
  openTurn(isPaced: boolean, wake: () => void): Turn | undefined;
}

/** An account in memory, which answers at once. */
export interface LocalAccount extends Account {
  peek(cost: number): Answer;
  take(cost: number, locksOut: boolean, isFinal?: boolean): Answer;
  /** A `peek` without the numbers. */
  fits(cost: number): boolean;
  /** Takes and counts permits that are plainly free. Where it gives none, `take` has the last word. */
  tryPermit(cost: number): Receipt | undefined;
}

export function isLocal(account: Account): account is LocalAccount {
  return account.store.remote === undefined;
}

export interface AccountClaim {
  readonly account: Account;
  readonly cost: number;
  /** The cost of all the claims on this store and key. */
  readonly jointCost: number;
  readonly isFinal: boolean;
}

/** What is held or waits now, over all keys. */
export type Gauge = 'permits' | 'waiters';

export interface Store {
  readonly spec: Spec;
  /** Stores with one id hold the same counts. */
  readonly id: string;
  /** A digest of the id, which is quicker to compare. */
  readonly rank: number;
  readonly clock: Clock;
  /** Set if answers can take a round trip, and can fail to come. */
  readonly remote: { readonly timeoutMs: number; unavailable(): LimiterError } | undefined;
  readonly isClosed: boolean;
  readonly holdsPermits: boolean;
  /** It refuses nobody. An answer that has a cause would have been a refusal. */
  readonly isShadow?: true;

  /** Throws on what is not a key. */
  account(key: unknown, view: View | undefined): Account;
  limit(view: View | undefined): number;
  /** The most that can pass at once. */
  capacity(view: View | undefined): number;
  /** Adds to `stats` and `top`. Accounts leave that to their callers, who may yet undo a charge. */
  count(answer: Pick<Answer, 'allowed' | 'cause' | 'fallback'>, key: Key | undefined): void;
  /** Changes this thread's share of a gauge. */
  addTo(gauge: Gauge, change: number): void;
}

/** What a limiter object stands for. */
export interface Target {
  readonly store: Store;
  readonly view: View | undefined;
}

export function neverFits({ store, view }: Target, cost: number): boolean {
  return cost > store.capacity(view) || store.limit(view) === 0;
}

export function isSameKey(key: Pick<Account, 'high' | 'low'>, other: typeof key): boolean {
  return key.low === other.low && key.high === other.high;
}

export function rankOf(id: string): number {
  return [...id].reduce((rank, character) => (rank * 31 + character.charCodeAt(0)) % 2 ** 30, 0);
}
