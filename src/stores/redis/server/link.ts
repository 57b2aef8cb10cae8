// One client's traffic to one Redis server, for all the limiters that use that client.
//
// Only silence stops calls from being sent: once it has lasted their timeout they fail at once. Any reply, however late,
// ends it, so the batch that was given up is also the probe. An error fails its own batch and no other.

import { monotonicMs } from '../../../clock/precise.js';
import { wallMs } from '../../../clock/timers.js';
import { warnOnce } from '../../../model/warnings.js';
import { isVoid, LATE, pack, type Request, SHA, SOURCE, voidCalls } from '../script/script.js';
import type { Connection } from './clients.js';
import { type Doubt, Doubts, type Hindsight, LOST_AFTER_MS } from './doubts.js';
import { hasCode, isAboutKeySet, isFromRedis } from './errors.js';
import { type Guard, type GuardNeed, Guards } from './guards.js';
import { Silence } from './silence.js';

/** More wait here, where no deadline runs, and from where an outage leaves nothing to be sent later. */
const MOST_CALLS_IN_FLIGHT = 2048;
const TRIAL_EVERY_MS = 250;
/** After this long an estimate of Redis's clock gives way to a lower one, in case that clock was set back. */
const CLOCK_ESTIMATE_MS = 10_000;
/** The script reads whole milliseconds. */
const CLOCK_ROUNDING_MS = 1;
const READ_POLICY_EVERY_MS = 600_000;

/** Requests that travel as one command. Exactly one of `answer` and `fail` is called, once. */
export interface Batch {
  readonly requests: readonly Request[];
  readonly callCount: number;
  readonly timeoutMs: number;
  /** Set if it must be possible to find out later whether Redis ran it. */
  guardNeed(): GuardNeed | undefined;
  answer(items: readonly unknown[]): void;
  fail(error: unknown, mayHaveRun: boolean): void;
  /** Follows a failure after which it may have run, unless the client loses the command. */
  learn(hindsight: Hindsight): void;
}

interface Flight {
  readonly batch: Batch;
  readonly guard: Guard | undefined;
  readonly readsPolicy: boolean;
  /** How long Redis has to run it. This doubles each time it comes too late, as when this thread is slow to write it. */
  allowedMs: number;
  deadlineMs: number;
  sentAtListenedMs: number;
  command: { keys: string[]; packed: Buffer } | undefined;
  /** Once a guarded one has been given up. */
  doubt: Doubt | undefined;
}

export class Link {
  /** Why the last batch failed. Undefined once Redis has answered since. */
  failure: unknown;
  /** A key that was sent here, to tell whether this server still has it. */
  lastKey = '';
  readonly #connection: Connection;
  readonly #guards = new Guards();
  readonly #doubts: Doubts;
  readonly #silence = new Silence(this);
  readonly #flights = new Set<Flight>();
  #waiting: Batch[] = [];
  #callsInFlight = 0;
  /** Commands that the client has not settled, those that were given up too. */
  #unsettled = 0;
  #triedAtMs = 0;
  /** Redis's clock less the monotonic one, never too high. Until the first reply this machine's stands in. */
  #clockAheadMs = wallMs() - monotonicMs();
  #clockReadAtMs = -Infinity;
  #policyReadAtMs = -Infinity;

  constructor(connection: Connection) {
    this.#connection = connection;
    this.#doubts = new Doubts(connection);
  }

