// The adaptive limit of all threads and processes. Each adds its reports to the round's sums, and whoever finds the
// round over chooses the next limit. Nothing is owned or locked, so a thread may stop or end at any instruction: the
// worst that it leaves is a report half added, or a choice half written.
import { choose, isRoundOver } from './choose.js';
import { afterOutage } from './errors.js';
import { type Bounds, type Choice, limitInForce, type Round } from './round.js';

// The area is an array of 64-bit words, in this order. Host files keep it, so new words go at the end.
const CHOICE_WORDS = {
  roundStartMs: 0,
  limit: 1,
  holdMs: 2,
  relativeVariance: 3,
  loweredAtMs: 4,
  baselineMs: 5,
  probedLoad: 6,
  nextProbeMs: 7,
  cautiousUntilMs: 8,
  typicalMs: 17,
  typicalBaselineMs: 18,
  limitBefore: 19,
  usualErrors: 20,
  errorsBefore: 21,
  loadBefore: 22,
  retestAtMs: 23,
  succeededAtMs: 24,
  outageSinceMs: 25,
  queueingRounds: 26,
  residenceMs: 27,
} as const satisfies Record<keyof Choice, number>;
const { roundStartMs: ROUND_START, limit: LIMIT, holdMs: HOLD, relativeVariance: VARIANCE } = CHOICE_WORDS;
const [RELEASES, OVERLOADS, HOLD_SUM, HOLD_SQUARES, USAGE_SUM] = [9, 10, 11, 12, 13];
/** An earlier release on the same file adds nothing to these, so they have a count of their own. */
const [LOGS, LOG_SUM, LOG_SQUARES] = [14, 15, 16];
export const WORD_COUNT = 28;

/** One client that reads slowly must not pass for a slow upstream, so a hold counts for this many usual ones at most. */
const LONGEST_HOLDS = 20;
const VARIANCE_KEPT = 0.7;
const LEAST_HOLD_MS = 0.001;

const float = new Float64Array(1);
const bits = new BigInt64Array(float.buffer);

function toBits(value: number): bigint {
  float[0] = value;
  return bits[0];
}

function fromBits(word: bigint): number {
  bits[0] = word;
  return float[0];
}

/** When a permit was taken, and how much of the limit others had then: 0 to 1. */
export interface Taking {
  readonly takenMs: number;
  readonly usage: number;
}

export class SharedLimit {
  /** Each holds a float, which Atomics can reach only as an integer. */
  readonly #words: BigInt64Array;

  constructor(words: BigInt64Array) {
    this.#words = words;
  }

  #read(index: number): number {
    return fromBits(Atomics.load(this.#words, index));
  }

  #swap(index: number, expected: number, value: number): boolean {
    const word = toBits(expected);
    return Atomics.compareExchange(this.#words, index, word, toBits(value)) === word;
  }

  #add(index: number, amount: number): void {
    let sum: number;
    do sum = this.#read(index);
    while (!this.#swap(index, sum, sum + amount));
  }

  inForce(bounds: Bounds): number {
    return limitInForce(this.#read(LIMIT), bounds);
  }

  clear(): void {
    this.#zero(0, WORD_COUNT);
  }

  #zero(first: number, end: number): void {
    for (let index = first; index < end; index++) Atomics.store(this.#words, index, 0n);
  }

  /** True if the limit has risen. */
  report({ takenMs, usage }: Taking, wasOverloaded: boolean, bounds: Bounds, nowMs: number): boolean {
    // The first round starts with the first report.
    if (this.#read(ROUND_START) === 0) this.#swap(ROUND_START, 0, nowMs);
    const startMs = this.#read(ROUND_START);
    if (!wasOverloaded && this.#read(CHOICE_WORDS.outageSinceMs) > 0)
      return this.#change(startMs, bounds, (last) => afterOutage(last, nowMs));
    if (nowMs < startMs || takenMs < this.#read(CHOICE_WORDS.loweredAtMs)) return false;
    this.#add(USAGE_SUM, usage);
    if (wasOverloaded) this.#add(OVERLOADS, 1);
    else {
      const countedMs = Math.max(
        LEAST_HOLD_MS,
        Math.min(nowMs - takenMs, this.#read(HOLD) * LONGEST_HOLDS || Infinity),
      );
      this.#add(HOLD_SUM, countedMs);
      this.#add(HOLD_SQUARES, countedMs ** 2);
      this.#add(RELEASES, 1);
      const log = Math.log(Math.max(LEAST_HOLD_MS, nowMs - takenMs));
      this.#add(LOG_SUM, log);
      this.#add(LOG_SQUARES, log ** 2);
      this.#add(LOGS, 1);
    }
    const round = this.#round(startMs, nowMs);
    return isRoundOver(round) && this.#change(startMs, bounds, (last) => choose(last, round, bounds, nowMs));
  }

  #round(startMs: number, nowMs: number): Round {
    const releases = this.#read(RELEASES);
    const overloads = this.#read(OVERLOADS);
    const meanHoldMs = releases && Math.max(LEAST_HOLD_MS, this.#read(HOLD_SUM) / releases);
    const variance = releases && this.#read(HOLD_SQUARES) / releases / meanHoldMs ** 2 - 1;
    const logs = this.#read(LOGS) || 1;
    const meanLog = this.#read(LOG_SUM) / logs;
    const deviation = Math.sqrt(Math.max(0, this.#read(LOG_SQUARES) / logs - meanLog ** 2));
    return {
      typicalMs: Math.exp(meanLog - deviation),
      typicalError: deviation / Math.sqrt(logs),
      areErrorsOnTrial: this.#read(CHOICE_WORDS.errorsBefore) > 0,
      trustsErrors: nowMs < this.#read(CHOICE_WORDS.cautiousUntilMs) && this.#read(CHOICE_WORDS.limitBefore) === 0,
      durationMs: nowMs - startMs,
      releases,
      overloads,
      meanHoldMs,
      relativeVariance: Math.max(Math.min(variance, LONGEST_HOLDS), this.#read(VARIANCE) * VARIANCE_KEPT),
      usage: Math.min(1, this.#read(USAGE_SUM) / (releases + overloads || 1)),
    };
  }

  #change(startMs: number, bounds: Bounds, chooseNext: (last: Choice) => Choice): boolean {
    const words = Object.entries(CHOICE_WORDS) as [keyof Choice, number][];
    const last = Object.fromEntries(words.map(([field, index]) => [field, this.#read(index)])) as unknown as Choice;
    const next = chooseNext(last);
    // Of all who find this round over, one starts the next.
    if (!this.#swap(ROUND_START, startMs, next.roundStartMs)) return false;
    this.#zero(RELEASES, LOG_SQUARES + 1);
    // By swaps, so that a thread that was stopped here for long does not overwrite later choices.
    for (const [field, index] of words) if (index !== ROUND_START) this.#swap(index, last[field], next[field]);
    return limitInForce(next.limit, bounds) > limitInForce(last.limit, bounds);
  }
}
