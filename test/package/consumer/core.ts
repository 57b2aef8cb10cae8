// Compiled with the ES2022 library alone: no DOM, and no types of Node's.
import { attach, concurrency, type Decision, LimiterError, manualClock, reserveAll, tokenBucket } from 'weirgate';

declare const console: { log(...values: unknown[]): void };

// Exported, so that the consumer's own declarations must be able to name their types.
export const clock = manualClock();
export const rate = tokenBucket({ limit: 10, window: '1s', clock });
export const handle = concurrency({ limit: 2 }).share();
const slots = attach(handle);

function inFlightWithin(): number {
  using _permit = slots.tryAcquire();
  using _grant = reserveAll([{ limiter: slots }, { limiter: rate }]);
  return slots.inFlight();
}

const within = inFlightWithin();
const decision: Decision = rate.peek();
console.log(within, slots.inFlight(), decision.remaining);

export function mistakes(error: unknown) {
  // @ts-expect-error: a handle keeps its kind of limiter
  slots.consume();
  // @ts-expect-error: a rate needs a window
  tokenBucket({ limit: 1 });
  // @ts-expect-error: there is no such code
  return error instanceof LimiterError && error.code === 'ERR_UNKNOWN';
}
