// The commands that take a key. On a host their work is over when it returns, and on Redis it is a promise.
import { isIP } from 'node:net';
import { limiterOn } from '../../limiters/create.js';
import { RedisLimiter } from '../../limiters/remote-limiter.js';
import { parseView } from '../../limiters/view.js';
import { andThen, type Eventually } from '../../model/eventually.js';
import type { RemoteLimiter } from '../../model/remote-types.js';
import type { View } from '../../model/spec.js';
import type { Answer, Cause } from '../../model/store.js';
import type { Key, RateLimiter } from '../../model/types.js';
import { blockedForMsOf } from '../../stores/memory/tracking/tracker.js';
import { keyOfAddress, numbersOf, type Request, usageError } from './arguments.js';
import { EXIT, Failure } from './failure.js';
import { type AnyStore, type Place, withCounts } from './place.js';
import { durationText, keyText, numberText, type Result, table } from './text.js';

const REASONS: Partial<Record<Cause, string>> = {
  limit: 'over its limit',
  blocked: 'blocked',
  tooHigh: 'the limit is 0',
  full: 'the table is full',
};

export function asRateLimiter(store: AnyStore, command: string): RateLimiter | RemoteLimiter {
  if (store.holdsPermits)
    throw new Failure(EXIT.usage, `${command} is for rate limiters, and this is a concurrency limiter.`);
  return store.remote ? new RedisLimiter(store) : (limiterOn(store) as RateLimiter);
}

function describe(answer: Answer, used: number, blockedForMs: number) {
  const { allowed, cause, capacity, remaining, retryAfterMs, resetAfterMs } = answer;
  return { allowed, cause, used, capacity, remaining, retryAfterMs, resetAfterMs, blockedForMs };
}

export type State = ReturnType<typeof describe>;

export function stateOf(store: AnyStore, key: Key | undefined, view?: View): Eventually<State> {
  if (!store.remote) {
    const account = store.account(key, view);
    return describe(account.peek(1), account.used(), store.holdsPermits ? 0 : blockedForMsOf(store.engine, account));
  }
  const account = store.account(key, view);
  return Promise.all([account.peek(1), account.state()]).then(([answer, state]) => {
    if (state === undefined || answer.fallback !== undefined) throw store.remote.unavailable();
    return describe(answer, state.used, state.blockedMs);
  });
}

export function nextCallText({ cause }: Pick<State, 'cause'>): string {
  return cause ? `denied: ${REASONS[cause]}` : 'allowed';
}

/** A policy tells which of its limits count by address. */
function keyAndHint({ policy }: Place, { key, options, operands }: Request): [string | undefined, string | undefined] {
  if (key === undefined || options.quoted || !isIP(key)) return [key, undefined];
  const per = policy?.limits.find(({ name }) => name === operands.LIMITER)?.per;
  if (per?.join() === 'ip') return [keyOfAddress(key), undefined];
  return [key, `This key is the text ${key}. For the client that HTTP rules count at that address, add --ip.`];
}

export function peek(place: Place, request: Request): Eventually<Result> {
  const { options, operands } = request;
  const [key, addressHint] = keyAndHint(place, request);
  const look = (store: AnyStore) => stateOf(store, key, parseView(store, numbersOf(options)));
  return andThen(withCounts(place, operands.LIMITER, look), (state) => {
    const text = table(
      [
        ['NEXT CALL', 'left', nextCallText],
        ['USED', 'right', ({ used, capacity }) => `${numberText(used)} of ${numberText(capacity)}`],
        ['RETRY IN', 'right', ({ retryAfterMs }) => durationText(retryAfterMs)],
        ['BLOCKED FOR', 'right', ({ blockedForMs }) => durationText(blockedForMs)],
        ['KEY', 'left', () => keyText({ key })],
      ],
      [state],
    );
    const advice = place.policy
      ? 'For a plan or an override, use usage.'
      : 'If the app gives each key its own, give that with --limit.';
    const mayMislead = options.limit === undefined && !options.json && (state.used > 0 || state.cause === 'tooHigh');
    const viewHint = mayMislead ? `This goes by the limiter's own limit. ${advice}` : undefined;
    return { data: { key, ...state }, text, note: addressHint ?? viewHint };
  });
}

export function block(place: Place, request: Request): Eventually<Result> {
  const { DURATION, LIMITER } = request.operands;
  const [key, note] = keyAndHint(place, request);
  if (/^\d+$/.test(DURATION)) throw usageError(`DURATION needs a unit, such as ${DURATION}s.`);
  const change = (store: AnyStore) =>
    andThen(asRateLimiter(store, 'block').block(key, DURATION), () => stateOf(store, key));
  return andThen(withCounts(place, LIMITER, change), ({ blockedForMs }) => {
    // A moment has passed, and an hour should not read as 59m 59s.
    const span = durationText(Math.ceil(blockedForMs / 1000) * 1000);
    const text = `${keyText({ key })} is ${blockedForMs > 0 ? `blocked for ${span}` : 'not blocked'}.`;
    return { data: { key, blockedForMs }, text, note };
  });
}

export function reset(place: Place, request: Request): Eventually<Result> {
  const [key, note] = keyAndHint(place, request);
  const change = (store: AnyStore) =>
    andThen(stateOf(store, key), (before) => andThen(asRateLimiter(store, 'reset').reset(key), () => before));
  return andThen(withCounts(place, request.operands.LIMITER, change), ({ used, blockedForMs, resetAfterMs }) => {
    const was = `It had used ${numberText(used)}${blockedForMs > 0 ? ', and was blocked' : ''}.`;
    const wasAtRest = resetAfterMs === 0;
    const text = `${keyText({ key })} ${wasAtRest ? 'had used nothing, and was not blocked.' : `is reset. ${was}`}`;
    return { data: { key, wasAtRest, wasBlocked: blockedForMs > 0 }, text, note };
  });
}
