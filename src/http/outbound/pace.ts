// How one thread slows down for one key of an upstream. A pause is a block of the key, and a pace is a short block after
// each call, so both hold for every thread, process and machine that shares the limiter.
//
// Calls are spaced by the longest of three gaps:
// - After a pause, the rules' own rate for one window, and twice that for another, so that no saved-up burst leaves.
// - While the upstream tells what is left, so much that this lasts a few round trips. Answers then come in time to pause.
// - While it has told nothing yet, a large burst leaves at the rules' rate, or at a hundred a second.
import { Charge } from '../../admission/charge.js';
import { monotonicMs } from '../../clock/precise.js';
import { setTimeout } from '../../clock/timers.js';
import { ALGORITHMS } from '../../model/algorithms.js';
import { andThen } from '../../model/eventually.js';
import type { Account, Store } from '../../model/store.js';
import type { RuleCharge } from '../../rules/charges.js';
import { isEstimate } from '../../rules/settling.js';
import type { Notice, Quota } from './quota-headers.js';

const FIRST_BACKOFF_MS = 1000;
/** A rule with a longer window is a quota, and says little of a pace. */
const LONGEST_WINDOW_MS = 60_000;
const TRIPS_AHEAD = 8;
const LONGEST_LOOK_AHEAD_MS = 10_000;
const LEAST_TRIP_MS = 10;
const UNSPACED_CALLS = 10;
const LONGEST_FIRST_GAP_MS = 10;
/** What a late timer may make up for, and with it the round trips to a remote store. */
const TIMER_SLACK_MS = 2;
const REMOTE_SLACK_MS = 5;
/** A reset in whole seconds is late by up to this. */
const ROUNDING_MS = 1000;
/** Of the time until it is full, an upstream that refills gets this share to make room for a call of unknown size. */
const REFILL_SHARE = 0.05;
/** Counting on only so much of a refill leaves some in hand. It costs nothing, since the refill goes on. */
const REFILL_COUNTED = 0.25;
/** Of a short window that others use too. A call too many would cost more, since Retry-After has whole seconds. */
const RESERVED_SHARE = 0.025;
const FORGET_AFTER_MS = 2 * LONGEST_WINDOW_MS;

function isRate({ account }: RuleCharge): boolean {
  return !account.store.holdsPermits;
}

function windowMsOf({ account }: RuleCharge): number {
  return Math.min(LONGEST_WINDOW_MS, account.store.spec.windowMs);
}

/** An estimate is mostly given back, so it sets the pace only where nothing else does. */
function ruleGapMs(charges: readonly RuleCharge[]): number {
  const exact = charges.filter((charge) => !isEstimate(charge));
  const gapOf = (charge: RuleCharge) =>
    (charge.cost * windowMsOf(charge)) / (charge.account.store.limit(charge.account.view) || Infinity);
  return Math.max(...(exact.length > 0 ? exact : charges).map(gapOf));
}

/** Permits cannot be blocked, so a whole limit more of them is held. */
function holdPermits({ store, key, view }: Account, durationMs: number): void {
  const unbounded = { limit: ALGORITHMS.concurrency.mostLimit, capacity: undefined, resetAtMs: undefined };
  andThen(new Charge(store.account(key, unbounded), store.capacity(view)).take(false), (held) =>
    setTimeout(() => held.giveBack(), durationMs).unref(),
  );
}

export class Pace {
  /** As far as this thread knows. */
  pausedUntilMs = -Infinity;
  tripMs = LEAST_TRIP_MS;
  usedAtMs = 0;
  /** When the next call may leave. */
  #dueMs = 0;
  #usualGapMs = 0;
  #backoff = { sinceMs: -Infinity, pauseMs: 0 };
  #told = { gapMs: 0, untilMs: 0 };
  #callsUntold = 0;
  /** The tightest quota, with the earliest reset that any answer of its window gave. */
  #window = { remaining: 0, most: 0, resetAtMs: 0, isContested: false };
  #permitsHeldUntilMs = 0;

