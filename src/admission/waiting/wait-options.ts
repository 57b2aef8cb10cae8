import {
  invalidOption,
  isKey,
  kindOf,
  MAX_WAIT_MS,
  parseCost,
  parseDuration,
  parseOptions,
} from '../../model/input.js';

export interface Wait {
  cost: number;
  /** Infinity if there is none. */
  timeoutMs: number;
  signal: AbortSignal | undefined;
  priority: number;
  tenant: string | undefined;
  weight: number;
  /** Told for how long, each time that the waiter is first and finds its key blocked. */
  onBlocked?: (forMs: number) => void;
}

const PLAIN_WAIT: Wait = { cost: 1, timeoutMs: Infinity, signal: undefined, priority: 0, tenant: undefined, weight: 1 };
const JOINT_OPTIONS = ['timeout', 'signal', 'priority', 'tenant', 'weight'];
const LEAST_WEIGHT = 1e-9;
const OPTIONS = ['cost', ...JOINT_OPTIONS];

export function parsePriority(priority: unknown = 0): number {
  const number = typeof priority === 'string' && /^\s*-?\d+\s*$/.test(priority) ? Number(priority) : priority;
  if (Number.isSafeInteger(number)) return (number as number) + 0;
  throw invalidOption('priority', priority, 'a whole number, where higher goes first');
}

export function parseTenant(tenant: unknown): string | undefined {
  if (tenant === undefined || tenant === null) return undefined;
  if (isKey(tenant)) return `${tenant}`;
  throw invalidOption('tenant', kindOf(tenant), 'a string, a safe integer or a bigint');
}

export function parseWeight(given: unknown): number {
  const weight = typeof given === 'string' ? Number(given) : (given ?? 1);
  if (typeof weight === 'number' && weight >= LEAST_WEIGHT && weight <= 1 / LEAST_WEIGHT) return weight;
  throw invalidOption('weight', given, 'a positive number, from a billionth to a billion');
}

/** Also throws the reason of a signal that has aborted already. */
export function parseWait(owner: 'acquire' | 'run' | 'acquireAll', given: unknown): Wait {
  if (given === undefined) return PLAIN_WAIT;
  // It has no names of its own, so it would pass for empty options and never be heard.
  if (given instanceof AbortSignal)
    throw invalidOption(`options of ${owner}`, given, 'the signal inside them: { signal }');
  const options = parseOptions(owner, given, owner === 'acquireAll' ? JOINT_OPTIONS : OPTIONS);
  const cost = parseCost(options.cost);
  const timeoutMs =
    options.timeout === undefined ? Infinity : parseDuration('timeout', options.timeout, 0, MAX_WAIT_MS);
  const signal = options.signal as AbortSignal | undefined;
  if (signal !== undefined && (typeof signal?.aborted !== 'boolean' || typeof signal.addEventListener !== 'function')) {
    throw invalidOption('signal', signal, 'an AbortSignal');
  }
  const priority = parsePriority(options.priority);
  const [tenant, weight] = [parseTenant(options.tenant), parseWeight(options.weight)];
  if (signal?.aborted) throw signal.reason;
  return { cost, timeoutMs, signal, priority, tenant, weight };
}
