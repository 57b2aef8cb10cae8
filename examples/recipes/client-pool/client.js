// One task of the pool: a call to the upstream, within both budgets.
import { acquireAll } from 'weirgate';
import { requests, tokens } from './limits.js';

/** The most that one answer can use. */
const ESTIMATED_TOKENS = 1000;

/** Comparable between threads. */
const nowMs = () => performance.timeOrigin + performance.now();

export default async function complete({ url, prompt }) {
  // These two are only for the checks in main.js.
  const waits = [];
  const pauses = [];

  while (true) {
    const askedAtMs = nowMs();
    const grant = await acquireAll([{ limiter: requests }, { limiter: tokens, cost: ESTIMATED_TOKENS }], {
      timeout: '2 min',
    });
    waits.push({ askedAtMs, grantedAtMs: nowMs() });
    const [, tokenReservation] = grant.reservations;

    // If this throws, the estimate stays charged: the upstream may have done the work.
    const response = await fetch(url, { method: 'POST', body: prompt });
    const body = await response.text();
    tokenReservation.settle(response.ok ? JSON.parse(body).usedTokens : 0);
    if (response.status !== 429) return { waits, pauses };

    const pauseMs = Number(response.headers.get('retry-after')) * 1000;
    const untilMs = nowMs() + pauseMs;
    // Pauses the clients of every thread, those already waiting too.
    requests.block(undefined, pauseMs);
    pauses.push({ fromMs: nowMs(), untilMs });
  }
}
