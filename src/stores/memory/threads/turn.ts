// Fairness between threads. Left alone, the thread that frees a permit would always hand it to its own next waiter, and
// small costs would always beat a large one. So a refused head notes in its lane since when it has waited, and younger
// waiters of other threads stand back for it. The note is only advice: a torn or lost one costs fairness, not exactness.
import {
  HOLDER,
  TURN_COST,
  TURN_HOLDER,
  TURN_IS_AWAITED,
  TURN_KEY,
  TURN_SINCE_MS,
} from '../../../../assembly/layout.js';
import { monotonicMs, realAlarm } from '../../../clock/precise.js';
import type { Account, Answer, Turn } from '../../../model/store.js';
import type { Engine } from '../engine/engine.js';
import { hasSecondThread, isHolderAlive } from '../engine/seats.js';
import { laneAddress, laneOf } from './lanes.js';

interface Waiters {
  /** Would a waiter with this cost be served now? */
  probe(cost: number): Answer;
  readonly servesOneAtATime: boolean;
  wake(): void;
  signalOthers(): void;
}

/** A hand-over to another thread costs far more than one within a thread, so it is not forced any sooner. */
const PATIENCE_MS = 1;
/** How long a turn that could be taken is kept for a busy thread. It grows with the time that thread has waited. */
const MIN_GRACE_MS = 20;
const MAX_GRACE_MS = 250;
/** How long a thread whose turn cannot yet be taken has to renew its note. One that is stopped or blocked loses it. */
const RENEWAL_MS = 500;

// TURN_IS_AWAITED holds a flag, under a count of how often a note has been written.
const AWAITED = 1;
const ONE_NOTE = 2;

/** Waiters take turns only with those under the same numbers, so that a lower view holds up no higher one. */
function turnKey({ high, view }: Account): number {
  return high ^ (view?.limit ?? 0) ^ ((view?.capacity ?? 0) << 16);
}

export function isTurnNoted(ints: Int32Array, account: Account): boolean {
  const laneAt = laneAddress(laneOf(account));
  return ints[(laneAt + TURN_HOLDER) >> 2] !== 0 && ints[(laneAt + TURN_KEY) >> 2] === turnKey(account);
}

export class ThreadTurn implements Turn {
  readonly #account: Account;
  readonly #waiters: Waiters;
  readonly #ints: Int32Array;
  readonly #floats: Float64Array;
  readonly #laneAt: number;
  readonly #holder: number;
  #sinceMs = Infinity;
  #hasNoted = false;
  /** The rival, known by its own `since`, whose grace is running. */
  #grace: { rivalSinceMs: number; endsAtMs: number; cancel: () => void } | undefined;
  /** The count of notes when the rival was last asked to renew its own. */
  #renewal: { notes: number; endsAtMs: number; cancel: () => void } | undefined;

  constructor(engine: Engine, account: Account, waiters: Waiters) {
    this.#account = account;
    this.#waiters = waiters;
    this.#ints = engine.views.ints;
    this.#floats = engine.views.floats;
    this.#laneAt = laneAddress(laneOf(account));
    this.#holder = engine.ints[HOLDER >> 2];
  }

  #intIndex(field: number): number {
    return (this.#laneAt + field) >> 2;
  }

  #floatIndex(field: number): number {
    return (this.#laneAt + field) >> 3;
  }

