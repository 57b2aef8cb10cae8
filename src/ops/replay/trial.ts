// A policy's real limiters, in this process alone, on a log's own time.
import { chargeAll, inChargingOrder } from '../../admission/claims/all-or-nothing.js';
import { isAnyRefused } from '../../admission/claims/local.js';
import { createManualClock } from '../../clock/manual.js';
import { LimiterError } from '../../model/errors.js';
import type { Definition } from '../../policy/definition.js';
import { PartialFacts } from '../../policy/facts.js';
import { type Applied, type Make, toCharge, Version } from '../../policy/version.js';
import type { RuleCharge } from '../../rules/charges.js';
import { modelOf } from '../command/place.js';
import type { Entry } from './lines.js';
import { Tally } from './tally.js';

export class Trial {
  requests = 0;
  refused = 0;
  firstMs: number | undefined;
  lastMs: number | undefined;
  /** A fact that some line lacked, by what needed it. */
  readonly lacks = new Map<string, string>();
  readonly #clock = createManualClock(0);
  readonly #version: Version;
  /** By the rule of each limit. */
  readonly #tallies = new Map<object, Tally>();

  constructor(definition: Definition) {
    this.#version = new Version(definition, (limit) => modelOf(limit, { clock: this.#clock }));
    for (const { rule, limit } of this.#version.limits) this.#tallies.set(rule, new Tally(limit.spec));
  }

  readonly #noteLack = (fact: string, neededBy: string): void => {
    if (!this.lacks.has(neededBy)) this.lacks.set(neededBy, fact);
  };

  /** A log does not tell how long a permit was held, and a cost that it lacks is not guessed. */
  readonly #toCharge: Make<RuleCharge> = (applied, key, view, facts) => {
    const { cost } = applied.limit;
    const lacksCost = typeof cost === 'string' && facts.given[cost] === undefined;
    if (lacksCost) this.#noteLack(cost, applied.title);
    return lacksCost || applied.store.holdsPermits ? undefined : toCharge(applied, key, view, facts);
  };

  /** Says why, if the policy would have thrown on these facts. */
  play({ timeMs, facts }: Entry): string | undefined {
    if (timeMs !== this.lastMs) this.#clock.set(timeMs);
    let charges: RuleCharge[];
    try {
      charges = this.#version.each(new PartialFacts(facts, this.#noteLack), this.#toCharge, this.#clock.now);
    } catch (error) {
      if (error instanceof LimiterError) return error.message;
      throw error;
    }
    this.firstMs ??= timeMs;
    this.lastMs = timeMs;
    chargeAll(inChargingOrder(charges), true);
    this.requests++;
    if (isAnyRefused(charges)) this.refused++;
    for (const { source, account, cost, answer } of charges)
      this.#tallies.get(source)?.add(`${account.key}`, timeMs, cost, answer?.cause !== undefined);
    return undefined;
  }

  #whyUntested({ store, title }: Applied): string {
    if (store.holdsPermits) return 'a log does not tell how long each request took';
    const fact = this.lacks.get(title);
    return fact === undefined ? 'no request met it' : `the log lacks the fact ${fact}`;
  }

  limits() {
    return this.#version.limits.map((applied) => {
      const { name, spec, numbers, isShadow } = applied.limit;
      const summary = (this.#tallies.get(applied.rule) as Tally).summary();
      const untested = summary.requests > 0 ? undefined : this.#whyUntested(applied);
      const rule = { limit: numbers.limit, windowMs: spec.windowMs, calendar: spec.calendar, shadow: isShadow };
      return { name, ...summary, ...rule, untested };
    });
  }
}
