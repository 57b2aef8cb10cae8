// Chooses an adaptive limit from how long permits were held. It is pure: the time and the figures are passed in.
//
// An upstream that serves 50 at once in 20 ms takes 28 ms with 70 in flight, and 80 ms with 200: past its capacity,
// more load only queues. So the limit aims at 1.4 times the hold time without a queue, the baseline.
//
// A baseline that is learned under load already includes a queue, and a limit that trusts it drifts upward. So the
// limit is lowered only by a probe, which halves the load for one round. If as much work gets done, there was a queue,
// and it halves again. If less gets done, the queue has gone, and the hold time is the baseline. A probe that finds an
// upstream that is merely slower gives the whole limit back.
//
// A probe refuses callers, so at the ceiling it needs good grounds: the ceiling is refusing anyway, or the typical call
// has got much slower, beyond chance, for several rounds, and more calls in flight have not got more done.
import { chooseByErrors } from './errors.js';
import { type Bounds, type Choice, LEAST_ROUND_MS, limitInForce, loadOf, PROBE_EVERY_MS, type Round } from './round.js';

/** Hold times, as multiples of the baseline. */
const TARGET = 1.4;
const TOO_SLOW = 1.9;
/** Usage under this is light traffic, and over that, the limit is what holds it back. */
const LIGHT = 0.5;
const SATURATED = 0.8;
/** Halving the load from the target leaves 1 / 1.4 of the work done. Over this share, it has cost nothing. */
const WORK_KEPT = 0.86;
const MOST_GROWTH = 1.3;
const CAUTIOUS_GROWTH = 1.04;
/** At the ceiling. Healthy traffic at nine tenths of it stays below this. */
const REFUSING = 0.95;
const LONGEST_TRUST_MS = 60_000;
/** A second, or a round if that is longer. */
const BASELINE_RISE = 1.05;
const STANDARD_ERRORS = 3;
const QUEUEING_ROUNDS = 3;
/** A typical call that a halved load leaves this slow was in no queue. */
const UNCURED = 0.85;
/** The relative variance of exponential hold times. */
const UNEVEN = 1;

/** Where rounds are long, probes are this many of them apart, so that they cost as little. */
const PROBE_EVERY_ROUNDS = 25;
/** A baseline that differs from the last by more than this factor is probed again soon. */
const AGREEMENT = 1.3;
const CONFIRM_AFTER_ROUNDS = 3;
/** After a change of the limit, the next round starts this many hold times later. */
const SETTLING_HOLDS = 1.25;
/** Enough to tell a share of errors to a few points. */
const LEAST_REPORTS_WITH_ERRORS = 400;
const LEAST_REPORTS = 20;
/** A round goes on until its mean is known this closely, or it has lasted long. */
const RELATIVE_ERROR = 0.05;
const LONG_ROUND_MS = 1000;
const LONG_ROUND_HOLDS = 10;

export function isRoundOver(round: Round): boolean {
  const { durationMs, releases, overloads, meanHoldMs, relativeVariance } = round;
  if (durationMs >= Math.max(LONG_ROUND_MS, LONG_ROUND_HOLDS * meanHoldMs)) return true;
  if (overloads >= LEAST_REPORTS / 4 && (round.trustsErrors ? overloads >= releases : releases === 0)) return true;
  if (durationMs < Math.max(LEAST_ROUND_MS, meanHoldMs) || releases + overloads < LEAST_REPORTS) return false;
  if (overloads >= LEAST_REPORTS / 4 || round.areErrorsOnTrial)
    return round.trustsErrors || (releases + overloads >= LEAST_REPORTS_WITH_ERRORS && durationMs >= 2 * meanHoldMs);
  return relativeVariance <= releases * RELATIVE_ERROR ** 2;
}

/** Until long holds return in their usual share. A permit that is in flight is more likely a long one. */
function settlingMsOf({ meanHoldMs, relativeVariance }: Round): number {
  return SETTLING_HOLDS * meanHoldMs * (1 + relativeVariance);
}

function probing(next: Choice, round: Round, limit: number, share = 0.5): Choice {
  const load = loadOf(round, limit);
  const loweredAtMs = next.roundStartMs;
  const roundStartMs = loweredAtMs + settlingMsOf(round);
  return { ...next, limit: Math.max(1, Math.floor(load * share)), probedLoad: load, loweredAtMs, roundStartMs };
}

