// The decision on one request, for every framework.
import { parsePriority } from '../admission/wait-options.js';
import { andThen, type Eventually, forAll } from '../model/eventually.js';
import { adopt } from './callbacks.js';
import { charge, type Outcome } from './charging.js';
import { Ending } from './ending.js';
import type { Exchange } from './exchange.js';
import type { Settings } from './options.js';
import { Refusal } from './refusal.js';
import { findNextRoom, isUsedUp } from './results.js';
import { claimsOf, type Rule, type RuleClaim } from './rules.js';
import { Verdict, verdictsOn } from './verdict.js';
import { chargeWithin } from './waiting.js';

/** `'exempt'` goes on, since no rule applies. `'abandoned'` needs no answer: its client has left, or it has had one. */
export type Ruling = Verdict | 'exempt' | 'abandoned';

const SHED: Outcome = { allowed: false, results: [], holding: undefined };

/** No handler will end the response, so what an earlier middleware holds for one goes back now. */
function abandon({ request }: Exchange): 'abandoned' {
  for (const { outcome } of verdictsOn(request)) outcome.holding?.release(false);
  return 'abandoned';
}

// Each step tests for a promise itself where the usual request passes, so that it makes no closure there.
export class Gate {
  readonly #settings: Settings;

  constructor(settings: Settings) {
    this.#settings = settings;
  }

  withRules(added: readonly Rule[]): Gate {
    return new Gate({ ...this.#settings, rules: [...this.#settings.rules, ...added] });
  }

  /**
   * A promise only if something had to be waited for. Every callback runs before the first charge, so if it throws or
   * rejects, nothing is charged. Permits return by themselves.
   */
  decide(exchange: Exchange): Eventually<Ruling> {
    const { skip } = this.#settings;
    if (skip === undefined) return this.#rank(exchange);
    return andThen(adopt(skip(exchange.request)), (skips) => (skips ? 'exempt' : this.#rank(exchange)));
  }

  #rank(exchange: Exchange): Eventually<Ruling> {
    const { priority } = this.#settings;
    if (priority === undefined) return this.#applyRules(exchange, 0);
    return andThen(adopt(priority(exchange.request)), (given) => this.#applyRules(exchange, parsePriority(given ?? 0)));
  }

  #applyRules(exchange: Exchange, priority: number): Eventually<Ruling> {
    const { shedder, rules, clients } = this.#settings;
    if (shedder?.sheds(priority)) return this.#deny(exchange, SHED);
    const claims = claimsOf(rules, exchange, clients);
    if (claims instanceof Promise) return claims.then((known) => this.#charge(exchange, known, priority));
    return this.#charge(exchange, claims, priority);
  }

  #charge(exchange: Exchange, claims: readonly RuleClaim[], priority: number): Eventually<Ruling> {
    const { waitMs, shadow } = this.#settings;
    if (claims.length === 0) return 'exempt';
    // Its address has gone with it, and its permits would return before its handler had begun.
    if (exchange.hasClientLeft) return shadow ? 'exempt' : abandon(exchange);
    const outcome = waitMs > 0 ? chargeWithin(claims, exchange, waitMs, priority) : charge(claims);
    if (!(outcome instanceof Promise)) return this.#judge(exchange, outcome);
    return outcome.then((known) => {
      if (known !== undefined && (shadow || !known.allowed || !exchange.hasClientLeft))
        return this.#judge(exchange, known);
      known?.holding?.cancel();
      return abandon(exchange);
    });
  }

  #judge(exchange: Exchange, outcome: Outcome): Eventually<Ruling> {
    if (!outcome.allowed) return this.#deny(exchange, outcome);
    const { holding, results } = outcome;
    const settings = this.#settings;
    if (holding?.holdsPermits || holding?.estimates) {
      const held = { ...holding, settle: (status: number) => holding.settle(exchange, status) };
      exchange.watchEnd(new Ending(exchange, held, settings.holdTimes));
    }
    const verdict = new Verdict(exchange.request, settings, outcome, undefined);
    return results.some(isUsedUp) ? andThen(forAll(results, findNextRoom), () => verdict) : verdict;
  }

  #deny({ request }: Exchange, outcome: Outcome): Eventually<Ruling> {
    const denial = new Refusal(outcome.results);
    const verdict = new Verdict(request, this.#settings, outcome, denial);
    // Left alone, its rejection would end the process.
    return andThen(adopt(this.#settings.onDenied?.(request, denial.grant)), () => verdict);
  }
}
