import { invalidOption, MAX_WAIT_MS, parseCost, parseDuration, parseOptions } from '../../model/input.js';

export interface Wait {
  cost: number;
  /** Infinity if there is none. */
  timeoutMs: number;
  signal: AbortSignal | undefined;
  priority: number;
}

const PLAIN_WAIT: Wait = { cost: 1, timeoutMs: Infinity, signal: undefined, priority: 0 };
const JOINT_OPTIONS = ['timeout', 'signal', 'priority'];
const OPTIONS = ['cost', ...JOINT_OPTIONS];

export function parsePriority(priority: unknown = 0): number {
  const number = typeof priority === 'string' && /^\s*-?\d+\s*$/.test(priority) ? Number(priority) : priority;
  if (Number.isSafeInteger(number)) return (number as number) + 0;
  throw invalidOption('priority', priority, 'a whole number, where higher goes first');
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
  if (signal?.aborted) throw signal.reason;
  return { cost, timeoutMs, signal, priority };
}
