// Decisions paid from a lease, and the refill when it cannot pay.

import { monotonicMs } from '../../../clock/precise.js';
import { clearTimeout, setTimeout } from '../../../clock/timers.js';
import type { Eventually } from '../../../model/eventually.js';
import type { Arrears } from '../outages/arrears.js';
import { type Reply, type Subject, VERBS, type Verb } from '../script/script.js';
import type { Sender } from '../sender.js';
import type { Outcome } from '../server/request.js';
import { type Shared, shareMemory } from '../shared-memory.js';
import { LEASE_TABLE_BYTES, LeaseTable, type Terms } from './table.js';
import { nextDraw, rememberedWaitMs, replyFrom, termsOf } from './terms.js';

const EARLY_TIMER_MS = 20;

/** A call that waits for a refill. */
interface Request {
  subject: Subject;
  verb: Verb;
  cost: number;
  /** A draw was made for it and did not settle it, or it has waited long for other threads. It now asks by itself. */
  hasWaitedEnough: boolean;
  resolve(outcome: Eventually<Outcome>): void;
}

function idOf({ key }: Subject): string | undefined {
  return key === undefined ? key : `${key}`;
}

/** A `resetAt` that would move the window's end has to reach Redis. */
function isJudgedAlike(drawn: Pick<Subject, 'limit' | 'capacity' | 'resetAtMs'>, call: Subject): boolean {
  const keepsEnd = call.resetAtMs === 0 || (drawn.resetAtMs > 0 && drawn.resetAtMs <= call.resetAtMs);
  return drawn.limit === call.limit && drawn.capacity === call.capacity && keepsEnd;
}

export class Leases {
  readonly #sender: Sender;
  readonly #arrears: Arrears;
  readonly #size: number;
  readonly #shared: Shared<LeaseTable>;
  readonly #requests = new Map<string | undefined, Request[]>();
  /** The leases that this thread drew and has yet to return. */
  readonly #drawn = new Map<string | undefined, { timer: NodeJS.Timeout; giveBack(): void }>();
  #isClosed = false;

  constructor(sender: Sender, arrears: Arrears, sharedId: string, size: number) {
    this.#arrears = arrears;
    this.#sender = sender;
    this.#size = size;
    this.#shared = shareMemory(`leases ${sharedId}`, LEASE_TABLE_BYTES, (buffer) => new LeaseTable(buffer));
  }

  /** As Redis would reply to `TAKE`, `TRY` or `PEEK`. Undefined if it has to be asked. */
  replyAtOnce(subject: Subject, verb: Verb, cost: number): Reply | undefined {
    const table = this.#shared.current;
    const nowMs = monotonicMs();
    while (true) {
      const lease = table.look(subject);
      if (lease === undefined || nowMs >= lease.expiresAtMs) return undefined;
      if (!isJudgedAlike(lease, subject) || lease.generation !== table.generation(subject)) return undefined;
      if (lease.tokens === 0 || lease.tokens < cost) {
        const waitMs = rememberedWaitMs(this.#sender.spec, lease, cost, nowMs);
        return waitMs === undefined ? undefined : replyFrom(lease, lease.tokens, 0, waitMs, nowMs);
      }
      if (verb === VERBS.PEEK) return replyFrom(lease, lease.tokens, 0, 0, nowMs);
      if (table.spend(lease, cost)) return replyFrom(lease, lease.tokens - cost, cost, 0, nowMs);
    }
  }

  /** Answers the call from a new lease. Undefined if it is of no use to draw one. */
  draw(subject: Subject, verb: Verb, cost: number): Promise<Outcome> | undefined {
    if (verb === VERBS.PEEK || cost === 0 || cost > subject.capacity || this.#isClosed) return undefined;
    this.#sender.countPending(1);
    return new Promise((resolve) => {
      const request = { subject, verb, cost, hasWaitedEnough: false, resolve };
      if (!this.#requests.get(idOf(subject))?.push(request)) void this.#serve(request);
    });
  }

  /** Ends this machine's lease, so that the next call sees a change just made in Redis. */
  end(subject: Subject): void {
    const table = this.#shared.current;
    table.outdate(subject);
    this.#giveBack(table, subject);
  }

  /** After a refund. With no lease in the table, a denial may be on its way to it. */
  forgetDenial(subject: Subject): void {
    if (this.#shared.current.find(subject)?.deniesUntilMs !== 0) this.end(subject);
  }

  /** Returns what this thread drew, and draws no more. */
  close(): void {
    this.#isClosed = true;
    for (const { timer, giveBack } of this.#drawn.values()) {
      clearTimeout(timer);
      giveBack();
    }
    this.#drawn.clear();
  }

  /** Undefined if nothing was left. */
  #giveBack(table: LeaseTable, subject: Subject): Promise<void> | undefined {
    const lease = table.remove(subject);
    return lease?.tokens ? this.#arrears.refund(subject, lease.tokens, lease, lease.tokens) : undefined;
  }

  #finish(request: Request, outcome: Eventually<Outcome>): void {
    this.#sender.countPending(-1);
    request.resolve(outcome);
  }

  async #serve(first: Request): Promise<void> {
    const { subject } = first;
    const { timeoutMs } = this.#sender;
    const id = idOf(subject);
    let requests = [first];
    let othersRefillSinceMs: number | undefined;
    this.#requests.set(id, requests);
    // Lets the calls of this tick gather, so that one draw covers them.
    await undefined;
    while (true) {
      const nowMs = monotonicMs();
      const table = this.#shared.current;
      const hasNoRoom = table.look(subject) === undefined && table.freeSlot(subject, nowMs) === undefined;
      // Other threads may refill one after the other, and spend each lease before this one gets to it.
      const isShutOut = nowMs - (othersRefillSinceMs ?? nowMs) > 2 * timeoutMs;
      requests = requests.filter((request) => !this.#settle(request, hasNoRoom || isShutOut || this.#isClosed));
      this.#requests.set(id, requests);
      if (requests.length === 0) break;
      const refill = table.beginRefill(subject, nowMs, timeoutMs);
      othersRefillSinceMs = refill instanceof Promise ? (othersRefillSinceMs ?? nowMs) : undefined;
      if (refill instanceof Promise) await keepAliveUntil(refill, timeoutMs);
      else await this.#refill(table, requests, nowMs).finally(refill);
    }
    this.#requests.delete(id);
  }

  /** False if the request must wait for a refill. */
  #settle(request: Request, mustAskItself: boolean): boolean {
    const { subject, verb, cost, hasWaitedEnough } = request;
    const reply = this.replyAtOnce(subject, verb, cost);
    if (reply === undefined && !mustAskItself && !hasWaitedEnough) return false;
    this.#finish(request, reply ?? this.#take(subject, verb, cost, 0));
    return true;
  }

  /** What is not spent goes back later, so a bucket keeps its history. */
  #take(subject: Subject, verb: Verb, cost: number, wanted: number): Promise<Outcome> {
    const sender = this.#sender;
    return sender.send(sender.addHistory(sender.prepare(subject, verb, cost, wanted)));
  }

