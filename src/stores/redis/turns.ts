// Keeps a waiter from being shut out by other threads and machines. lua/turn.lua has the rule.
import { monotonicMs } from '../../clock/precise.js';
import type { Turn } from '../../model/store.js';
import { type Call, type Subject, TURN_LASTS_MS, VERBS, type Verb } from './script/script.js';
import type { PendingCall } from './server/request.js';

/** A shorter wait costs Redis nothing more, and holds up nobody. */
const TURN_AFTER_MS = 100;
/** For a tenant that holds no permit, which a flood in another process would otherwise leave ten a second. */
const URGENT_AFTER_MS = 4;
const RENEW_AFTER_MS = 250;
/** The number of a caller that has no turn, and must respect another's. */
const BYSTANDER = 1;

interface TurnSender {
  prepare(subject: Subject, verb: Verb, amount: number, first?: number): PendingCall;
  addTurn(call: PendingCall, waiter: number): PendingCall;
  send(call: PendingCall): unknown;
}

/** Waiters queue by key and numbers. */
function queueNameOf({ redisKey, subject }: Call): string {
  return `${subject.capacity} ${redisKey}`;
}

export class Turns {
  readonly #sender: TurnSender;
  /** The numbers of this thread's waiters that have asked for a turn. */
  readonly #waiters = new Map<string, number>();
  /** Keys that had a turn lately. Their calls bring the turn's key unasked, which saves a round trip. */
  readonly #known = new Set<string>();
  #forgetsAtMs = 0;

  constructor(sender: TurnSender) {
    this.#sender = sender;
  }

  isKnownOn(redisKey: string): boolean {
    if (this.#known.size === 0) return false;
    if (monotonicMs() > this.#forgetsAtMs) this.#known.clear();
    return this.#known.has(redisKey);
  }

  learnOf(redisKey: string): void {
    if (this.#known.size === 0) this.#forgetsAtMs = monotonicMs() + TURN_LASTS_MS;
    this.#known.add(redisKey);
  }

  /** `consume` and `reserve` do not queue, and so never use this thread's turn. */
  waiterOf(call: Call): number {
    return (call.verb !== VERBS.TAKE && this.#waiters.get(queueNameOf(call))) || BYSTANDER;
  }

  /** For one queue, whose first waiter has the turn. */
  open(subjectNow: () => Subject): Turn {
    const sender = this.#sender;
    let refusedAtMs: number | undefined;
    let noted: { call: PendingCall; atMs: number } | undefined;
    const forget = () => noted && this.#waiters.delete(queueNameOf(noted.call));
    const send = (cost: number, waitedMs: number, atMs: number) => {
      const waiter = noted?.call.waiter ?? BYSTANDER + 1 + Math.floor(Math.random() * 2 ** 48);
      forget();
      const call = sender.prepare(subjectNow(), VERBS.NOTE_TURN, cost, waitedMs);
      noted = { call, atMs };
      this.#waiters.set(queueNameOf(call), waiter);
      this.learnOf(call.redisKey);
      sender.send(sender.addTurn(call, waiter));
    };
    return {
      standBackUntilMs: () => undefined,
      note: (cost, holdsNoPermit) => {
        const nowMs = monotonicMs();
        refusedAtMs ??= nowMs;
        const waitedMs = nowMs - refusedAtMs;
        const isDue = waitedMs >= (holdsNoPermit ? URGENT_AFTER_MS : TURN_AFTER_MS);
        if (isDue && nowMs - (noted?.atMs ?? -Infinity) >= RENEW_AFTER_MS) send(cost, Math.floor(waitedMs), nowMs);
        return holdsNoPermit ? Math.max(URGENT_AFTER_MS, waitedMs / 4) : undefined;
      },
      end: () => {
        forget();
        if (noted)
          sender.send(sender.addTurn(sender.prepare(noted.call.subject, VERBS.END_TURN, 0), noted.call.waiter));
        refusedAtMs = noted = undefined;
      },
    };
  }
}
