// The commands that take a key.
import { isIP } from 'node:net';
import { limiterOn } from '../../limiters/create.js';
import type { HostApp } from '../../limiters/host-app.js';
import { parseView } from '../../limiters/view.js';
import type { View } from '../../model/spec.js';
import type { Cause } from '../../model/store.js';
import type { RateLimiter } from '../../model/types.js';
import type { MemoryStore } from '../../stores/memory/store.js';
import { blockedForMsOf } from '../../stores/memory/tracking/tracker.js';
import { numbersOf, type Request, usageError } from './arguments.js';
import { EXIT, Failure } from './failure.js';
import { backsRedis, withStore } from './finding.js';
import type { Result } from './looking.js';
import { durationText, keyText, numberText, quoted, table } from './text.js';

const REASONS: Partial<Record<Cause, string>> = {
  limit: 'over its limit',
  blocked: 'blocked',
  tooHigh: 'the limit is 0',
  full: 'the table is full',
};

/** What is done to the local limiter of `withRedis` would look right, and change nothing in Redis. */
export function withOwnCounts(app: HostApp, name: string, work: (store: MemoryStore) => Result): Result {
  return withStore(app, name, (store) => {
    if (!backsRedis(store)) return work(store);
    const advice = 'Call the remote limiter from a script, as docs/operations.md shows.';
    throw new Failure(EXIT.failed, `${quoted(name)} keeps its counts in Redis. ${advice}`);
  });
}

export function asRateLimiter(store: MemoryStore, command: string): RateLimiter {
  if (!store.holdsPermits) return limiterOn(store) as RateLimiter;
  throw new Failure(EXIT.usage, `${command} is for rate limiters, and this is a concurrency limiter.`);
}

function stateOf(store: MemoryStore, key: string | undefined, view?: View) {
  const account = store.account(key, view);
  const { allowed, cause, capacity, remaining, retryAfterMs, resetAfterMs } = account.peek(1);
  const blockedForMs = store.holdsPermits ? 0 : blockedForMsOf(store.engine, account);
  return { key, allowed, cause, used: account.used(), capacity, remaining, retryAfterMs, resetAfterMs, blockedForMs };
}

function addressHint({ key, options }: Request): string | undefined {
  if (key === undefined || options.quoted || !isIP(key)) return undefined;
  return `This key is the text ${key}. For the client that HTTP rules count at that address, add --ip.`;
}

export function peek(app: HostApp, request: Request): Result {
  return withOwnCounts(app, request.operands.LIMITER, (store) => {
    const state = stateOf(store, request.key, parseView(store, numbersOf(request.options)));
    const text = table(
      [
        ['NEXT CALL', 'left', ({ cause }) => (cause ? `denied: ${REASONS[cause]}` : 'allowed')],
        ['USED', 'right', ({ used, capacity }) => `${numberText(used)} of ${numberText(capacity)}`],
        ['RETRY IN', 'right', ({ retryAfterMs }) => durationText(retryAfterMs)],
        ['BLOCKED FOR', 'right', ({ blockedForMs }) => durationText(blockedForMs)],
        ['KEY', 'left', keyText],
      ],
      [state],
    );
    const viewHint = "This goes by the limiter's own limit. If the app gives each key its own, give that with --limit.";
    const mayMislead = request.options.limit === undefined && (state.used > 0 || state.cause === 'tooHigh');
    return {
      data: state,
      text,
      note: addressHint(request) ?? (mayMislead && !request.options.json ? viewHint : undefined),
    };
  });
}

export function block(app: HostApp, request: Request): Result {
  const { key, operands } = request;
  if (/^\d+$/.test(operands.DURATION)) throw usageError(`DURATION needs a unit, such as ${operands.DURATION}s.`);
  return withOwnCounts(app, operands.LIMITER, (store) => {
    asRateLimiter(store, 'block').block(key, operands.DURATION);
    const { blockedForMs } = stateOf(store, key);
    // A moment has passed, and an hour should not read as 59m 59s.
    const span = durationText(Math.ceil(blockedForMs / 1000) * 1000);
    const text = `${keyText({ key })} is ${blockedForMs > 0 ? `blocked for ${span}` : 'not blocked'}.`;
    return { data: { key, blockedForMs }, text, note: addressHint(request) };
  });
}

export function reset(app: HostApp, request: Request): Result {
  const { key, operands } = request;
  return withOwnCounts(app, operands.LIMITER, (store) => {
    const { used, blockedForMs, resetAfterMs } = stateOf(store, key);
    asRateLimiter(store, 'reset').reset(key);
    const was = `It had used ${numberText(used)}${blockedForMs > 0 ? ', and was blocked' : ''}.`;
    const wasAtRest = resetAfterMs === 0;
    const text = `${keyText({ key })} ${wasAtRest ? 'had used nothing, and was not blocked.' : `is reset. ${was}`}`;
    return { data: { key, wasAtRest, wasBlocked: blockedForMs > 0 }, text, note: addressHint(request) };
  });
}
