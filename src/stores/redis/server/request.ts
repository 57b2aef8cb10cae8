// One request on its way to Redis and back. Its calls may be of several limiters.
import { type Call, HISTORY_USES, IGNORES_TURN, parseReply, type Reply, VERBS } from '../script/script.js';
import { type Channel, GUARDING, type Outgoing, type Trouble } from './channel.js';
import type { Hindsight } from './doubts.js';

export type NoReply =
  /** Redis has not run the call. */
  | 'unsent'
  /** Redis may have run it. */
  | 'unanswered'
  | 'backlog'
  /** The key holds something that is not weirgate's. */
  | 'foreignKey'
  /** Redis does not take the keys of its request in one command, and has run none of them. */
  | 'apart';
export type Outcome = Reply | NoReply;
/** What becomes known of a call that went unanswered. */
export type LateOutcome = Reply | 'notRun' | 'unknown';

/** What a call needs of its limiter's sender. */
export interface CallOwner {
  readonly channel: Channel;
  readonly prefix: string;
  readonly hashTag: string | undefined;
  readonly timeoutMs: number;
  expect(call: PendingCall): Promise<Outcome>;
  /** True if the script asked for more, which the call now has. */
  addWhatIsNeeded(call: PendingCall, reply: Reply | Error): boolean;
  receive(call: PendingCall, reply: Reply | Error): void;
  report(trouble: Trouble, cause: unknown): void;
  finish(call: PendingCall, outcome: Outcome): void;
  learn(call: PendingCall, outcome: LateOutcome): void;
}

export interface PendingCall extends Call {
  readonly sender: CallOwner;
  serial: number;
  guarding: number;
  resolve(outcome: Outcome): void;
  onLate: ((outcome: LateOutcome) => void) | undefined;
}

export class PendingRequest implements Outgoing {
  readonly calls: readonly PendingCall[];
  readonly timeoutMs: number;
  readonly prefix: string;
  readonly hashTag: string | undefined;
  guarding: number = GUARDING.NONE;

  constructor(calls: readonly PendingCall[], timeoutMs: number) {
    this.calls = calls;
    this.timeoutMs = timeoutMs;
    this.prefix = calls[0].sender.prefix;
    this.hashTag = calls[0].sender.hashTag;
    for (const { guarding } of calls) this.guarding = Math.max(this.guarding, guarding);
  }

  send(): void {
    this.calls[0].sender.channel.send(this);
  }

  answer(items: readonly unknown[], index: number): void {
    const { calls } = this;
    const replies: (Reply | Error)[] = [];
    let isComplete = true;
    for (const call of calls) {
      const reply = parseReply(items, index + replies.length, call);
      if (call.sender.addWhatIsNeeded(call, reply)) isComplete = false;
      replies.push(reply);
    }
    if (!isComplete) this.send();
    else for (let at = 0; at < calls.length; at++) calls[at].sender.receive(calls[at], replies[at]);
  }

  fail(error: unknown, mayHaveRun: boolean): void {
    for (const call of this.calls) {
      call.sender.report('outage', error);
      call.sender.finish(call, mayHaveRun ? 'unanswered' : 'unsent');
    }
  }

  learn(hindsight: Hindsight, index: number): void {
    for (const [offset, call] of this.calls.entries()) {
      const outcome = typeof hindsight === 'string' ? hindsight : parseReply(hindsight, index + offset, call);
      const hasRun = typeof outcome === 'string' || !(outcome instanceof Error || outcome.granted < 0);
      call.sender.learn(call, hasRun ? (outcome as LateOutcome) : 'notRun');
    }
  }

  sendWithFewerKeys(wasGuarded: boolean): boolean {
    const [call, ...others] = this.calls;
    if (others.length > 0) {
      for (const each of this.calls) each.sender.finish(each, 'apart');
      return true;
    }
    const dropsTurn = call.waiter > 0 && call.verb <= VERBS.PEEK;
    if (!dropsTurn && call.historyUse <= 0 && !wasGuarded) return false;
    if (dropsTurn) call.waiter = IGNORES_TURN;
    call.historyUse = HISTORY_USES.HISTORY_DROPPED;
    this.guarding = GUARDING.CANNOT;
    this.send();
    return true;
  }
}
