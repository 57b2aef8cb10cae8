// The limiters that the soak's processes share.
import { concurrency, fixedWindow, leakyBucket, slidingLog, slidingWindow, tokenBucket } from 'weirgate';
import { host } from 'weirgate/host';

export const LANES = 4;
export const RATE_KINDS = [fixedWindow, slidingWindow, slidingLog, tokenBucket, leakyBucket];
export const KEYS = 4096;
/** Deploys, updates and views choose among these. */
export const LIMITS = [60, 80, 100];
export const TOP_LIMIT = Math.max(...LIMITS);
export const PERMIT_KEYS = 2;
export const PERMIT_LIMIT = 2;
export const PASSING = { limit: 5, window: 20, maxKeys: 64 };

export const randomBelow = (bound) => Math.floor(Math.random() * bound);
export const oneOf = (choices) => choices[randomBelow(choices.length)];
export const appIn = (directory) => host('soak', { directory, stateDirectory: false });

export function numbersFor(kind, limit) {
  return kind === leakyBucket ? { limit, capacity: limit } : { limit };
}

/** Nothing ages out of so long a window, so what a key has used can be audited to the unit. */
export function openAudited(app, { engine, maxKeys, limit }) {
  return RATE_KINDS.map((kind) => {
    const room = { maxKeys, whenFull: 'deny', ...(kind === slidingLog && { maxLimit: TOP_LIMIT }) };
    return app.shared(kind.name, () => kind({ ...numbersFor(kind, limit), window: '366d', engine, ...room }));
  });
}

/** The main process keeps these open, so no new file ever makes up for a lost permit, seat or record. */
export function openLasting(app, engine) {
  return {
    semaphore: app.shared('permits', () => concurrency({ limit: PERMIT_LIMIT, maxKeys: PERMIT_KEYS, engine })),
    passing: app.shared('passing', () => slidingLog({ ...PASSING, whenFull: 'deny', engine })),
  };
}
