// The main thread creates these limiters, and every worker that imports this file gets the same ones.
import { concurrency, fixedWindow, shared, slidingLog, slidingWindow } from 'weirgate';

export const LIMITS = { perIp: 300, free: 100, pro: 250, global: 1000, inFlight: 32 };

export const perIp = shared('per-ip', () => slidingWindow({ limit: LIMITS.perIp, window: '1m' }));
export const plans = {
  free: shared('free', () => slidingLog({ limit: LIMITS.free, window: '1m', maxKeys: 10_000 })),
  pro: shared('pro', () => slidingWindow({ limit: LIMITS.pro, window: '1m' })),
};
export const global = shared('global', () => fixedWindow({ limit: LIMITS.global, window: '1m', maxKeys: 1 }));
export const inFlight = shared('in-flight', () => concurrency({ limit: LIMITS.inFlight, maxKeys: 1 }));

/** The key of the limits that all clients share. */
export const EVERYONE = 'everyone';

/** Stands in for a database of API keys. */
export const planByApiKey = new Map([
  ['alice', 'free'],
  ['bob', 'free'],
  ['carol', 'pro'],
]);