  /** Whether a batch could go out now: it can unless there is a silence, and then one at a time as a trial. */
  isOpenFor(timeoutMs: number): boolean {
    if (this.failure === undefined || this.#silence.ms < timeoutMs) return true;
    return monotonicMs() - this.#triedAtMs >= (this.#unsettled > 0 ? LOST_AFTER_MS : TRIAL_EVERY_MS);
  }

  /** A yes after a silence makes this batch the trial. */
  admits(timeoutMs: number): boolean {
    if (!this.isOpenFor(timeoutMs)) return false;
    if (this.failure !== undefined) this.#triedAtMs = monotonicMs();
    return true;
  }

  isAwaitingReply(): boolean {
    return this.#flights.size > 0;
  }

  send(batch: Batch): void {
    if (this.#waiting.length === 0 && this.#callsInFlight < MOST_CALLS_IN_FLIGHT) this.#start(batch);
    else this.#waiting.push(batch);
  }

  #start(batch: Batch): void {
    const nowMs = monotonicMs();
    const { timeoutMs } = batch;
    const readsPolicy = nowMs - this.#policyReadAtMs > READ_POLICY_EVERY_MS && this.#flights.size === 0;
    const need = batch.guardNeed();
    const flight: Flight = {
      batch,
      guard: need && this.#guards.take(need, timeoutMs),
      readsPolicy,
      allowedMs: timeoutMs,
      deadlineMs: 0,
      sentAtListenedMs: 0,
      command: undefined,
      doubt: undefined,
    };
    this.#silence.listen(timeoutMs, this.#flights.size === 0, nowMs);
    this.#flights.add(flight);
    this.#callsInFlight += batch.callCount;
    this.#transmit(flight, nowMs, false);
  }

  #transmit(flight: Flight, nowMs: number, sendsSource: boolean): void {
    const connection = this.#connection;
    const { batch, guard, readsPolicy } = flight;
    flight.deadlineMs = nowMs + flight.allowedMs;
    flight.sentAtListenedMs = this.#silence.listenedMs;
    const notAfterMs = flight.deadlineMs + this.#clockAheadMs + CLOCK_ROUNDING_MS;
    flight.command = pack(batch.requests, batch.callCount, { notAfterMs, guard, readsPolicy });
    const { keys, packed } = flight.command;
    this.lastKey = keys[0];
    this.#unsettled++;
    connection.inFlight.add(packed);
    const settle = () => {
      this.#unsettled--;
      connection.inFlight.delete(packed);
    };
    const onReply = (items: unknown) => {
      settle();
      if (Array.isArray(items)) this.#hear(flight, packed, items);
      else this.#hearError(flight, packed, new Error("The client gave a reply that is not the script's"));
    };
    const onError = (error: unknown) => {
      settle();
      this.#hearError(flight, packed, error);
    };
    try {
      const reply = sendsSource ? connection.eval(SOURCE, keys, packed) : connection.evalSha(SHA, keys, packed);
      reply.then(onReply, onError);
    } catch (error) {
      Promise.resolve(error).then(onError);
    }
  }

