// All that this thread sends through one client. Requests made close together travel as one command where they can.
import { monotonicMs } from '../../../clock/precise.js';
import { setImmediate } from '../../../clock/timers.js';
import { hashTagBeside } from '../script/keys.js';
import { type Request, VERBS } from '../script/script.js';
import { type Connection, connectTo } from './clients.js';
import type { Hindsight } from './doubts.js';
import { hasCode, isAboutKeySet } from './errors.js';
import type { GuardNeed } from './guards.js';
import { type Batch, Link } from './link.js';

/** Keeps a script short, and lets Redis work on one batch while this thread handles the answers to another. */
const LARGEST_BATCH = 16;
/** Of calls that await an answer through one client. */
export const LARGEST_BACKLOG = 100_000;
const WARN_EVERY_MS = 60_000;

const settled = Promise.resolve();

/** Why a call has no reply. */
export type Trouble = 'outage' | 'backlog' | 'foreignKey';

/** Whether Redis keeps a command's reply, for the case that it gets lost: if it can, for a while, or for long. */
export const GUARDING = { CANNOT: -1, NONE: 0, BRIEF: 1, LASTING: 2 } as const;

export interface Outgoing extends Request {
  readonly timeoutMs: number;
  readonly prefix: string;
  /** That of its limiters' prefix. */
  readonly hashTag: string | undefined;
  readonly guarding: number;
  /** `index` is that of its first call in the batch. */
  answer(items: readonly unknown[], index: number): void;
  fail(error: unknown, mayHaveRun: boolean): void;
  learn(hindsight: Hindsight, index: number): void;
  /** Redis does not take its keys in one command. False if it has only one. */
  sendWithFewerKeys(wasGuarded: boolean): boolean;
}

class OpenBatch implements Batch {
  readonly requests: Outgoing[] = [];
  callCount = 0;
  readonly timeoutMs: number;
  readonly link: Link;
  readonly #channel: Channel;
  #isGuarded = false;

  constructor(channel: Channel, link: Link, { timeoutMs }: Outgoing) {
    this.#channel = channel;
    this.link = link;
    this.timeoutMs = timeoutMs;
  }

  add(request: Outgoing): this {
    this.requests.push(request);
    this.callCount += request.calls.length;
    return this;
  }

  guardNeed(): GuardNeed | undefined {
    const { connection, isSharded } = this.#channel;
    let most: number = connection.repeatsUnseen ? GUARDING.BRIEF : GUARDING.NONE;
    for (const { guarding } of this.requests) {
      if (guarding === GUARDING.CANNOT) return undefined;
      most = Math.max(most, guarding);
    }
    if (most === GUARDING.NONE) return undefined;
    this.#isGuarded = true;
    const [{ prefix, hashTag, calls }] = this.requests;
    const slotsTag = isSharded && hashTag === undefined ? hashTagBeside(connection.keyPrefix + calls[0].redisKey) : '';
    return { prefix, hashTag: slotsTag, mustLast: most === GUARDING.LASTING };
  }

  answer(items: readonly unknown[]): void {
    let index = 0;
    for (const request of this.requests) {
      request.answer(items, index);
      index += request.calls.length;
    }
  }

  learn(hindsight: Hindsight): void {
    let index = 0;
    for (const request of this.requests) {
      request.learn(hindsight, index);
      index += request.calls.length;
    }
  }

  fail(error: unknown, mayHaveRun: boolean): void {
    const channel = this.#channel;
    const isAboutKeys = !mayHaveRun && isAboutKeySet(error);
    // A sharded service behind one address.
    const wasSharded = channel.isSharded;
    channel.isSharded ||= hasCode(error, 'CROSSSLOT');
    for (const request of this.requests) {
      if (isAboutKeys && (this.requests.length > 1 || wasSharded !== channel.isSharded))
        this.link.send(new OpenBatch(channel, this.link, request).add(request));
      else if (!isAboutKeys || !request.sendWithFewerKeys(this.#isGuarded)) request.fail(error, mayHaveRun);
    }
  }
}

let made = 0;

export class Channel {
  readonly id = made++;
  readonly connection: Connection;
  isSharded: boolean;
  /** Calls that await an answer, also those that wait for a lease. */
  backlog = 0;
  /** One for each node of a cluster, so that a node that is down degrades only its own keys. */
  readonly #links = new Map<string | undefined, Link>();
  /** By what their keys have in common. */
  readonly #batches = new Map<string, OpenBatch>();
  readonly #warnedAtMs = new Map<Trouble, number>();
  #isFlushDue = false;

  constructor(connection: Connection) {
    this.connection = connection;
    this.isSharded = connection.nodeOf !== undefined;
  }

  /** False from a failure until Redis next answers. A node that has handed its keys on no longer counts. */
  get isAvailable(): boolean {
    const { nodeOf } = this.connection;
    return [...this.#links].every(([node, link]) => link.failure === undefined || nodeOf?.(link.lastKey) !== node);
  }

  send(request: Outgoing): void {
    const { calls, timeoutMs } = request;
    const { redisKey, verb } = calls[0];
    // While a slot migrates, Redis refuses a command for several of its keys. So only a request that must, names several.
    const group =
      this.isSharded && calls.length === 1 ? redisKey : (request.hashTag ?? (this.isSharded ? redisKey : ''));
    let batch = this.#batches.get(group);
    // One that cannot be guarded goes alone, so that it takes nobody else's guard away.
    const goesAlone = request.guarding === GUARDING.CANNOT;
    if (batch !== undefined && (batch.timeoutMs !== timeoutMs || goesAlone)) batch = this.#close(group, batch);
    if (batch === undefined) {
      const link = this.linkFor(redisKey);
      if (!link.admits(timeoutMs)) {
        request.fail(link.failure, false);
        return;
      }
      batch = new OpenBatch(this, link, request);
      this.#batches.set(group, batch);
      this.#flushSoon(link);
    }
    // A key that is deleted while its slot migrates cannot be touched again by the same command.
    const mustBeLast = verb === VERBS.RESET && this.isSharded;
    if (batch.add(request).callCount >= LARGEST_BATCH || mustBeLast || goesAlone) this.#close(group, batch);
  }

  #close(group: string, batch: OpenBatch): undefined {
    this.#batches.delete(group);
    batch.link.send(batch);
  }

  /** A lone call goes once its caller has yielded. Behind others it waits for the rest of this turn of the event loop. */
  #flushSoon(link: Link): void {
    if (this.#isFlushDue) return;
    this.#isFlushDue = true;
    if (link.isAwaitingReply()) setImmediate(this.#flush);
    else settled.then(this.#flush);
  }

  readonly #flush = (): void => {
    this.#isFlushDue = false;
    this.#batches.forEach((batch, group) => void this.#close(group, batch));
  };

  linkFor(redisKey: string): Link {
    const node = this.connection.nodeOf?.(redisKey);
    let link = this.#links.get(node);
    if (link === undefined) {
      link = new Link(this.connection);
      this.#links.set(node, link);
    }
    return link;
  }

  /** True once a minute at most for each kind of trouble, however many limiters meet it. */
  isWarningDue(trouble: Trouble): boolean {
    const nowMs = monotonicMs();
    if (nowMs - (this.#warnedAtMs.get(trouble) ?? -Infinity) < WARN_EVERY_MS) return false;
    this.#warnedAtMs.set(trouble, nowMs);
    return true;
  }
}

const channels = new WeakMap<object, Channel>();

/** Throws on what is not a client. */
export function channelOf(client: unknown): Channel {
  const channel = channels.get(client as object) ?? new Channel(connectTo(client));
  channels.set(client as object, channel);
  return channel;
}
