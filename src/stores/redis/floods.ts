// A key that Redis refuses many times a second, until a known time, is refused here, and asked about ten times a second.
import { monotonicMs } from '../../clock/precise.js';
import type { Refusals } from './outages/refusals.js';
import { type Call, type Reply, type Subject, VERBS } from './script/script.js';

const ASK_EVERY_MS = 100;
/** So many refusals, each within ASK_EVERY_MS of the last, are a flood. */
const FLOOD_REFUSALS = 20;
const MOST_KEYS = 4096;

interface Flood {
  subject: Subject;
  cost: number;
  reply: Reply;
  repliedAtMs: number;
  askedAtMs: number;
  refusals: number;
}

function isSameCall({ subject, cost }: Flood, other: Subject, otherCost: number): boolean {
  const { low, limit, capacity, resetAtMs } = subject;
  const hasSameNumbers = limit === other.limit && capacity === other.capacity && resetAtMs === other.resetAtMs;
  return low === other.low && cost === otherCost && hasSameNumbers;
}

export class Floods {
  /** By half of the key's hash. */
  readonly #byKey = new Map<number, Flood>();
  /** The process's threads all write to it, so it tells of a reset or a refund by any of them. */
  readonly #refusals: Refusals;

  constructor(refusals: Refusals) {
    this.#refusals = refusals;
  }

  learn({ subject, verb, jointCost: cost }: Call, reply: Reply): void {
    const byKey = this.#byKey;
    if (verb !== VERBS.TAKE || reply.allowed || reply.waitMs === Infinity) {
      if (byKey.size > 0 && verb !== VERBS.PEEK) byKey.delete(subject.high);
      return;
    }
    const nowMs = monotonicMs();
    const last = byKey.get(subject.high);
    const goesOn = last !== undefined && nowMs < last.askedAtMs + 2 * ASK_EVERY_MS && isSameCall(last, subject, cost);
    if (last === undefined && byKey.size >= MOST_KEYS) byKey.clear();
    const refusals = goesOn ? last.refusals + 1 : 1;
    byKey.set(subject.high, { subject, cost, reply, repliedAtMs: nowMs, askedAtMs: nowMs, refusals });
  }

  /** What Redis would reply to a `TAKE`. Undefined if it is to be asked. */
  recall(subject: Subject, cost: number): Reply | undefined {
    const flood = this.#byKey.get(subject.high);
    if (flood === undefined || flood.refusals < FLOOD_REFUSALS || !isSameCall(flood, subject, cost)) return undefined;
    const nowMs = monotonicMs();
    const { reply } = flood;
    const passedMs = Math.floor(nowMs - flood.repliedAtMs);
    // The reply took a while to come, so the last of the wait is left to Redis.
    const isNearlyOver = passedMs + ASK_EVERY_MS >= reply.waitMs;
    if (isNearlyOver || this.#refusals.recall(subject, cost) === undefined) return undefined;
    if (nowMs >= flood.askedAtMs + ASK_EVERY_MS) {
      flood.askedAtMs = nowMs;
      return undefined;
    }
    const [drainMs, blockedMs] = [Math.max(0, reply.drainMs - passedMs), Math.max(0, reply.blockedMs - passedMs)];
    return { ...reply, waitMs: reply.waitMs - passedMs, drainMs, blockedMs };
  }
}
