// One thread's waiters for one key, in any store. Only the first asks the store. The queue then sleeps until the time
// that it was told, or until the store says that something has changed.
import { monotonicMs, realAlarm } from '../../clock/precise.js';
import { ALGORITHMS } from '../../model/algorithms.js';
import type { Eventually } from '../../model/eventually.js';
import { type Account, type Answer, isLocal, type OnFailure, type Turn } from '../../model/store.js';
import type { Line } from './line.js';
import { runAlone } from './one-at-a-time.js';
import type { Order } from './order.js';
import type { Outlet } from './outlet.js';
import { certainRejection, type Rejection } from './rejections.js';
import type { Holdings } from './shares.js';
import { Sibling, type Siblings } from './siblings.js';
import type { Wait } from './wait-options.js';
import type { Waiter, WaiterQueue } from './waiter.js';

/** A new forecast visits every waiter. So that this stays cheap, a long queue skips some. */
const WAITERS_PER_SKIPPED_FORECAST = 8;
/** Any key can free room in a full table, and a store reports changes by key. So this is looked for on a timer. */
export const FULL_TABLE_RECHECK_MS = 50;
/** A remote store reports nothing that other machines do, and no store that a `resetAt` has brought a window's end forward. */
const RECHECK_MS = 1000;

/** All the queues of one store in this thread. */
export interface QueueOwner {
  readonly waiting: number;
  /** After a waiter has joined or left the line. */
  count(line: Line<Waiter>, change: 1 | -1): void;
  /** If too many wait. */
  readonly nextToGiveWay: Waiter | undefined;
  holdingsOf(account: Account, wait: Wait): Holdings | undefined;
  /** Undefined if the queue is sure to have none. */
  siblingsOf(queue: Queue): Siblings | undefined;
  forget(queue: Queue): void;
}

export class Queue implements WaiterQueue {
  readonly account: Account;
  readonly name: number | string;
  readonly outlet: Outlet;
  readonly waiters: Order;
  /** Room that younger waiters leave for one who waits in another queue as well. */
  keptRoom: { waiter: Waiter; cost: number } | undefined;
  readonly #owner: QueueOwner;
  readonly #turn: Turn | undefined;
  /** Waiters whose deadline came during a round trip, which may yet serve them, and the number of that trip. */
  readonly #overdue = new Map<Waiter, number>();
  #roundTrips = 0;
  /** Who gave the last refusal in place of a remote store. */
  #fallback: OnFailure | undefined;
  #isAsking = false;
  #wasWoken = false;
  #among: { siblings: Siblings; self: Sibling } | undefined;
  /** When the first waiter was last told to try again. */
  #firstDueMs: number | undefined;
  /** The queue is moving slower than its waiters' forecasts assumed. */
  #hasSlipped = false;
  #refusalsBeforeForecast = 0;
  #limit: number;
  #capacity: number;
  #unwatch: (() => void) | undefined;
  #cancelAlarm: (() => void) | undefined;
  #cancelRecheck: (() => void) | undefined;

  constructor(owner: QueueOwner, outlet: Outlet, name: number | string) {
    const { account } = outlet;
    this.name = name;
    this.#owner = owner;
    this.outlet = outlet;
    this.account = account;
    this.waiters = outlet.waiters;
    this.#turn = account.openTurn(outlet.isPaced, this.wake);
    this.#limit = account.store.limit(account.view);
    this.#capacity = account.store.capacity(account.view);
  }

