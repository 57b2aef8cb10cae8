// Several claims as one atomic request.
import type { Answer } from '../../model/store.js';
import { VERBS, type Verb } from './script/script.js';
import { type Outcome, type PendingCall, PendingRequest } from './server/request.js';

export interface Part {
  readonly call: PendingCall;
  /** For the fallback, whose limiters share no counts even where their keys in Redis are the same. */
  readonly jointCost: number;
  readonly isOverloaded: boolean;
  /** Makes the answer, which without a reply asks the fallback. With `PEEK` it has no receipt and charges nothing. */
  read(outcome: Outcome, verb: Verb, cost: number): Answer;
}

function send(calls: readonly PendingCall[]): Promise<Outcome[]> {
  const jointCosts = new Map<string, number>();
  for (const { redisKey, amount } of calls) jointCosts.set(redisKey, (jointCosts.get(redisKey) ?? 0) + amount);
  const outcomes = calls.map((call) => {
    call.jointCost = jointCosts.get(call.redisKey) as number;
    return call.sender.expect(call);
  });
  new PendingRequest(calls, Math.max(...calls.map(({ sender }) => sender.timeoutMs))).send();
  return Promise.all(outcomes);
}

/** The parts are of one channel, and their keys may travel together. Undefined if Redis says that they may not. */
export async function takeTogether(parts: readonly Part[]): Promise<Answer[] | undefined> {
  const isOverloaded = parts.some((part) => part.isOverloaded);
  const outcomes = isOverloaded ? parts.map((): Outcome => 'backlog') : await send(parts.map(({ call }) => call));
  if (outcomes[0] === 'apart') return undefined;

  // The fallback too looks at every claim first, so that a caller who is refused borrows nothing from the others.
  const looks = parts.map(({ read, jointCost }, index) => {
    const outcome = outcomes[index];
    return typeof outcome === 'string' ? read(outcome, VERBS.PEEK, jointCost) : outcome;
  });
  const passes = looks.every(({ allowed }) => allowed);
  return parts.map(({ read, call, jointCost }, index) => {
    const outcome = outcomes[index];
    if (typeof outcome !== 'string')
      return read(outcome, passes || outcome.granted > 0 ? call.verb : VERBS.PEEK, call.amount);
    if (passes) return read(outcome, call.verb, call.amount);
    // A refusal is repeated as a `take`, since a peek starts no lockout.
    return looks[index].allowed ? (looks[index] as Answer) : read(outcome, call.verb, jointCost);
  });
}
