// From the options of `rateLimit` to checked settings.
import { parseTenant, parseWeight } from '../admission/waiting/wait-options.js';
import { MAX_TIMER_MS } from '../clock/precise.js';
import { fromBooleanText, invalidOption, kindOf, parseDuration, parseFlag, parseOptions } from '../model/input.js';
import { type Callback, constantOrCallback, parseCallback } from '../rules/callbacks.js';
import { type PolicyCore, policyOf } from '../rules/policy.js';
import { type CheckedRule, parseRules } from '../rules/rules.js';
import { AddressFinder } from './addresses/finder.js';
import { HoldTimes } from './hold-times.js';
import { LoopShedder } from './loop-delay.js';
import type { HeaderStyle } from './types.js';

export interface Settings {
  readonly rules: readonly CheckedRule[];
  readonly policy: PolicyCore | undefined;
  readonly facts: Callback | undefined;
  readonly addresses: AddressFinder;
  readonly headers: readonly HeaderStyle[];
  readonly shadow: boolean;
  /** 0 if requests do not wait. */
  readonly waitMs: number;
  readonly holdTimes: HoldTimes;
  readonly shedder: LoopShedder | undefined;
  readonly skip: Callback | undefined;
  readonly priority: Callback | undefined;
  /** Undefined for the client's address. */
  readonly tenant: Callback | undefined;
  readonly weight: Callback;
  readonly onDenied: Callback | undefined;
}

const OPTIONS = [
  ...['rules', 'policy', 'facts', 'trustProxy', 'ipv6Subnet', 'headers', 'shadow', 'skip', 'onDenied', 'respond'],
  ...['wait', 'priority', 'tenant', 'weight', 'holdAfterClose', 'maxLoopDelay'],
];
const USAGE =
  'an array of { limiter, key?, cost? }, as in app.use(rateLimit({ rules })), ' +
  "or with 'weirgate/fastify' app.register(rateLimit, { rules })";
const HEADER_STYLES: readonly unknown[] = ['draft-11', 'draft-12', 'draft-6', 'legacy'] satisfies HeaderStyle[];

function parseHeaders(given: unknown = 'draft-11'): HeaderStyle[] {
  if (fromBooleanText(given) === false) return [];
  const styles = [...new Set([given].flat())];
  if (styles.includes('draft-11') && styles.includes('draft-12'))
    throw invalidOption('headers', given, "only one of 'draft-11' and 'draft-12', which write the same fields");
  if (styles.every((style) => HEADER_STYLES.includes(style))) return styles as HeaderStyle[];
  throw invalidOption('headers', given, "'draft-11', 'draft-12', 'draft-6', 'legacy', a list of them, or false");
}

/** `ownOptions` are those that the adapter or its framework reads. */
export function parseSettings(
  given: { rules?: unknown; policy?: unknown; maxLoopDelay?: unknown },
  ownOptions: readonly string[] = [],
): Settings {
  // First, since a request or an application arrives here when `rateLimit` itself is used as middleware or a plugin.
  if ((given?.rules ?? given?.policy ?? given?.maxLoopDelay) === undefined)
    throw invalidOption('rules', undefined, USAGE);
  const options = parseOptions('rateLimit', given, [...OPTIONS, ...ownOptions]);
  const callback = (name: string) => parseCallback(name, options[name]);
  const durationMs = (name: string, leastMs: number) =>
    options[name] === undefined ? 0 : parseDuration(name, options[name], leastMs, MAX_TIMER_MS);

  callback('respond');
  const shadow = parseFlag('shadow', options.shadow);
  const waitMs = durationMs('wait', 0);
  const maxLoopDelayMs = durationMs('maxLoopDelay', 1);
  const policy = policyOf(options.policy);
  if (policy === undefined && (options.policy ?? options.facts) !== undefined)
    throw invalidOption('policy', kindOf(options.policy), "the result of loadPolicy, from 'weirgate/policy'");
  return {
    rules: parseRules(options.rules ?? []),
    policy,
    facts: callback('facts'),
    addresses: new AddressFinder(options.trustProxy, options.ipv6Subnet),
    headers: parseHeaders(options.headers),
    shadow,
    waitMs: shadow ? 0 : waitMs,
    holdTimes: new HoldTimes(options.holdAfterClose === undefined ? undefined : durationMs('holdAfterClose', 0)),
    skip: callback('skip'),
    priority: callback('priority'),
    tenant: options.tenant === undefined ? undefined : constantOrCallback(options.tenant, parseTenant),
    weight: constantOrCallback(options.weight, parseWeight),
    onDenied: callback('onDenied'),
    shedder: maxLoopDelayMs > 0 ? new LoopShedder(maxLoopDelayMs) : undefined,
  };
}
