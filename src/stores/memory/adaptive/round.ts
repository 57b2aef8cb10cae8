// The figures from which an adaptive limit is chosen.

/** What was reported in one round. Any of it may lack a report or two, whose thread ended half-way. */
export interface Round {
  readonly durationMs: number;
  readonly releases: number;
  /** Reports of overload. They are not among the releases, since a quick refusal says nothing of the hold time. */
  readonly overloads: number;
  readonly meanHoldMs: number;
  /** A deviation below the geometric mean, which a queue moves and slow calls do not, and its logarithm's standard error. */
  readonly typicalMs: number;
  readonly typicalError: number;
  /** Whether a lower limit has lately cured errors, so that a few of them say enough. */
  readonly trustsErrors: boolean;
  readonly areErrorsOnTrial: boolean;
  /** The variance of the hold times over the square of their mean. It falls slowly, since long holds can be rare. */
  readonly relativeVariance: number;
  /** How much of the limit others had taken when each permit was, on average: 0 to 1. */
  readonly usage: number;
}

/** All 0 at first. Any mix of the fields of two choices is a usable one, since a thread can end while it writes them. */
export interface Choice {
  /** 0 stands for the ceiling. */
  readonly limit: number;
  /** The last round's mean, and its variance. */
  readonly holdMs: number;
  readonly relativeVariance: number;
  readonly baselineMs: number;
  /** During a probe, the load before its last halving. Else 0. */
  readonly probedLoad: number;
  readonly nextProbeMs: number;
  readonly cautiousUntilMs: number;
  /** Permits that were taken before this time show the earlier limit, and are ignored. */
  readonly loweredAtMs: number;
  /** So are reports before this time, since the first permits to return are the quickest. */
  readonly roundStartMs: number;
  /** As `holdMs` and `baselineMs`, for the typical call. */
  readonly typicalMs: number;
  readonly typicalBaselineMs: number;
  /** At the ceiling: how many rounds in a row have looked like a queue, and the usual load over the rate of releases. */
  readonly queueingRounds: number;
  readonly residenceMs: number;
  /** While a lower limit is on trial: the limit to go back to if it cures nothing. Else 0. */
  readonly limitBefore: number;
  /** The share of calls that fail whatever the load, and when that is put to the test again. */
  readonly usualErrors: number;
  readonly retestAtMs: number;
  /** While errors are on trial: their share and the load before. Else 0. */
  readonly errorsBefore: number;
  readonly loadBefore: number;
  readonly succeededAtMs: number;
  readonly outageSinceMs: number;
}

export interface Bounds {
  readonly min: number;
  readonly ceiling: number;
}

export const LEAST_ROUND_MS = 50;
export const PROBE_EVERY_MS = 5000;

export function limitInForce(limit: number, { min, ceiling }: Bounds): number {
  return limit === 0 ? ceiling : Math.min(ceiling, Math.max(min, Math.ceil(limit)));
}

/** The permits that were in flight, on average. */
export function loadOf({ usage }: Round, limit: number): number {
  return 1 + usage * (limit - 1);
}