  /** Whether a block is longer than any gap that another thread would set. */
  isPause(blockMs: number): boolean {
    return blockMs > 2 * Math.max(this.#usualGapMs, LONGEST_FIRST_GAP_MS, this.tripMs) + REMOTE_SLACK_MS;
  }

  /** For a waiter that found the key blocked. Its wait may be the limit's doing, which a call of no cost is spared. */
  noteBlock(account: Account, waitMs: number): void {
    this.#dueMs = monotonicMs() + waitMs;
    if (!this.isPause(waitMs) || this.#dueMs < this.pausedUntilMs + REMOTE_SLACK_MS) return;
    andThen(account.peek(0), ({ cause, retryAfterMs }) => {
      if (cause !== 'blocked' || !this.isPause(retryAfterMs)) return;
      this.pausedUntilMs = Math.max(this.pausedUntilMs, monotonicMs() + retryAfterMs);
    });
  }

  /** For a call that has just passed, before the next is tried. */
  space(charges: readonly RuleCharge[]): void {
    const nowMs = monotonicMs();
    this.usedAtMs = nowMs;
    if (!isRate(charges[0])) return;
    const ownGapMs = ruleGapMs(charges);
    const windowsSincePause = Math.max(0, nowMs - this.pausedUntilMs) / Math.max(...charges.map(windowMsOf));
    const isTold = nowMs < this.#told.untilMs;
    this.#callsUntold = isTold ? 0 : this.#callsUntold + 1;
    const gapMs = Math.max(
      windowsSincePause < 2 ? ownGapMs / (1 + Math.floor(windowsSincePause)) : 0,
      isTold ? this.#told.gapMs : 0,
      this.#callsUntold > UNSPACED_CALLS ? Math.min(ownGapMs, LONGEST_FIRST_GAP_MS) : 0,
    );
    // Others heard of the pause later, and may be at the rules' rate for longer.
    this.#usualGapMs = Math.max(gapMs, windowsSincePause < 4 ? ownGapMs : 0);
    const slackMs = charges[0].account.store.remote ? REMOTE_SLACK_MS : TIMER_SLACK_MS;
    // Gaps too short for a timer add up until they are one.
    this.#dueMs = Math.max(Math.min(this.#dueMs, nowMs + 1), nowMs - slackMs) + gapMs;
    const blockMs = Math.round(this.#dueMs - nowMs);
    if (gapMs > 0 && blockMs > 0) charges[0].account.block(blockMs);
  }

  /** Takes in a response to a call that left at `sentAtMs`. Returns the pause that it asks for. */
  hear(notice: Notice, sentAtMs: number, maxPauseMs: number): number {
    const nowMs = monotonicMs();
    const { isRefusal, retryAfterMs, quotas } = notice;
    this.tripMs = Math.max(LEAST_TRIP_MS, nowMs - sentAtMs);
    const tightest = quotas.filter(({ countsCalls }) => countsCalls).sort((a, b) => a.remaining - b.remaining)[0];
    const resetMs = tightest?.resetMs && this.#refineReset(tightest, tightest.resetMs, nowMs);
    const gapMs = tightest && resetMs ? Math.min(maxPauseMs, this.#gapMsFor(tightest, resetMs)) : 0;
    this.#told = { gapMs, untilMs: nowMs + Math.min(LONGEST_WINDOW_MS, resetMs || Infinity) };

    const { most, isContested } = this.#window;
    const reserve = isContested && resetMs && resetMs < LONGEST_LOOK_AHEAD_MS ? RESERVED_SHARE * most : 0;
    const spent = quotas.filter((quota) => quota.remaining < Math.max(1, quota === tightest ? reserve : 0));
    const waits = spent.map((quota) => msUntilRoom(quota, quota === tightest && !isRefusal ? resetMs : quota.resetMs));
    const toldMs = retryAfterMs ?? (Math.max(0, ...waits) || undefined);
    const needsBackoff = isRefusal || spent.some((quota) => quota.resetMs === undefined);
    if (toldMs === undefined && needsBackoff) return Math.min(maxPauseMs, this.#backOff(sentAtMs, nowMs, isRefusal));
    if (!isRefusal && sentAtMs > this.#backoff.sinceMs) this.#backoff.pauseMs = 0;
    return Math.min(maxPauseMs, toldMs ?? 0);
  }

  #refineReset({ remaining, refills }: Quota, resetMs: number, nowMs: number): number {
    const last = this.#window;
    const isSameWindow = !refills && last.resetAtMs > nowMs && remaining <= 2 * last.remaining + TRIPS_AHEAD;
    const isRoundedUp = isSameWindow && nowMs + resetMs - last.resetAtMs < ROUNDING_MS;
    this.#window = {
      remaining,
      most: Math.max(remaining, isSameWindow ? last.most : 0),
      resetAtMs: Math.min(nowMs + resetMs, isRoundedUp ? last.resetAtMs : Infinity),
      isContested: isSameWindow && (last.isContested || last.remaining - remaining > 1),
    };
    return this.#window.resetAtMs - nowMs;
  }

  #gapMsFor({ remaining, limit = remaining, refills }: Quota, resetMs: number): number {
    const aheadMs = Math.min(TRIPS_AHEAD * this.tripMs, refills ? LONGEST_LOOK_AHEAD_MS : resetMs);
    const refilled = refills ? (REFILL_COUNTED * Math.max(0, limit - remaining) * aheadMs) / resetMs : 0;
    // With two round trips between them, calls go one at a time.
    return Math.min(2 * this.tripMs, aheadMs / Math.max(1, remaining + refilled));
  }

  /** Calls that were on their way when a pause began do not double it. */
  #backOff(sentAtMs: number, nowMs: number, isRefusal: boolean): number {
    const { sinceMs, pauseMs } = this.#backoff;
    if (sentAtMs <= sinceMs) return Math.max(0, sinceMs + pauseMs - nowMs);
    this.#backoff = { sinceMs: nowMs, pauseMs: (isRefusal && 2 * pauseMs) || FIRST_BACKOFF_MS };
    return this.#backoff.pauseMs;
  }

  pause(charges: readonly RuleCharge[], durationMs: number): void {
    const untilMs = monotonicMs() + durationMs;
    this.pausedUntilMs = Math.max(this.pausedUntilMs, untilMs);
    if (durationMs === 0) return;
    if (isRate(charges[0])) for (const { account } of charges) account.block(Math.ceil(durationMs));
    else if (untilMs > this.#permitsHeldUntilMs + TIMER_SLACK_MS) {
      this.#permitsHeldUntilMs = untilMs;
      holdPermits(charges[0].account, durationMs);
    }
  }
}

function msUntilRoom({ refills, limit, countsCalls }: Quota, resetMs = 0): number {
  if (!refills || !limit) return resetMs;
  return resetMs * (countsCalls ? Math.min(1, 1 / limit) : REFILL_SHARE);
}

/** Those that stand for the upstream: the rules that count by its origin or host, if any do, and of those the rates. */
export function chargesOfUpstream(charges: readonly RuleCharge[], origin: string): readonly RuleCharge[] {
  const { host, hostname } = URL.canParse(origin) ? new URL(origin) : { host: origin, hostname: origin };
  const own = charges.filter(({ account: { key } }) => key === origin || key === host || key === hostname);
  const chosen = own.length > 0 ? own : charges;
  return chosen.some(isRate) ? chosen.filter(isRate) : chosen;
}

const byStore = new WeakMap<Store, { paces: Map<string, Pace>; sweepAtSize: number }>();

export function paceOf({ store, high, low }: Account): Pace {
  const known = byStore.get(store) ?? { paces: new Map<string, Pace>(), sweepAtSize: 0 };
  const { paces } = known;
  const nowMs = monotonicMs();
  if (paces.size >= known.sweepAtSize) {
    for (const [name, { usedAtMs, pausedUntilMs }] of paces)
      if (Math.max(usedAtMs, pausedUntilMs) < nowMs - FORGET_AFTER_MS) paces.delete(name);
    byStore.set(store, Object.assign(known, { sweepAtSize: 2 * paces.size + 64 }));
  }
  const pace = paces.get(`${high} ${low}`) ?? new Pace();
  paces.set(`${high} ${low}`, Object.assign(pace, { usedAtMs: nowMs }));
  return pace;
}
