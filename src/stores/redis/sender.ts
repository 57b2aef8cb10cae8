// One limiter's calls to Redis, from the verb to its reply or to the reason that there is none.

import { periodEndMs } from '../../clock/calendar.js';
import { monotonicMs } from '../../clock/precise.js';
import { wallMs } from '../../clock/timers.js';
import { ALGORITHMS } from '../../model/algorithms.js';
import { LimiterError } from '../../model/errors.js';
import { type Spec, titleOf } from '../../model/spec.js';
import type { OnFailure } from '../../model/store.js';
import { raiseWarning } from '../../model/warnings.js';
import type { Tracker } from '../memory/tracking/tracker.js';
import type { Floods } from './floods.js';
import type { Refusals } from './outages/refusals.js';
import { hashTagOf, keyBeside, keyStem, redisKey, withoutKeys } from './script/keys.js';
import {
  HISTORY_USES,
  NEEDS,
  NO_POSITION,
  NO_WAITER,
  type Reply,
  type ScriptSpec,
  type Subject,
  scriptSpecOf,
  VERBS,
  type Verb,
} from './script/script.js';
import { type Channel, GUARDING, LARGEST_BACKLOG, type Trouble } from './server/channel.js';
import { type CallOwner, type LateOutcome, type Outcome, type PendingCall, PendingRequest } from './server/request.js';
import { Turns } from './turns.js';

/** So that a Redis whose clock is a little behind this machine's still finds its time in the period that it is sent. */
const CLOCK_SKEW_MS = 60_000;
/** After a call has met a bucket's history, the next ones bring its key unasked, which saves each a round trip. */
const EXPECTS_HISTORY_MS = 10_000;

export interface SenderSettings {
  channel: Channel;
  prefix: string;
  timeoutMs: number;
  onFailure: OnFailure;
  /** Set for a concurrency limiter. */
  permitTtlMs: number | undefined;
}

function ignore(): void {}

export class Sender implements CallOwner {
  readonly spec: Spec;
  readonly channel: Channel;
  readonly prefix: string;
  readonly stem: string;
  readonly hashTag: string | undefined;
  readonly timeoutMs: number;
  readonly turns = new Turns(this);
  refusals: Refusals | undefined;
  floods: Floods | undefined;
  tracker: Tracker | undefined;
  /** Hears of a charge whose caller was answered without it. */
  onStrayCharge: ((call: PendingCall, reply: Reply) => void) | undefined;
  /** Calls that await an answer. */
  pending = 0;
  readonly #rule: ScriptSpec;
  #serial = 0;
  /** As `pending`, less the calls that wait for a lease. */
  #unfinished = 0;
  #backlogError: Error | undefined;
  #drains: { lastSerial: number; left: number; resolve(): void }[] = [];
  #lastFailure: unknown;
  readonly #isBucket: boolean;
  /** What a fallback admits is charged later, so it has to be found out whether Redis charged it too. */
  readonly #guardingOfCharges: number;
  #expectsHistoryUntilMs = 0;

  constructor(spec: Spec, { channel, prefix, timeoutMs, onFailure, permitTtlMs }: SenderSettings) {
    this.spec = spec;
    this.channel = channel;
    this.prefix = prefix;
    this.stem = keyStem(prefix, spec);
    this.hashTag = hashTagOf(channel.connection.keyPrefix + prefix);
    this.timeoutMs = timeoutMs;
    this.#rule = scriptSpecOf(spec, permitTtlMs ?? spec.windowMs);
    this.#isBucket = ALGORITHMS[spec.kind].frees === 'evenly';
    this.#guardingOfCharges = onFailure === 'deny' || permitTtlMs !== undefined ? GUARDING.NONE : GUARDING.BRIEF;
    this.#findPeriod(wallMs() - CLOCK_SKEW_MS);
  }