  /** Takes a newcomer, unless it cannot be served. */
  join(waiter: Waiter): void {
    const rejection = this.#hopeless(
      waiter,
      waiter.deadlineMs === Infinity ? 0 : this.waiters.costAheadOf(waiter.wait),
    );
    if (rejection === undefined) this.insert(waiter);
    else this.#refuse(waiter, rejection);
    if (this.waiters.first === undefined) this.wake();
  }

  insert(waiter: Waiter): void {
    const { count, totalCost } = this.waiters;
    this.waiters.add(waiter, this.#owner.holdingsOf(waiter.account, waiter.wait));
    waiter.queue = this;
    const line = waiter.line as Line<Waiter>;
    this.#owner.count(line, 1);
    this.outlet.afterInsertion(line);
    // It may overtake others.
    this.#hasSlipped ||= waiter.behind !== undefined || (line.count <= count && totalCost > 0);
    if (this.waiters.first !== waiter) return;
    this.#firstDueMs = undefined;
    this.wake();
  }

  /** Decides whether a newcomer that was not served at once may stay. */
  letWait(waiter: Waiter): void {
    // A remote store may yet serve its first waiter at once.
    const isBeingAsked = this.#isAsking && this.waiters.first === waiter;
    if (!isBeingAsked) this.#keepToMaxWaiting(waiter);
    if (!waiter.isOver && (waiter.wait.timeoutMs === 0 || waiter.isOverdue)) this.expire(waiter);
    waiter.park();
  }

  #keepToMaxWaiting(newcomer: Waiter): void {
    if (this.#owner.waiting <= this.account.store.spec.maxWaiting) return;
    const dropped = (newcomer.wait.timeoutMs > 0 && this.#owner.nextToGiveWay) || newcomer;
    if (dropped.queue instanceof Queue) dropped.queue.#refuse(dropped, 'tooManyWaiting');
    else dropped.refuse('tooManyWaiting');
  }

  #refuse(waiter: Waiter, why: Rejection, refusal?: Answer): void {
    const isTimed = why === 'timeout' || why === 'tooManyWaiting';
    const retryAtMs = isTimed ? (refusal?.retryAtMs ?? this.#retryAtMs(waiter)) : undefined;
    waiter.refuse(why, { fallback: this.#fallback, retryAtMs });
  }

  /** Another try would stand behind all of its tenant's. */
  #retryAtMs({ wait, cost, queue }: Waiter): number {
    return this.outlet.earliestMs(this.waiters.costAheadOf(wait, queue === this ? cost : 0), cost);
  }

  expire(waiter: Waiter): void {
    if (this.#isAsking) this.#overdue.set(waiter, this.#roundTrips);
    else this.#refuse(waiter, 'timeout');
  }

  remove(waiter: Waiter, wasServed: boolean): void {
    // Counting its permits may already have put another tenant in front.
    const wasFirst = wasServed || this.waiters.first === waiter;
    const line = waiter.line as Line<Waiter>;
    if (wasServed) this.waiters.noteServed(waiter.wait, waiter.cost);
    this.waiters.remove(waiter);
    waiter.queue = undefined;
    this.#owner.count(line, -1);
    if (this.#overdue.size > 0) this.#overdue.delete(waiter);
    if (wasFirst) {
      this.#turn?.end();
      this.#firstDueMs = undefined;
    }
    this.outlet.afterRemoval(line, waiter.cost, wasServed);
    if (wasFirst && !wasServed) this.wake();
  }

  readonly wake = (): void => runAlone(this.#serve);

  readonly #serve = (): void => {
    this.#stopSleeping();
    this.#followSettings();
    this.#wasWoken = this.#isAsking;
    if (this.#isAsking) return;
    for (let first = this.waiters.first; first !== undefined; first = this.waiters.first) {
      // Its signal's listener may not have reached it yet.
      if (first.wait.signal?.aborted) first.abort();
      else if (!this.#offer(first)) return;
    }
    this.#stopWatching();
    this.#leaveSiblings();
    if (this.keptRoom === undefined) this.#owner.forget(this);
  };

  /** Gives the first waiter its try. False if the queue now waits, for a round trip or for a change. */
  #offer(first: Waiter): boolean {
    const standBackUntilMs = this.#turn?.standBackUntilMs(first.cost) ?? this.#leavesRoomUntilMs(first);
    if (standBackUntilMs !== undefined) return !this.#sleep(standBackUntilMs, undefined);
    const refusal = first.attempt(this);
    if (!(refusal instanceof Promise)) return !this.#sleepsAfter(first, refusal);
    this.#isAsking = true;
    this.#roundTrips++;
    this.#watch();
    refusal.then((answer) => runAlone(() => this.#resume(first, answer)));
    return false;
  }

  #leavesRoomUntilMs({ account, cost, arrival, wait }: Waiter): number | undefined {
    const kept = this.keptRoom;
    if (kept === undefined || arrival <= kept.waiter.arrival || wait.priority > kept.waiter.wait.priority)
      return undefined;
    const answer = isLocal(account) ? account.peek(cost + kept.cost) : undefined;
    return answer?.allowed ? undefined : (answer?.retryAtMs ?? Infinity);
  }

  #resume(asked: Waiter, refusal: Answer | undefined): void {
    const { clock, remote } = this.account.store;
    this.#isAsking = false;
    // A refusal from before a change says nothing of how things stand.
    const current = this.#wasWoken || this.waiters.first !== asked ? undefined : refusal;
    if (current !== undefined && this.#firstDueMs === undefined) this.#keepToMaxWaiting(asked);
    // Those who joined during the round trip have had no forecast.
    this.#hasSlipped ||= current !== undefined;
    // A round trip may end after the deadline, or `timeout: 0` could never pass. A long run of them may not.
    const tooLateMs = clock.nowMs() - (remote?.timeoutMs ?? 0);
    for (const [waiter, trip] of this.#overdue) {
      if (waiter.deadlineMs < tooLateMs || (refusal !== undefined && trip < this.#roundTrips))
        this.#refuse(waiter, 'timeout');
    }
    if (!this.#sleepsAfter(asked, current)) this.#serve();
  }

  /** Acts on a refusal of the first waiter, and puts the queue to sleep if that waiter is to stay. */
  #sleepsAfter(first: Waiter, refusal: Answer | undefined): boolean {
    if (refusal === undefined || this.waiters.first !== first) return false;
    const { cause, retryAtMs } = refusal;
    this.#fallback = refusal.fallback;
    if (cause === 'blocked') first.wait.onBlocked?.(retryAtMs - this.account.store.clock.nowMs());
    const holdsNoPermit = cause === 'limit' && this.#owner.holdingsOf(first.account, first.wait)?.permits === 0;
    const againInMs = cause === 'notDue' ? undefined : this.#turn?.note(first.cost, holdsNoPermit);
    this.#hasSlipped ||= retryAtMs > (this.#firstDueMs ?? Infinity);
    this.#firstDueMs = retryAtMs;
    if (cause === 'tooHigh' || cause === 'outage') this.#refuse(first, cause);
    else if (retryAtMs > first.deadlineMs && !this.account.store.holdsPermits) this.#refuse(first, 'timeout', refusal);
    else this.outlet.lastRefusal = { cost: first.cost, answer: refusal };
    // Each waiter was in time when it joined, and stays so unless a block or another taker delays the queue.
    if (--this.#refusalsBeforeForecast < 0 && this.#hasSlipped) this.#dropHopeless();
    const untilMs = againInMs ? Math.min(retryAtMs, this.account.store.clock.nowMs() + againInMs) : retryAtMs;
    return this.waiters.first === first && this.#sleep(untilMs, refusal);
  }

  /** True if the watch began only now, so that a change may have been missed. */
  #watch(): boolean {
    if (this.#unwatch !== undefined) return false;
    this.#unwatch = this.account.watch(this.wake);
    return true;
  }

  #stopWatching(): void {
    this.#unwatch?.();
    this.#unwatch = undefined;
  }

  #leaveSiblings(): undefined {
    this.#among?.siblings.leave(this.#among.self);
    this.#among = undefined;
  }

  /** True if another queue of this key would pass first, and will then wake this one. */
  #restsBehindSibling(refusal: Answer | undefined): boolean | undefined {
    const siblings = refusal?.cause === 'limit' ? (this.#among?.siblings ?? this.#owner.siblingsOf(this)) : undefined;
    if (siblings === undefined) return this.#leaveSiblings();
    this.#among ??= { siblings, self: new Sibling(this.wake) };
    if (!siblings.rests(this.#among.self, this.account, this.waiters.first as Waiter)) return false;
    this.#stopWatching();
    this.#turn?.end();
    return true;
  }

  /** False if the queue must look once more first. */
  #sleep(untilMs: number, refusal: Answer | undefined): boolean {
    const rests = this.#restsBehindSibling(refusal);
    if (!rests && this.#watch()) return false;
    if (this.#overdue.size > 0) for (const waiter of this.#overdue.keys()) this.#refuse(waiter, 'timeout');
    if (rests) return true;
    const { clock, remote, spec } = this.account.store;
    const recheckMs = refusal?.cause === 'full' ? FULL_TABLE_RECHECK_MS : remote && RECHECK_MS;
    // The recheck is due by the store's clock and by the real one, since a manual clock can run ahead or stand still.
    const dueMs = recheckMs === undefined ? untilMs : Math.min(untilMs, clock.nowMs() + recheckMs);
    if (dueMs !== Infinity) this.#cancelAlarm = clock.alarm(dueMs, this.wake);
    if (recheckMs !== undefined || ALGORITHMS[spec.kind].endsAtOnce)
      this.#cancelRecheck = realAlarm(monotonicMs() + (recheckMs ?? RECHECK_MS), this.wake);
    return true;
  }

  #stopSleeping(): void {
    this.#cancelAlarm?.();
    this.#cancelRecheck?.();
    this.#cancelAlarm = this.#cancelRecheck = undefined;
    this.outlet.forgetAnswers();
  }

  serveFirst(): Eventually<Answer | undefined> {
    return this.outlet.serveFirst(this.#unwatch !== undefined);
  }

  #hopeless(waiter: Waiter, costAhead: number): Rejection | undefined {
    const { store } = this.account;
    const { deadlineMs } = waiter;
    const rejection = certainRejection(this.account, waiter.cost);
    if (rejection !== undefined || deadlineMs === Infinity) return rejection;
    const earliestMs = this.outlet.earliestMs(costAhead, waiter.cost);
    return earliestMs > deadlineMs && earliestMs > store.clock.nowMs() ? 'timeout' : undefined;
  }

  #followSettings(): void {
    const { store, view } = this.account;
    const limit = store.limit(view);
    const capacity = store.capacity(view);
    if (limit !== this.#limit || capacity !== this.#capacity || store.isClosed) this.#dropHopeless();
    this.#limit = limit;
    this.#capacity = capacity;
  }

  #dropHopeless(): void {
    const { count } = this.waiters;
    this.waiters.sift((waiter, costAhead) => {
      const rejection = this.#hopeless(waiter, costAhead);
      if (rejection !== undefined) this.#refuse(waiter, rejection);
      return rejection === undefined;
    });
    this.#hasSlipped = false;
    this.#refusalsBeforeForecast = Math.floor(count / WAITERS_PER_SKIPPED_FORECAST);
  }
}
