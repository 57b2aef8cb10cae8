// The calls a scenario can make, written as text: a verb, then keys and an amount, as in 'consume a 2'.
// A word such as 'L3' gives the call a view with that limit.
import * as codes from '../../assembly/codes.js';
import * as layout from '../../assembly/layout.js';
import type { View } from '../../src/model/spec.js';
import type { ChargeId } from '../../src/model/store.js';
import type { Engine, KeyHash } from '../../src/stores/memory/engine/engine.js';
import { type Router, routedBy } from './bus.js';

const { BLOCK, BOOK, CHARGE, COUNTED, DESCRIBED, DRY, LEAVE, LOCKS_OUT, PASSED, REFUNDABLE, RESET, TABLE_FULL, TAKE } =
  codes;
const { BOOKED, PLACE, PLACE_SPENT, RETRY_TICKS, TICKS_PER_MS } = layout;

export const ALLOWED = 'allowed';
export const DENIED = 'denied';
export const FULL = 'table full';
const DONE = 'done';

export interface Call {
  text: string;
  verb: Verb;
  keys: string[];
  amount: number;
  view: View | undefined;
}

/** What a caller keeps of its last admission to a key. */
export interface Holding {
  amount: number;
  receipt: ChargeId;
  place?: number[];
}

export interface Caller {
  threadId: number;
  /** Undefined until the caller has a seat. */
  seat: number | undefined;
  holdings: Map<string, Holding>;
}

/** What calls need of the limiter that they are made on. */
export interface World {
  nowMs: number;
  readonly holdsPermits: boolean;
  /** The capacity that a view last charged each key under. */
  readonly ownCapacities: Map<string, number | undefined>;
  key(name: string): { id: number | undefined; hash: KeyHash };
  engineOf(caller: Caller): Engine;
  readonly record: Router;
  vacate(threadId: number): void;
  join(caller: Caller): void;
}

interface Context extends Call {
  world: World;
  caller: Caller;
  engine: Engine;
}

function run({ world, engine, keys, view }: Context, verb: number, amount: number): number {
  return engine.run(verb, engine.select(world.key(keys[0]).hash), amount, view);
}

function noteCharge({ world, engine, keys, view }: Context): void {
  // A leaky bucket's capacity does not follow a view's limit.
  const capacity = view && engine.floats[layout.CALL_CAPACITY >> 3];
  for (const key of keys) world.ownCapacities.set(key, capacity);
}

function take(context: Context, modifiers: number): string {
  const outcome = run(context, TAKE | DESCRIBED | LOCKS_OUT | COUNTED | modifiers, context.amount);
  if ((outcome & PASSED) !== 0) noteCharge(context);
  if ((outcome & PASSED) !== 0 && (modifiers !== 0 || context.world.holdsPermits)) hold(context);
  return describe(context, outcome);
}

function lastCharge({ floats, ints }: Context['engine']) {
  return {
    stamp: floats[layout.RECEIPT_STAMP >> 3],
    life: ints[layout.RECEIPT_LIFE >> 2],
    position: floats[layout.RECEIPT_POSITION >> 3],
  };
}

function hold({ world, caller, engine, keys, amount }: Context, place?: number[]): void {
  const receipt = world.holdsPermits ? { stamp: codes.NO_STAMP, life: 0, position: -1 } : lastCharge(engine);
  caller.holdings.set(keys[0], { amount, receipt, place });
}

function describe({ world, engine, amount }: Context, outcome: number): string {
  if ((outcome & TABLE_FULL) !== 0) return FULL;
  // A concurrency limiter tells its user a verdict or a count, never both.
  if (world.holdsPermits && amount === 0) return `${engine.lastUsed()} in flight`;
  if (world.holdsPermits) return (outcome & PASSED) !== 0 ? ALLOWED : DENIED;
  const { allowed, remaining, capacity, retryAfterMs, resetAfterMs } = engine.lastDecision(outcome);
  return `${allowed ? ALLOWED : DENIED}, ${remaining} of ${capacity} left, retry ${retryAfterMs}, rest ${resetAfterMs}`;
}

function change(context: Context, verb: number, amount: number): string {
  return (run(context, verb, amount) & TABLE_FULL) !== 0 ? FULL : DONE;
}

function describeQueue({ engine }: Context, outcome: number, hasWait: boolean): string {
  return `outcome ${outcome}${hasWait ? `, wait ${engine.floats[RETRY_TICKS >> 3] / TICKS_PER_MS}` : ''}`;
}