  /** The holder id of another live thread that has waited longer for this key, else 0. */
  #olderRival(): number {
    const holder = Atomics.load(this.#ints, this.#intIndex(TURN_HOLDER));
    if (holder === 0 || holder === this.#holder || !isTurnNoted(this.#ints, this.#account)) return 0;
    return this.#floats[this.#floatIndex(TURN_SINCE_MS)] < this.#sinceMs && isHolderAlive(this.#ints, holder)
      ? holder
      : 0;
  }

  #beginWaiting(): void {
    if (this.#sinceMs === Infinity) this.#sinceMs = monotonicMs();
  }

  note(cost: number): undefined {
    if (!hasSecondThread(this.#ints)) return;
    this.#beginWaiting();
    if (this.#olderRival() !== 0) return;
    this.#ints[this.#intIndex(TURN_KEY)] = turnKey(this.#account);
    this.#floats[this.#floatIndex(TURN_SINCE_MS)] = this.#sinceMs;
    this.#floats[this.#floatIndex(TURN_COST)] = cost;
    Atomics.store(this.#ints, this.#intIndex(TURN_HOLDER), this.#holder);
    Atomics.add(this.#ints, this.#intIndex(TURN_IS_AWAITED), ONE_NOTE);
    this.#hasNoted = true;
  }

  end(): void {
    this.#endGrace();
    this.#endRenewal();
    if (this.#sinceMs === Infinity) return;
    this.#sinceMs = Infinity;
    if (isTurnNoted(this.#ints, this.#account)) this.#removeNote(this.#holder);
    // Another note may have replaced this one, while those who stood back for it sleep on.
    if (this.#hasNoted) this.#signalIfAwaited();
    this.#hasNoted = false;
  }

  #removeNote(holder: number): void {
    if (Atomics.compareExchange(this.#ints, this.#intIndex(TURN_HOLDER), holder, 0) !== holder) return;
    this.#signalIfAwaited();
  }

  #signalIfAwaited(): void {
    if ((Atomics.and(this.#ints, this.#intIndex(TURN_IS_AWAITED), ~AWAITED) & AWAITED) !== 0)
      this.#waiters.signalOthers();
  }

  standBackUntilMs(cost: number): number | undefined {
    const rival = hasSecondThread(this.#ints) ? this.#olderRival() : 0;
    if (rival === 0) return undefined;
    const rivalSinceMs = this.#floats[this.#floatIndex(TURN_SINCE_MS)];
    const rivalCost = this.#floats[this.#floatIndex(TURN_COST)];
    if (monotonicMs() - rivalSinceMs < PATIENCE_MS) return undefined;
    if (!this.#waiters.servesOneAtATime && this.#waiters.probe(cost + rivalCost).allowed) return undefined;

    this.#beginWaiting();
    const notes = Atomics.or(this.#ints, this.#intIndex(TURN_IS_AWAITED), AWAITED) & ~AWAITED;
    // The rival may have left before it could see that it is awaited.
    if (this.#olderRival() !== rival) return undefined;
    const rivalsAnswer = this.#waiters.probe(rivalCost);
    if (!rivalsAnswer.allowed) {
      this.#endGrace();
      if (rivalsAnswer.cause === 'tooHigh') return undefined;
      if (this.#isNoteRenewed(notes)) return rivalsAnswer.retryAtMs;
    } else if (this.#isInGrace(rivalSinceMs)) return Infinity;
    this.#endRenewal();
    this.#removeNote(rival);
    return undefined;
  }

  /** A signal has the rival try again, and so write its note again. */
  #isNoteRenewed(notes: number): boolean {
    const nowMs = monotonicMs();
    if (this.#renewal !== undefined && nowMs < this.#renewal.endsAtMs) return true;
    if (this.#renewal?.notes === notes) return false;
    this.#endRenewal();
    const endsAtMs = nowMs + RENEWAL_MS;
    this.#renewal = { notes, endsAtMs, cancel: realAlarm(endsAtMs, () => this.#waiters.wake()) };
    this.#waiters.signalOthers();
    return true;
  }

  #endRenewal(): void {
    this.#renewal?.cancel();
    this.#renewal = undefined;
  }

  #isInGrace(rivalSinceMs: number): boolean {
    const nowMs = monotonicMs();
    if (this.#grace?.rivalSinceMs !== rivalSinceMs) {
      this.#endGrace();
      const endsAtMs = nowMs + Math.min(MAX_GRACE_MS, Math.max(MIN_GRACE_MS, (nowMs - rivalSinceMs) / 4));
      this.#grace = { rivalSinceMs, endsAtMs, cancel: realAlarm(endsAtMs, () => this.#waiters.wake()) };
    }
    return nowMs < this.#grace.endsAtMs;
  }

  #endGrace(): void {
    this.#grace?.cancel();
    this.#grace = undefined;
  }
}