  /** Draws for those who wait now, pays them, and leaves the rest of what Redis grants in the table. */
  async #refill(table: LeaseTable, requests: Request[], sentAtMs: number): Promise<void> {
    const [{ subject, verb, cost }] = requests;
    const askedCount = requests.length;
    let demand = 0;
    for (const request of requests) {
      request.hasWaitedEnough = true;
      if (isJudgedAlike(subject, request.subject)) demand += request.cost;
    }
    const trend = nextDraw(table.look(subject), cost, sentAtMs);
    const wanted = Math.max(demand, Math.min(this.#size, trend));
    this.#giveBack(table, subject);
    const generation = table.generation(subject);
    const reply = await this.#take(subject, verb, cost, wanted);
    if (typeof reply === 'string') {
      for (const request of requests.splice(0, askedCount)) this.#finish(request, reply);
      return;
    }
    // A refund or a reset may have reached Redis just after the draw, and the wait would then be untrue.
    if (!reply.allowed && generation !== table.generation(subject)) return;

    const nowMs = monotonicMs();
    const draw = { wanted: Math.max(cost, Math.min(wanted, this.#size)), isShort: reply.granted < wanted, sentAtMs };
    const terms = termsOf(this.#sender.spec, reply, draw, nowMs, { ...subject, generation });
    let tokens = reply.granted;
    const unpaid = requests.splice(0, askedCount).filter((request, index) => {
      if (index === 0 && !reply.allowed) {
        this.#finish(request, { ...reply, waitMs: Math.max(reply.waitMs, Math.ceil(terms.deniesUntilMs - nowMs)) });
      } else if (request.cost <= tokens && isJudgedAlike(subject, request.subject)) {
        tokens -= request.cost;
        this.#finish(request, replyFrom(terms, tokens, request.cost, 0, nowMs));
      } else return true;
      return false;
    });
    for (const request of unpaid.concat(requests.splice(0))) requests.push(request);
    this.#keep(table, subject, terms, tokens, nowMs);
  }

  #keep(table: LeaseTable, subject: Subject, terms: Terms, tokens: number, nowMs: number): void {
    // Another thread may have taken over the refill meanwhile.
    this.#giveBack(table, subject);
    // More than a lease is left if Redis had room for only part of a large cost.
    const slot = tokens > this.#size ? undefined : table.freeSlot(subject, nowMs);
    if (slot === undefined) void this.#arrears.refund(subject, tokens, terms, tokens);
    else table.write(slot, subject, terms, tokens);
    if (slot !== undefined && tokens > 0) this.#returnUnspentLater(table, subject, terms.expiresAtMs - nowMs);
  }

  #returnUnspentLater(table: LeaseTable, subject: Subject, afterMs: number): void {
    const id = idOf(subject);
    clearTimeout(this.#drawn.get(id)?.timer);
    const giveBack = () => void this.#giveBack(table, subject)?.then(() => this.forgetDenial(subject));
    const onExpiry = () => {
      this.#drawn.delete(id);
      const lease = table.find(subject);
      // A later lease is the care of the thread that drew it. Timers can be a little early.
      if (lease?.tokens && lease.expiresAtMs < monotonicMs() + EARLY_TIMER_MS) giveBack();
    };
    this.#drawn.set(id, { timer: setTimeout(onExpiry, Math.max(1, Math.ceil(afterMs))).unref(), giveBack });
  }
}

/** A pending `Atomics.waitAsync` does not keep the thread alive, and has ended by `mostMs`. */
function keepAliveUntil(wait: Promise<unknown>, mostMs: number): Promise<void> {
  return new Promise((resolve) => {
    const timer = setTimeout(resolve, mostMs);
    wait.then(() => resolve(clearTimeout(timer)));
  });
}
