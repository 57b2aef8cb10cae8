// A policy in force, and its reloads.
import { clearInterval, clearTimeout, setInterval, setTimeout } from '../clock/timers.js';
import { targetOf } from '../limiters/registry.js';
import { LimiterError } from '../model/errors.js';
import { andThen } from '../model/eventually.js';
import { afterTestFile } from '../model/runtime.js';
import type { Store, Target } from '../model/store.js';
import { raiseWarning } from '../model/warnings.js';
import type { RuleCharge } from '../rules/charges.js';
import type { PolicyCore, RequestLine } from '../rules/policy.js';
import { breaksOff, checkChange, checkRoom } from './changes.js';
import { parseDefinition } from './definition.js';
import { Facts } from './facts.js';
import { readPolicyText, Tokens } from './source.js';
import type { Stock } from './stock.js';
import type { Threads } from './threads.js';
import { type Make, type Opened, toCharge, Version } from './version.js';
import { stampOf, watchFile } from './watch.js';

/** By then every process has the new version, so none meets a limiter's new numbers under the old one. */
const SETTLE_MS = 700;
const TIDY_EVERY_MS = 10_000;
const MOST_FACTS_NOTED = 1000;
const SUPPLIED_FACTS = ['ip', 'method', 'path'];

/** As it is at each call, so that a test's fake timers end an override. */
const nowMs = () => Date.now();

export class RunningPolicy implements PolicyCore {
  readonly path: string;
  isCurrent = true;
  failedReloads = 0;
  #version: Version | undefined;
  #text = '';
  #changes = 0;
  readonly #stock: Stock;
  readonly #threads: Threads | undefined;
  /** Undefined until the first request. */
  #factsGiven: Set<string> | undefined;
  /** A class can have facts in its getters. */
  #lastFacts: object = {};
  #servesRequests = false;
  #settleTimer: NodeJS.Timeout | undefined;
  #stopWatching: (() => void) | undefined;
  #closing: Promise<void> | undefined;

  constructor(path: string, stock: Stock, threads: Threads | undefined) {
    this.path = path;
    this.#stock = stock;
    this.#threads = threads;
  }

  start(watches: boolean): void {
    const [threads, stamp] = [this.#threads, stampOf(this.path)];
    this.#adopt(new Tokens(this.path, threads?.isFollower ? threads.text : readPolicyText(this.path)));
    if (!threads?.isFollower) this.#settle();
    if (!watches) return;
    threads?.listen((text) => this.#change(() => text));
    const unwatch = threads?.isFollower ? undefined : watchFile(this.path, stamp, (inPlace) => this.reload(inPlace));
    const tidying = setInterval(() => this.#tidy(), TIDY_EVERY_MS).unref();
    this.#stopWatching = () => {
      unwatch?.();
      clearInterval(tidying);
    };
    afterTestFile(() => void this.close());
  }

  get version(): Version {
    if (this.#version !== undefined) return this.#version;
    throw new LimiterError('ERR_CLOSED', `The policy ${JSON.stringify(this.path)} is closed.`);
  }

  get stores(): Store[] {
    return this.#version?.limits.map(({ opened }) => (targetOf(opened.limiter) as Target).store) ?? [];
  }

  each<T>(given: unknown, make: Make<T>, request?: RequestLine): T[] {
    const facts = new Facts(given, request);
    this.#lastFacts = facts.given;
    this.#factsGiven ??= new Set();
    const names = this.#factsGiven;
    for (const name in facts.given) if (!names.has(name) && names.size < MOST_FACTS_NOTED) names.add(name);
    return this.version.each(facts, make, nowMs);
  }

  chargesFor(given: unknown, request: RequestLine): RuleCharge[] {
    this.#servesRequests = true;
    return this.each(given, toCharge, request);
  }

  reload(wasInPlace = false): void {
    this.#change(() => {
      const text = readPolicyText(this.path);
      if (wasInPlace && breaksOff(text, this.#text)) throw new Error('It breaks off within a line.');
      return text;
    });
  }

  /** A large file takes many turns, and a later change or a `close` may come first. */
  #change(read: () => string): void {
    const number = ++this.#changes;
    const keep = (error: unknown) => number === this.#changes && this.#keep(error as Error);
    try {
      const tokens = new Tokens(this.path, read());
      const isNew = tokens.text !== this.#text || this.#threads?.isFollower;
      const adopted = andThen(isNew ? tokens.readGently() : undefined, () => {
        if (number !== this.#changes) return;
        if (isNew) this.#adopt(tokens);
        this.isCurrent = true;
      });
      if (adopted instanceof Promise) adopted.catch(keep);
    } catch (error) {
      keep(error);
    }
  }

  #keep(cause: Error): void {
    this.isCurrent = false;
    this.failedReloads++;
    const place = cause.message.startsWith(this.path) ? '' : `${this.path}: `;
    const message = `${place}${cause.message} The last good policy stays in force.`;
    raiseWarning(Object.assign(new Error(message), { name: 'LimiterWarning', code: 'WEIRGATE_POLICY_KEPT' }));
  }

  readonly #isGiven = (fact: string): boolean =>
    this.#factsGiven?.has(fact) !== false ||
    fact in this.#lastFacts ||
    (this.#servesRequests && SUPPLIED_FACTS.includes(fact));

  #adopt(tokens: Tokens): void {
    const [{ text }, definition] = [tokens, parseDefinition(tokens)];
    // A follower's leader has checked it.
    const running = this.#threads?.isFollower ? undefined : this.#version;
    if (running !== undefined) checkChange(definition, running, this.#isGiven);
    const version = new Version(definition, this.#stock.open);
    if (running !== undefined) checkRoom(version, running);
    this.#version = version;
    this.#text = text;
    this.#threads?.publish(text, this.#version);
    this.#stock.shed(this.#inUse);
    clearTimeout(this.#settleTimer);
    this.#settleTimer = setTimeout(() => this.#settle(), SETTLE_MS).unref();
  }

  /** Gives the limiters the file's numbers as their own, for the metrics, and since a call without a view is quicker. */
  #settle(): void {
    for (const applied of this.#threads?.isFollower ? [] : this.version.limits) {
      const [{ local }, wanted] = [applied.opened, applied.ownLimits];
      const { limit, capacity } = local.limits();
      if (limit !== wanted.limit || capacity !== wanted.capacity) local.update(wanted);
    }
    this.#tidy();
  }

  #tidy(): void {
    this.#stock.tidy(this.#inUse);
  }

  get #inUse(): Opened[] {
    return this.version.limits.map(({ opened }) => opened);
  }

  close(): Promise<void> {
    if (this.#closing !== undefined) return this.#closing;
    this.#version = undefined;
    this.#changes++;
    clearTimeout(this.#settleTimer);
    this.#stopWatching?.();
    this.#threads?.close();
    this.#closing = this.#stock.close();
    return this.#closing;
  }
}
