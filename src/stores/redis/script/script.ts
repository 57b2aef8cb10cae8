// The JavaScript side of the script in lua/: its text, its argument and its reply.
import { createHash } from 'node:crypto';
import type { Spec } from '../../../model/spec.js';
import type { ChargeId } from '../../../model/store.js';
import type { Key } from '../../../model/types.js';
import { REDIS_ALGORITHMS } from './algorithms.js';
import plain from './lua/plain.lua';
import prelude from './lua/prelude.lua';
import state from './lua/state.lua';
import turn from './lua/turn.lua';
import verbs from './lua/verbs.lua';

/** The script compares these by their order: up to `CHARGE` they try to charge, or ask what that would do. */
export const VERBS = {
  /** Charges `amount` if it fits, and as much more as fits up to `first` in all. A denial starts `blockFor`. */
  TAKE: 0,
  /** As `TAKE`, with no lockout. */
  TRY: 1,
  PEEK: 2,
  /** Books a place in a leaky bucket's queue, unless it is more than `first` ms away. */
  BOOK: 3,
  /** The caller's place is due in `first` ms, or sooner if the bucket holds only the `second` that its queue booked. */
  LEAVE: 4,
  /** Charges whether or not the amount fits, as of `first` ms ago. */
  CHARGE: 5,
  /** `first` and `second` are the stamp and the life of the charge. It is denied if that charge is gone. */
  REFUND: 6,
  BLOCK: 7,
  RESET: 8,
  /** A waiter has waited `first` ms for `amount`. */
  NOTE_TURN: 9,
  END_TURN: 10,
} as const;
export type Verb = (typeof VERBS)[keyof typeof VERBS];

/** A reply's second item, if the script did nothing. Else that item counts the calls that have a plain reply. */
export const LATE = -1;
/** In place of `granted`: nothing was done, and the call must be sent again with more. `stamp` is the key's time. */
export const NEEDS = { NEEDS_TURN: -2, NEEDS_PERIOD: -3, NEEDS_HISTORY: -4 } as const;
/** A waiter renews its turn every second. */
export const TURN_LASTS_MS = 2500;

/** A caller that has no waiter, or whose key is not known to have a turn. */
export const NO_WAITER = 0;
/** The turn's key cannot be sent with the call, so the turn does not apply. */
export const IGNORES_TURN = -1;

/** What a call does about a bucket's history. Above 0, the history's key goes with the call. */
export const HISTORY_USES = {
  /** That key cannot be sent with the call, so the history ends. */
  HISTORY_DROPPED: -1,
  HISTORY_UNKNOWN: 0,
  HISTORY_KEPT: 1,
  HISTORY_BEGINS: 2,
} as const;
export const NO_POSITION = -1;

/** A key outlives its state by this much, which covers a clock that is stepped or a replica that takes over. */
const EXPIRY_MARGIN_MS = 1000;

const HEAD_BYTES = 5 * 8;
const CALL_BYTES = 18 * 8;
/** Where a call says how many its request has. */
const CALL_COUNT_AT = 8 * 8;
const REPLY_HEAD_ITEMS = 2;
const REPLY_ITEMS = 8;
const PLAIN_REPLY_ITEMS = 3;
const LIVES = 2 ** 40;

const ALGORITHM_SOURCES = [...new Set(Object.values(REDIS_ALGORITHMS).map(({ lua }) => lua))];

const BUCKET = ALGORITHM_SOURCES.indexOf(REDIS_ALGORITHMS.tokenBucket.lua);
const FIXED_WINDOW = ALGORITHM_SOURCES.indexOf(REDIS_ALGORITHMS.fixedWindow.lua);
const PERMITS = ALGORITHM_SOURCES.indexOf(REDIS_ALGORITHMS.concurrency.lua);