  #findPeriod(timeMs: number): void {
    const rule = this.#rule;
    if (this.spec.calendar === undefined || (rule.shape <= timeMs && timeMs < rule.periodEndMs)) return;
    rule.shape = timeMs;
    rule.periodEndMs = periodEndMs(this.spec.calendar, timeMs);
  }

  /** True, with a warning, if no further call may wait for Redis. What gives something back always may. */
  isOverloaded(): boolean {
    if (this.channel.backlog < LARGEST_BACKLOG) return false;
    this.#backlogError ??= new Error(
      `${LARGEST_BACKLOG} calls await an answer through this client, so more are denied`,
    );
    this.report('backlog', this.#backlogError);
    return true;
  }

  /** Calls with the same value can go in one request. */
  partitionOf(key: Subject['key']): string {
    const { channel, hashTag } = this;
    return `${channel.id} ${hashTag ?? (channel.isSharded ? redisKey(this.stem, key) : '')}`;
  }

  prepare(
    subject: Subject,
    verb: Verb,
    amount: number,
    first = 0,
    second = 0,
    name = this.keyOf(subject),
  ): PendingCall {
    const call: PendingCall = {
      rule: this.#rule,
      redisKey: name,
      subject,
      verb,
      amount,
      first,
      second,
      jointCost: amount,
      waiter: NO_WAITER,
      turnKey: '',
      historyUse: HISTORY_USES.HISTORY_UNKNOWN,
      historyKey: '',
      position: NO_POSITION,
      held: 0,
      sender: this,
      serial: 0,
      guarding: verb <= VERBS.TRY || verb === VERBS.BOOK ? this.#guardingOfCharges : GUARDING.NONE,
      resolve: ignore,
      onLate: undefined,
    };
    if (verb <= VERBS.PEEK && this.turns.isKnownOn(name)) this.addTurn(call);
    if (this.#expectsHistoryUntilMs > 0 && verb <= VERBS.REFUND && verb !== VERBS.PEEK) {
      if (monotonicMs() < this.#expectsHistoryUntilMs) this.addHistory(call, HISTORY_USES.HISTORY_KEPT);
      else this.#expectsHistoryUntilMs = 0;
    }
    return call;
  }

  keyOf({ key }: Pick<Subject, 'key'>): string {
    return redisKey(this.stem, key);
  }

  addTurn(call: PendingCall, waiter = this.turns.waiterOf(call)): PendingCall {
    call.waiter = waiter;
    call.turnKey = keyBeside(call.redisKey, 'turn', this.channel.connection.keyPrefix);
    return call;
  }

  /** By default for a charge that may be settled later. Only a bucket has a history. */
  addHistory(call: PendingCall, use: number = HISTORY_USES.HISTORY_BEGINS): PendingCall {
    if (!this.#isBucket) return call;
    call.historyUse = use;
    call.historyKey = keyBeside(call.redisKey, 'history', this.channel.connection.keyPrefix);
    return call;
  }

  /** Never rejects. */
  send(call: PendingCall): Promise<Outcome> {
    const outcome = this.expect(call);
    new PendingRequest([call], this.timeoutMs).send();
    return outcome;
  }

  run(subject: Subject, verb: Verb, amount: number, first = 0, second = 0): Promise<Outcome> {
    return this.send(this.prepare(subject, verb, amount, first, second));
  }

  countPending(change: number): void {
    this.pending += change;
    this.channel.backlog += change;
  }

  expect(call: PendingCall): Promise<Outcome> {
    call.serial = ++this.#serial;
    this.#unfinished++;
    this.countPending(1);
    return new Promise((resolve) => {
      call.resolve = resolve;
    });
  }

  addWhatIsNeeded(call: PendingCall, reply: Reply | Error): boolean {
    if (reply instanceof Error || reply.granted >= 0) return false;
    if (reply.granted === NEEDS.NEEDS_PERIOD) this.#findPeriod(reply.stamp);
    else if (reply.granted === NEEDS.NEEDS_HISTORY) {
      this.#expectsHistoryUntilMs = monotonicMs() + EXPECTS_HISTORY_MS;
      this.addHistory(call, HISTORY_USES.HISTORY_KEPT);
    } else {
      this.turns.learnOf(call.redisKey);
      this.addTurn(call);
    }
    return true;
  }

  receive(call: PendingCall, reply: Reply | Error): void {
    if (reply instanceof Error) {
      this.report('foreignKey', reply);
      this.finish(call, 'foreignKey');
    } else {
      this.refusals?.learn(call, reply);
      this.floods?.learn(call, reply);
      this.tracker?.noteReply(call.subject, reply.blockedMs, call.verb === VERBS.RESET);
      this.finish(call, reply);
    }
  }

  finish(call: PendingCall, outcome: Outcome): void {
    this.#unfinished--;
    this.countPending(-1);
    call.resolve(outcome);
    if (this.#drains.length === 0) return;
    for (const drain of this.#drains) if (call.serial <= drain.lastSerial && --drain.left === 0) drain.resolve();
    this.#drains = this.#drains.filter(({ left }) => left > 0);
  }

  learn(call: PendingCall, outcome: LateOutcome): void {
    if (call.onLate !== undefined) call.onLate(outcome);
    else if (typeof outcome !== 'string' && outcome.granted > 0) this.onStrayCharge?.(call, outcome);
  }

  /** Waits for the calls made so far, and not for later ones. */
  async drain(): Promise<void> {
    const left = this.#unfinished;
    if (left > 0) await new Promise<void>((resolve) => this.#drains.push({ lastSerial: this.#serial, left, resolve }));
  }

  /** A client that is set up wrongly would otherwise look like a limit that refuses, or that holds, for good. */
  report(trouble: Trouble, cause: unknown): void {
    this.#lastFailure = cause;
    if (this.channel.isWarningDue(trouble)) raiseWarning(this.unavailable());
  }

  unavailable(): LimiterError {
    const cause = this.#lastFailure === undefined ? undefined : withoutKeys(this.#lastFailure);
    const message = `${titleOf(this.spec)} could not use Redis`;
    const detail = cause ? `: ${cause.message || cause.name}` : '.';
    return new LimiterError('ERR_STORE_UNAVAILABLE', message + detail, { cause });
  }
}