  #hear(flight: Flight, packed: Buffer, items: readonly unknown[]): void {
    const nowMs = monotonicMs();
    this.#silence.end(nowMs);
    this.failure = undefined;
    this.#readClock(Number(items[0]), nowMs);
    const hasRun = Number(items[1]) !== LATE;
    if (!this.#flights.has(flight)) {
      if (flight.doubt !== undefined) this.#doubts.hear(flight.doubt, items);
      else flight.batch.learn(hasRun ? items : 'unknown');
    } else if (hasRun) {
      if (flight.readsPolicy) this.#checkPolicy(String(items.at(-1)), nowMs);
      this.#end(flight);
      flight.guard?.free();
      flight.batch.answer(items);
      this.#startWaiting();
    } else if (!isVoid(packed)) {
      flight.allowedMs *= 2;
      this.#transmit(flight, nowMs, false);
    } else this.#fail(flight, new Error('The connection to Redis was lost during the call'), true);
  }

  #hearError(flight: Flight, packed: Buffer, error: unknown): void {
    const nowMs = monotonicMs();
    if (isFromRedis(error)) this.#silence.end(nowMs);
    // An error from Redis is about the last time that the client sent the command, which may not be the first.
    const isRefused = isFromRedis(error) && !isVoid(packed);
    const mayHaveRun = !isRefused || (this.#connection.repeatsUnseen && !isAboutKeySet(error));
    if (!this.#flights.has(flight)) {
      if (flight.doubt === undefined) flight.batch.learn('unknown');
    } else if (isRefused && hasCode(error, 'NOSCRIPT')) this.#transmit(flight, nowMs, true);
    else this.#fail(flight, error, mayHaveRun);
  }

  #end(flight: Flight): void {
    this.#flights.delete(flight);
    this.#callsInFlight -= flight.batch.callCount;
  }

  /** The client has settled its command. */
  #fail(flight: Flight, error: unknown, mayHaveRun: boolean): void {
    this.#abandon(flight, error, mayHaveRun);
    if (mayHaveRun && flight.guard === undefined) flight.batch.learn('unknown');
    this.#startWaiting();
  }

  #abandon(flight: Flight, error: unknown, mayHaveRun: boolean): void {
    const { batch, guard, command, deadlineMs } = flight;
    this.#end(flight);
    if (command !== undefined) voidCalls(command.packed);
    // A slot that is moving is no failure.
    if (!isAboutKeySet(error) || hasCode(error, 'NOPERM')) this.failure = error;
    this.#triedAtMs = monotonicMs();
    if (!mayHaveRun) guard?.free();
    batch.fail(error, mayHaveRun);
    if (!mayHaveRun || guard === undefined || command === undefined) return;
    flight.doubt = {
      ...command,
      fromMs: deadlineMs + 2 * CLOCK_ROUNDING_MS,
      untilMs: deadlineMs - flight.allowedMs + guard.lastsMs,
      learn(hindsight) {
        guard.free();
        batch.learn(hindsight);
      },
    };
    this.#doubts.add(flight.doubt);
  }

  #startWaiting(): void {
    while (this.#waiting.length > 0 && this.#callsInFlight < MOST_CALLS_IN_FLIGHT) {
      this.#start(this.#waiting.shift() as Batch);
    }
  }

  giveUpOverdue(): void {
    const { ms: silentMs, listenedMs } = this.#silence;
    const nowMs = monotonicMs();
    const isSilentFor = ({ timeoutMs }: Batch) => silentMs >= timeoutMs;
    const overdue = [...this.#flights].filter(({ batch, sentAtListenedMs, deadlineMs }) => {
      const overdueMs = listenedMs - sentAtListenedMs - batch.timeoutMs;
      // Until its deadline Redis could still run it.
      return overdueMs >= (isSilentFor(batch) ? 0 : LOST_AFTER_MS) && nowMs > deadlineMs + 2 * CLOCK_ROUNDING_MS;
    });
    const unsent = this.#waiting.filter(isSilentFor);
    if (overdue.length + unsent.length === 0) return;
    const error = new Error('Redis did not answer in time');
    this.#waiting = this.#waiting.filter((batch) => !isSilentFor(batch));
    this.failure = error;
    this.#triedAtMs = nowMs;
    for (const flight of overdue) this.#abandon(flight, error, true);
    for (const batch of unsent) batch.fail(error, false);
    this.#startWaiting();
  }

  #readClock(clockMs: number, nowMs: number): void {
    if (clockMs - nowMs < this.#clockAheadMs && nowMs - this.#clockReadAtMs < CLOCK_ESTIMATE_MS) return;
    this.#clockAheadMs = clockMs - nowMs;
    this.#clockReadAtMs = nowMs;
  }

  /** `policy` is empty if the server has no `maxmemory`, or does not tell. */
  #checkPolicy(policy: string, nowMs: number): void {
    this.#policyReadAtMs = nowMs;
    if (policy === '' || policy === 'noeviction') return;
    const message =
      `Redis has a maxmemory with the policy ${policy}. When that memory is full it deletes counts, blocks and permits, ` +
      'and the limits do not hold. Set maxmemory-policy to noeviction.';
    warnOnce('WEIRGATE_REDIS_EVICTS', this.#connection.destination, message);
  }
}
