// All that the code outside policy/ knows of a policy, so that none of it loads the parser.
import type { Store } from '../model/store.js';
import type { Key } from '../model/types.js';
import type { RuleCharge } from './charges.js';

/** Registered, so that a second copy of the package finds it too. */
export const POLICY = Symbol.for('weirgate.policy.1');

/** What supplies the facts `ip`, `method` and `path`. */
export interface RequestLine {
  readonly method: string | undefined;
  /** As the request spells it, with any query. */
  readonly target: string | undefined;
  defaultKey(): Key;
}

export interface PolicyCore {
  readonly path: string;
  readonly stores: readonly Store[];
  /** False while the file cannot be put in force. */
  readonly isCurrent: boolean;
  readonly failedReloads: number;
  chargesFor(facts: unknown, request: RequestLine): RuleCharge[];
}

export function policyOf(given: unknown): PolicyCore | undefined {
  return (given as { [POLICY]?: PolicyCore } | null | undefined)?.[POLICY];
}
