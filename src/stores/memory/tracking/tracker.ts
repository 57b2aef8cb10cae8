// `track`: one thread's side of the record of who is denied and blocked. Its methods use the engine, so they come
// after a call's results have been read.
import { BLOCKED, DESCRIBED, DRY, TAKE } from '../../../../assembly/codes.js';
import { EXTRA_AT, HAS_LOCKED_OUT } from '../../../../assembly/layout.js';
import { MAX_COUNT } from '../../../model/input.js';
import type { View } from '../../../model/spec.js';
import type { BlockedKeys, Key, TrackedKey } from '../../../model/types.js';
import type { Engine, KeyHash } from '../engine/engine.js';
import { TRACKING_BYTES } from './area.js';
import { Blocks } from './blocks.js';
import { Denials } from './denials.js';
import { idOf, Labels } from './labels.js';
import { Sampler } from './sampler.js';

/** Under these numbers nothing but a block makes a call wait. */
const UNLIMITED: View = { limit: MAX_COUNT, capacity: MAX_COUNT, resetAtMs: undefined };

export function blockedForMsOf(engine: Engine, hash: KeyHash): number {
  const outcome = engine.run(TAKE | DESCRIBED | DRY, engine.select(hash), 0, UNLIMITED);
  return (outcome & BLOCKED) === 0 ? 0 : engine.lastDecision(outcome).retryAfterMs;
}

export class Tracker {
  readonly #engine: Engine;
  readonly #seat: Int32Array;
  readonly #canBlock: boolean;
  readonly #bytes: Uint8Array;
  readonly #sampler = new Sampler();
  readonly #denials: Denials;
  readonly #blocks: Blocks;

  constructor(engine: Engine, canBlock: boolean) {
    const { ints } = engine.views;
    const area = { buffer: ints.buffer as SharedArrayBuffer, at: ints[EXTRA_AT >> 2] };
    const labels = new Labels(area, (key) => engine.identify(key));
    this.#engine = engine;
    this.#seat = engine.ints;
    this.#canBlock = canBlock;
    this.#bytes = new Uint8Array(area.buffer, area.at, TRACKING_BYTES);
    this.#denials = new Denials(area, labels);
    this.#blocks = new Blocks(area, labels);
  }

  noteDenial(key: Key | undefined): void {
    this.countDenial(key);
    this.noteLockout(key);
  }

  countDenial(key: Key | undefined): void {
    if (--this.#sampler.left === 0) this.#record(key);
  }

  /** After each denial that may have begun a `blockFor` lockout. These are never sampled. */
  noteLockout(key: Key | undefined): void {
    if (this.#takeLockout()) this.noteBlock(key);
  }

  noteBatch(keys: ArrayLike<Key>, verdicts: Uint8Array): void {
    const hasLockedOut = this.#takeLockout();
    for (let index = 0; index < keys.length; index++) {
      if (verdicts[index] !== 0) continue;
      this.countDenial(keys[index]);
      if (hasLockedOut) this.noteBlock(keys[index]);
    }
  }

  #takeLockout(): boolean {
    if (this.#seat[HAS_LOCKED_OUT >> 2] === 0) return false;
    this.#seat[HAS_LOCKED_OUT >> 2] = 0;
    return true;
  }

  #record(key: Key | undefined): void {
    const nowMs = this.#engine.clock.nowMs();
    const hash = this.#engine.identify(key);
    this.#denials.add(key, hash, this.#sampler.sample(nowMs), nowMs);
    // Gives its text to a block that came from a snapshot, or whose writer was killed.
    this.noteBlock(key, hash);
  }

  noteBlock(key: Key | undefined, hash = this.#engine.identify(key)): void {
    const blockedForMs = this.#blockedHereForMs(hash);
    if (blockedForMs === 0) return;
    const nowMs = this.#engine.clock.nowMs();
    this.#blocks.note(key, hash, false, Math.ceil(nowMs) + blockedForMs, nowMs);
  }

  noteReset(hash: KeyHash): void {
    this.#blocks.forget(hash, false);
  }

  /** What a reply of Redis says of its key. */
  noteReply(subject: KeyHash & { key: Key | undefined }, blockedForMs: number, isReset: boolean): void {
    if (isReset) this.#blocks.forgetUnlisted(subject);
    if (blockedForMs <= 0) this.#blocks.forget(subject, true);
    else {
      const nowMs = this.#engine.clock.nowMs();
      this.#blocks.note(subject.key, subject, true, Math.floor(nowMs + blockedForMs), nowMs);
    }
  }

  #blockedHereForMs(hash: KeyHash): number {
    return this.#canBlock ? blockedForMsOf(this.#engine, hash) : 0;
  }

  #blockedForMs(hash: KeyHash): number {
    const inRedisMs = Math.ceil(this.#blocks.endInRedisMs(hash) - this.#engine.clock.nowMs());
    return Math.max(this.#blockedHereForMs(hash), inRedisMs);
  }

  top(count: number): TrackedKey[] {
    const most = this.#denials.list(this.#engine.clock.nowMs()).slice(0, count);
    return most.map(({ name, hash, denied }) => ({ ...name, denied, blockedForMs: this.#blockedForMs(hash) }));
  }

  blocked(): BlockedKeys {
    const nowMs = this.#engine.clock.nowMs();
    const denials = new Map(this.#denials.list(nowMs).map(({ hash, denied }) => [idOf(hash), denied]));
    const noted = [...new Map(this.#blocks.list(nowMs).map((block) => [idOf(block.hash), block])).values()];
    // Before the scan, so that a block that ends in between is not taken for one that was left out.
    const listedHere = noted.filter(({ hash }) => this.#blockedHereForMs(hash) > 0).length;
    const omittedHere = Math.max(0, this.#engine.countBlockedKeys() - listedHere);
    const keys = noted
      .map(({ name, hash }) => ({
        ...name,
        denied: denials.get(idOf(hash)) ?? 0,
        blockedForMs: this.#blockedForMs(hash),
      }))
      .filter(({ blockedForMs }) => blockedForMs > 0)
      .sort((a, b) => b.blockedForMs - a.blockedForMs);
    return { keys, omitted: omittedHere + this.#blocks.unlistedInRedis(noted, nowMs) };
  }

  clear(): void {
    this.#bytes.fill(0);
    this.#sampler.restart();
  }
}
