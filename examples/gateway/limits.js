// Every process or thread that imports this file gets the same limiters.
import { concurrency, fixedWindow, shared, slidingWindow } from 'weirgate';
import { host } from 'weirgate/host';
import { LIMITS } from './settings.js';

// main.js sets these. Without a directory, the workers are threads.
const { GATEWAY_DIRECTORY: directory, GATEWAY_STATE: stateDirectory, GATEWAY_ADAPTIVE: adaptive } = process.env;
const app = directory ? host('gateway', { directory, stateDirectory }) : { shared };
const open = (name, create, options) => app.shared(name, () => create({ ...options, track: true }));

export const perIp = open('per-ip', slidingWindow, { limit: LIMITS.perIp, window: '1m' });
export const perIpInFlight = open('per-ip-in-flight', concurrency, { limit: LIMITS.perIpInFlight });

// Each tenant brings its own limit to these four.
export const requests = open('requests', slidingWindow, { limit: 0, window: '1m' });
export const tokens = open('tokens', slidingWindow, { limit: 0, window: '1m' });
export const calls = open('calls', concurrency, { limit: 0 });
export const monthly = open('monthly', fixedWindow, { limit: 0, calendar: 'month' });

export const global = open('global', fixedWindow, { limit: LIMITS.global, window: '1m', maxKeys: 1 });
export const inFlight = open('in-flight', concurrency, { limit: LIMITS.inFlight, maxKeys: 1, adaptive });
