// Two ways to overload a Fastify server, and the guards that are tried against each.
import underPressure from '@fastify/under-pressure';
import { concurrency } from 'weirgate';
import { rateLimit } from 'weirgate/fastify';

/** Arrivals, as a multiple of the full capacity. */
export const LOAD = 3;
/** High-priority arrivals, as a share of the capacity at the time. */
export const HIGH_PRIORITY_LOAD = 0.5;
export const CLIENT_TIMEOUT_MS = 3000;

const priority = (request) => request.headers['x-priority'];
const inFlight = (options) => [{ limiter: concurrency(options), key: 'all' }];
const pressure = () => [underPressure, { maxEventLoopDelay: 50 }];

/**
 * Each guard gives what to `register`, and the guards of one turn run side by side. Each phase has `slots` requests
 * served at once.
 */
export const SCENARIOS = {
  upstream: {
    serviceMs: 80,
    phases: [16, 8, 16].map((slots) => ({ slots, seconds: 20 })),
    /** Each phase is judged from this second on. */
    settleSeconds: 10,
    // A server that refuses nothing piles up requests, and collecting its garbage takes the cores from the others.
    turns: [
      { 'no limiter': undefined, '@fastify/under-pressure': pressure },
      {
        'fixed limit of 24': () => [rateLimit, { rules: inFlight({ limit: 24 }) }],
        adaptive: () => [rateLimit, { rules: inFlight({ limit: 200, adaptive: true }) }],
        'adaptive, wait, priority': () => [
          rateLimit,
          { rules: inFlight({ limit: 200, adaptive: true }), wait: '1s', priority },
        ],
      },
    ],
  },
  cpu: {
    serviceMs: 5,
    phases: [{ slots: 1, seconds: 10 }],
    settleSeconds: 2,
    // A handler that spins needs a core to itself.
    turns: [
      { 'no limiter': undefined },
      { '@fastify/under-pressure': pressure },
      { maxLoopDelay: () => [rateLimit, { maxLoopDelay: 50, priority }] },
    ],
  },
};

export function capacityPerSecond({ serviceMs }, { slots }) {
  return (slots * 1000) / serviceMs;
}