// A call can be cut off at any access and run again, so each changes its caller only after its last access.
const VERBS = {
  tryAcquire(context: Context) {
    if (!context.engine.tryAcquire(context.world.key(context.keys[0]).id, context.amount, context.view)) return DENIED;
    noteCharge(context);
    if (context.world.holdsPermits) hold(context);
    return ALLOWED;
  },
  batch({ world, engine, keys, view }: Context) {
    const verdicts = new Uint8Array(keys.length);
    const ids = keys.map((key) => world.key(key).id as number);
    engine.tryAcquireMany(ids, verdicts, view);
    return Array.from(verdicts, (verdict) => (verdict ? ALLOWED : DENIED)).join(' ');
  },
  consume: (context: Context) => take(context, 0),
  reserve: (context: Context) => take(context, REFUNDABLE),
  peek: (context: Context) => describe(context, run(context, TAKE | DESCRIBED | DRY, context.amount)),
  /** `settle(0)`, or the release of a permit. */
  refund({ world, caller, engine, keys }: Context) {
    const holding = caller.holdings.get(keys[0]);
    if (holding) engine.refund(world.key(keys[0]).hash, holding.amount, holding.receipt, holding.amount);
    caller.holdings.delete(keys[0]);
    return DONE;
  },
  /** `settle` with an excess. */
  charge(context: Context) {
    const answer = change(context, CHARGE | REFUNDABLE, context.amount);
    if (answer === DONE && context.amount > 0) noteCharge(context);
    return answer;
  },
  block: (context: Context) => change(context, BLOCK, context.amount * TICKS_PER_MS),
  reset: (context: Context) => change(context, RESET, 0),
  book(context: Context) {
    const { floats } = context.engine;
    floats[BOOKED >> 3] = 0;
    const outcome = run(context, BOOK, context.amount);
    if ((outcome & PASSED) !== 0) hold(context, [floats[PLACE >> 3], floats[(PLACE >> 3) + 1]]);
    return describeQueue(context, outcome, (outcome & PASSED) !== 0);
  },
  leave(context: Context) {
    const { caller, engine, keys } = context;
    const holding = caller.holdings.get(keys[0]);
    if (!holding?.place) return DONE;
    engine.floats.set(holding.place, PLACE >> 3);
    engine.floats[PLACE_SPENT >> 3] = 0;
    engine.floats[BOOKED >> 3] = holding.amount;
    const outcome = run(context, LEAVE, holding.amount);
    if ((outcome & PASSED) !== 0) caller.holdings.delete(keys[0]);
    return describeQueue(context, outcome, (outcome & (PASSED | codes.NEVER_FITS)) === 0);
  },
  /** Other keys come and go in the first free cell, as one step, so that its generation rises by `amount`. */
  reuse({ world, engine, amount }: Context) {
    routedBy(world.record, () => {
      for (let left = amount; left > 0; left--)
        for (const verb of [TAKE, RESET]) engine.run(verb, engine.select({ low: left, high: 0 }), 1);
    });
  },
  update: ({ engine, amount }: Context) => engine.update({ limit: amount }),
  clear({ engine, amount }: Context) {
    for (let left = amount; left > 0; left--) engine.clear();
  },
  advance({ world, amount }: Context) {
    world.nowMs += amount;
  },
  /** The caller with this number is terminated, wherever it is, and its seat is freed. */
  kill: ({ world, amount }: Context) => world.vacate(amount),
  join: ({ world, caller }: Context) => world.join(caller),
};

export type Verb = keyof typeof VERBS;

export function parseCall(text: string): Call {
  const [verb, ...words] = text.split(' ');
  if (!(verb in VERBS)) throw new Error(`Unknown call: ${text}`);
  const amount = words.find((word) => /^\d/.test(word));
  const limit = words.find((word) => /^L\d/.test(word));
  const view =
    limit === undefined ? undefined : { limit: Number(limit.slice(1)), capacity: undefined, resetAtMs: undefined };
  const keys = words.filter((word) => word !== amount && word !== limit);
  return { text, verb: verb as Verb, keys, amount: Number(amount ?? 1), view };
}

export function perform(world: World, caller: Caller, { text, verb, keys, amount, view }: Call): string {
  return VERBS[verb]({ text, verb, keys, amount, view, world, caller, engine: world.engineOf(caller) }) ?? DONE;
}
