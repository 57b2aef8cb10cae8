// What reports of overload do to an adaptive limit. More of them than usual put a lower limit on trial. If that cures
// them it stays. If not, they are the upstream's usual ones, and the limit goes back. When nothing succeeds it is an
// outage, and the first success afterwards brings the earlier limit back.
import { type Bounds, type Choice, LEAST_ROUND_MS, limitInForce, loadOf, PROBE_EVERY_MS, type Round } from './round.js';

/** The share of reports, above the usual, that tells of overload. */
const OVERLOADED = 0.05;
const BACK_OFF = 0.9;
/** A trial takes away this much of the load, so that a cure stands out from chance. */
const TRIAL_LOAD = 0.8;
const STANDARD_ERRORS = 3.5;
const RETEST_EVERY_MS = 60_000;
const RETEST_EVERY_ROUNDS = 100;
const OUTAGE_AFTER_MS = 1000;
const OUTAGE_AFTER_HOLDS = 2;
const NO_TRIAL = { limitBefore: 0, errorsBefore: 0, loadBefore: 0, probedLoad: 0 };

function lowered(next: Choice, limit: number, nowMs: number): Choice {
  const roundStartMs = nowMs + Math.max(LEAST_ROUND_MS, next.holdMs);
  const cautiousUntilMs = nowMs + Math.max(PROBE_EVERY_MS, 10 * next.holdMs);
  return {
    ...next,
    limit: Math.max(1, Math.floor(limit)),
    probedLoad: 0,
    cautiousUntilMs,
    loweredAtMs: nowMs,
    roundStartMs,
  };
}

function restored(choice: Choice, nowMs: number): Choice {
  const limit = choice.limitBefore || choice.limit;
  return { ...choice, ...NO_TRIAL, limit, cautiousUntilMs: 0, outageSinceMs: 0, succeededAtMs: nowMs };
}

export function afterOutage(last: Choice, nowMs: number): Choice {
  return { ...restored(last, nowMs), loweredAtMs: nowMs, roundStartMs: nowMs + last.holdMs };
}

/** Undefined if errors have no say in this round. `next` is `last` with the round's figures. */
export function chooseByErrors(
  last: Choice,
  next: Choice,
  round: Round,
  bounds: Bounds,
  nowMs: number,
): Choice | undefined {
  const { releases, overloads, durationMs } = round;
  const limit = limitInForce(last.limit, bounds);
  const load = loadOf(round, limit);
  const share = overloads / (releases + overloads);
  const onTrial = { ...next, limitBefore: last.limitBefore || limit };
  if (releases === 0) {
    const isOutage =
      last.succeededAtMs === 0 ||
      nowMs - last.succeededAtMs > Math.max(OUTAGE_AFTER_MS, OUTAGE_AFTER_HOLDS * last.holdMs);
    if (!isOutage) return next;
    return lowered({ ...onTrial, outageSinceMs: last.outageSinceMs || nowMs }, limit / 2, nowMs);
  }
  const chance = (usual: number) => STANDARD_ERRORS * Math.sqrt((usual * (1 - usual)) / (releases + overloads));
  if (last.errorsBefore > 0) {
    // If the upstream can serve only so much, its successes stay as many while the calls get fewer.
    const cured = Math.max(
      0,
      1 - ((1 - last.errorsBefore) * last.loadBefore) / Math.min(load, last.loadBefore * BACK_OFF),
    );
    if (share < (cured + last.errorsBefore) / 2)
      return {
        ...next,
        ...NO_TRIAL,
        limitBefore: share < OVERLOADED / 2 ? 0 : last.limitBefore,
        usualErrors: Math.min(last.usualErrors, share),
      };
    const retestAtMs = nowMs + Math.max(RETEST_EVERY_MS, RETEST_EVERY_ROUNDS * durationMs);
    return {
      ...restored(next, nowMs),
      usualErrors: (share + last.errorsBefore) / 2,
      retestAtMs,
      roundStartMs: nowMs + next.holdMs,
    };
  }
  const usual = nowMs < last.retestAtMs ? last.usualErrors : 0;
  if (share < usual + Math.max(OVERLOADED, chance(usual))) return undefined;
  // An upstream that refuses whatever it has no room for needs only a little less than it has now.
  const trialLimit = load * (nowMs < last.cautiousUntilMs ? BACK_OFF : TRIAL_LOAD);
  return lowered({ ...onTrial, errorsBefore: share, loadBefore: load }, trialLimit, nowMs);
}