function assemble(): string {
  const numbers = {
    DENIED: -1,
    NEVER: -1,
    LATE,
    NO_POSITION,
    BUCKET,
    FIXED_WINDOW,
    TURN_LASTS_MS,
    EXPIRY_MARGIN_MS,
    CALL_BYTES,
    CALL_COUNT_AT,
    REPLY_ITEMS,
    PLAIN_REPLY_ITEMS,
  };
  const constants: Record<string, number | undefined> = { ...VERBS, ...NEEDS, ...HISTORY_USES, ...numbers };
  const branches = ALGORITHM_SOURCES.map((lua, index) => `if algorithm == ${index} then\n${lua}\nend`);
  const source = [prelude, plain, state, 'local function choose(algorithm)', ...branches, 'end', turn, verbs].join(
    '\n',
  );
  // Lua has no constants, and a variable would cost time on each run.
  return source.replace(/ *--.*/g, '').replace(/\b[A-Z_]{3,}\b(?!')/g, (name) => `${constants[name] ?? name}`);
}

export const SOURCE = assemble();
export const SHA = createHash('sha1').update(SOURCE).digest('hex');

/** What the script needs to know of a limiter. */
export interface ScriptSpec {
  readonly algorithm: number;
  readonly windowMs: number;
  readonly blockForMs: number;
  shape: number;
  periodEndMs: number;
}

export function scriptSpecOf(spec: Spec, windowMs: number): ScriptSpec {
  const { lua, shape } = REDIS_ALGORITHMS[spec.kind];
  const algorithm = ALGORITHM_SOURCES.indexOf(lua);
  return { algorithm, windowMs, blockForMs: spec.blockForMs, shape: shape?.(spec) ?? 0, periodEndMs: 0 };
}

/** The key that a call is about, with its hash in the local limiter and the numbers to judge it by. */
export interface Subject {
  readonly key: Key | undefined;
  readonly high: number;
  readonly low: number;
  readonly limit: number;
  readonly capacity: number;
  /** 0 if there is none. */
  readonly resetAtMs: number;
}

export interface Call {
  readonly rule: ScriptSpec;
  readonly redisKey: string;
  readonly subject: Subject;
  readonly verb: Verb;
  readonly amount: number;
  readonly first: number;
  readonly second: number;
  /** The amount of all the calls of its request on this key. */
  jointCost: number;
  /** If it is above 0, `turnKey` goes with the call. */
  waiter: number;
  turnKey: string;
  historyUse: number;
  historyKey: string;
  /** Of the charge that a refund goes to: its position, and what it still amounts to. */
  position: number;
  held: number;
}

/** Calls that are charged together or not at all. */
export interface Request {
  readonly calls: readonly Call[];
}

export interface Reply extends ChargeId {
  allowed: boolean;
  granted: number;
  used: number;
  /** Until a denied call passes, a booked place comes up, or a key that the call used up has room again. */
  waitMs: number;
  /** Until nothing is used. */
  drainMs: number;
  blockedMs: number;
}

export interface Head {
  /** On Redis's clock. After it the script does nothing. */
  notAfterMs: number;
  /** Where the script keeps its reply, and for how long, so that the command can be sent again and is run once. */
  guard: { key: string; lastsMs: number } | undefined;
  readsPolicy: boolean;
}

/** Whether lua/plain.lua may try it. */
function isPlain({ rule, subject, verb, amount, jointCost, first, waiter }: Call): boolean {
  const onlyTakes = verb <= VERBS.TRY && amount > 0 && first <= amount && jointCost === amount;
  return onlyTakes && waiter <= 0 && rule.algorithm !== PERMITS && subject.limit > 0 && subject.resetAtMs === 0;
}

// Arguments are cut from a slab, one after the other, so that a lone call need not make a view of its own.
const SLAB_BYTES = 32_768;
let view = new DataView(new ArrayBuffer(0));
let slabUsed = 0;

export function pack(requests: readonly Request[], callCount: number, head: Head): { keys: string[]; packed: Buffer } {
  const bytes = HEAD_BYTES + callCount * CALL_BYTES;
  if (slabUsed + bytes > view.byteLength) {
    view = new DataView(new ArrayBuffer(Math.max(SLAB_BYTES, bytes)));
    slabUsed = 0;
  }
  const start = slabUsed;
  slabUsed += bytes;
  const keys: string[] = [];
  let plainCount = 0;
  for (const { calls } of requests) {
    if (!calls.every(isPlain)) break;
    plainCount += calls.length;
  }
  view.setFloat64(start, head.notAfterMs, true);
  view.setFloat64(start + 8, 1 + Math.floor(Math.random() * LIVES), true);
  view.setFloat64(start + 16, plainCount, true);
  view.setFloat64(start + 24, head.guard?.lastsMs ?? 0, true);
  view.setFloat64(start + 32, head.readsPolicy ? 1 : 0, true);
  let at = start + HEAD_BYTES;
  for (const { calls } of requests) {
    for (const call of calls) {
      keys.push(call.redisKey);
      if (call.waiter > 0) keys.push(call.turnKey);
      if (call.historyUse > 0) keys.push(call.historyKey);
      packCall(at, call, calls.length);
      at += CALL_BYTES;
    }
  }
  if (head.guard !== undefined) keys.push(head.guard.key);
  return { keys, packed: Buffer.from(view.buffer, start, bytes) };
}

function packCall(at: number, call: Call, callsInRequest: number): void {
  const { rule, subject } = call;
  view.setFloat64(at, rule.algorithm, true);
  view.setFloat64(at + 8, call.amount, true);
  view.setFloat64(at + 16, subject.limit, true);
  view.setFloat64(at + 24, subject.capacity, true);
  view.setFloat64(at + 32, rule.windowMs, true);
  view.setFloat64(at + 40, rule.shape, true);
  view.setFloat64(at + 48, rule.periodEndMs, true);
  view.setFloat64(at + 56, call.historyUse, true);
  view.setFloat64(at + CALL_COUNT_AT, callsInRequest, true);
  view.setFloat64(at + 72, call.verb, true);
  view.setFloat64(at + 80, call.jointCost, true);
  view.setFloat64(at + 88, call.first, true);
  view.setFloat64(at + 96, call.second, true);
  view.setFloat64(at + 104, rule.blockForMs, true);
  view.setFloat64(at + 112, subject.resetAtMs, true);
  view.setFloat64(at + 120, call.waiter, true);
  view.setFloat64(at + 128, call.position, true);
  view.setFloat64(at + 136, call.held, true);
}

/** Clients hold a buffer by reference, so if one sends this batch later, or again, the script does nothing. */
export function voidCalls(packed: Buffer): void {
  packed.writeDoubleLE(-1, 0);
}

export function isVoid(packed: Buffer): boolean {
  return packed.readDoubleLE(0) < 0;
}

function parsePlainReply(items: readonly unknown[], at: number, { amount, rule, historyUse }: Call): Reply {
  const drainMs = Number(items[at + 1]);
  return {
    allowed: true,
    granted: amount,
    used: Number(items[at]),
    waitMs: 0,
    drainMs,
    blockedMs: 0,
    stamp: Number(items[0]) + (rule.algorithm === BUCKET ? 0 : drainMs),
    life: Number(items[at + 2]),
    position: historyUse === HISTORY_USES.HISTORY_BEGINS ? 0 : NO_POSITION,
  };
}

/** The reply to a batch's call, or the error of a key that cannot be read. A client may give integers as text. */
export function parseReply(items: readonly unknown[], index: number, call: Call): Reply | Error {
  const plainCount = Number(items[1]);
  if (index < plainCount) return parsePlainReply(items, REPLY_HEAD_ITEMS + index * PLAIN_REPLY_ITEMS, call);
  const at = REPLY_HEAD_ITEMS + plainCount * PLAIN_REPLY_ITEMS + (index - plainCount) * REPLY_ITEMS;
  const granted = Number(items[at]);
  if (Number.isNaN(granted)) return new Error(String(items[at]));
  const waitMs = Number(items[at + 2]);
  return {
    allowed: granted >= 0,
    granted: granted === -1 ? 0 : granted,
    used: Number(items[at + 1]),
    waitMs: waitMs < 0 ? Infinity : waitMs,
    drainMs: Number(items[at + 3]),
    blockedMs: Number(items[at + 4]),
    stamp: Number(items[at + 5]),
    life: Number(items[at + 6]),
    position: Number(items[at + 7]),
  };
}