function afterProbe(before: Choice, next: Choice, round: Round, limit: number, { min }: Bounds): Choice {
  const { meanHoldMs } = round;
  const workKept = loadOf(round, limit) / meanHoldMs / (before.probedLoad / before.holdMs);
  const isUncured = round.typicalMs * Math.exp(round.typicalError) > UNCURED * before.typicalMs;
  if (!isUncured && workKept > WORK_KEPT && round.usage >= SATURATED && limit > min) {
    // The queue is certain now, so the known baseline can say how far to go.
    return probing(
      { ...next, limitBefore: 0 },
      round,
      limit,
      Math.min(0.5, (TARGET * before.baselineMs) / meanHoldMs || 0.5),
    );
  }
  const settlingMs = settlingMsOf(round);
  const roundMs = round.durationMs + settlingMs;
  const agrees = Math.abs(Math.log(meanHoldMs / before.baselineMs)) < Math.log(AGREEMENT);
  const restMs = agrees ? Math.max(PROBE_EVERY_MS, PROBE_EVERY_ROUNDS * roundMs) : CONFIRM_AFTER_ROUNDS * roundMs;
  return {
    ...next,
    limit: Math.max(
      limit,
      isUncured ? before.limitBefore : 0,
      before.probedLoad * TARGET * Math.min(1, meanHoldMs / before.holdMs),
    ),
    limitBefore: 0,
    typicalBaselineMs: round.typicalMs,
    residenceMs: meanHoldMs,
    baselineMs: meanHoldMs,
    probedLoad: 0,
    nextProbeMs: next.roundStartMs + restMs,
    roundStartMs: next.roundStartMs + settlingMs,
  };
}

export function choose(last: Choice, round: Round, bounds: Bounds, nowMs: number): Choice {
  const { releases, meanHoldMs, typicalMs, relativeVariance, usage } = round;
  const limit = limitInForce(last.limit, bounds);
  const figures = releases > 0 && { holdMs: meanHoldMs, typicalMs, succeededAtMs: nowMs };
  const next = { ...last, ...figures, relativeVariance, roundStartMs: nowMs, queueingRounds: 0 };

  const byErrors = chooseByErrors(last, next, round, bounds, nowMs);
  if (byErrors !== undefined) return byErrors;
  if (last.probedLoad > 0 && last.holdMs > 0) return afterProbe(last, next, round, limit, bounds);

  const grown = (factor: number) => {
    const most = nowMs < last.cautiousUntilMs ? CAUTIOUS_GROWTH : MOST_GROWTH;
    // From the unrounded limit, so that small steps add up.
    const raised = Math.max(last.limit || limit, limit - 1) * Math.min(most, Math.max(1, factor));
    return raised >= bounds.ceiling ? 0 : raised;
  };
  // A baseline falls at once and rises slowly, since this may be the start of a queue.
  const rise = BASELINE_RISE ** Math.min(1, round.durationMs / 1000);
  const following = (baselineMs: number, ms: number) => Math.min(ms, (baselineMs || Infinity) * rise);
  const residenceMs = (loadOf(round, limit) * round.durationMs) / releases;
  const calm = {
    ...next,
    baselineMs: following(last.baselineMs, meanHoldMs),
    typicalBaselineMs: following(last.typicalBaselineMs, typicalMs * Math.exp(round.typicalError)),
    residenceMs: following(last.residenceMs, residenceMs),
    // Chance brings healthy traffic to the ceiling now and then. The longer it has had room, the longer it may stay.
    nextProbeMs:
      usage < REFUSING && limit === bounds.ceiling
        ? Math.min(nowMs + LONGEST_TRUST_MS, Math.max(nowMs, last.nextProbeMs) + 3 * round.durationMs)
        : last.nextProbeMs,
  };
  if (usage < LIGHT) return { ...calm, limit: round.durationMs > PROBE_EVERY_MS ? 0 : grown(Infinity) };

  const typicalSlowdown =
    (typicalMs * Math.exp(-STANDARD_ERRORS * round.typicalError)) / (last.typicalBaselineMs || typicalMs);
  // Rare long holds make a round's mean jump about, but not the residence. A queue adds the same time to every call.
  const [holdMs, usualHoldMs] =
    relativeVariance > UNEVEN ? [typicalMs, last.typicalBaselineMs] : [meanHoldMs, last.baselineMs];
  const queuedMs = Math.max(0, holdMs - (usualHoldMs || holdMs));
  const mostSlowdown = residenceMs / Math.max(0, residenceMs - queuedMs);
  const slowdown = Math.min(meanHoldMs / (last.baselineMs || meanHoldMs), mostSlowdown);
  // Under a small limit, even one waiting request doubles the hold time.
  const isQueueing = Math.min(slowdown, typicalSlowdown) > TOO_SLOW && loadOf(round, limit) * (1 - 1 / slowdown) > 2;
  const probe = () => probing({ ...next, limitBefore: limit }, round, limit);
  if (limit === bounds.ceiling) {
    if (usage >= REFUSING && (isQueueing || nowMs >= last.nextProbeMs)) return probe();
    if (!isQueueing || residenceMs < TOO_SLOW * last.residenceMs) return calm;
    const isInDoubt = last.queueingRounds + 1 < QUEUEING_ROUNDS && typicalSlowdown < TOO_SLOW ** 2;
    return isInDoubt ? { ...next, queueingRounds: last.queueingRounds + 1 } : probe();
  }
  if (isQueueing || (usage >= SATURATED && nowMs >= last.nextProbeMs)) return probe();
  const baselines = {
    baselineMs: last.baselineMs || meanHoldMs,
    typicalBaselineMs: last.typicalBaselineMs || typicalMs,
  };
  return {
    ...next,
    ...baselines,
    limit: grown(Math.sqrt(TARGET / slowdown)),
  };
}
