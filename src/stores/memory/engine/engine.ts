// One thread's access to one limiter: arguments go into its seat, a kernel runs, results come out of the seat.
// Results last only until the next call.
import { threadId } from 'node:worker_threads';
import * as codes from '../../../../assembly/codes.js';
import * as layout from '../../../../assembly/layout.js';
import { ALGORITHMS, holdsPermits } from '../../../model/algorithms.js';
import type { Clock } from '../../../model/clock.js';
import type { Limits, Spec, View } from '../../../model/spec.js';
import type { ChargeId } from '../../../model/store.js';
import type { Decision, Key, Stats } from '../../../model/types.js';
import { decideInBatches } from './batch.js';
import { clearCounters, readCounter } from './counters.js';
import { jsKernel, type Kernel, type TextKernel, wasmKernel, wasmReadsStrings } from './kernel.js';
import { isShort, KeyStage } from './key-stage.js';
import { type EngineOptions, importsFor } from './requests.js';
import { roomFor } from './room.js';
import { seatAddress, takeSeat } from './seats.js';
import { changeSettings, copySettingsToSeat, type Settings } from './settings.js';
import { restoreSnapshot, snapshotPieces, type Table } from './snapshot.js';
import { bufferOf, isWasmMemory, type Memory, type Views, viewsOf } from './views.js';

export type { EngineOptions };

export interface KeyHash {
  readonly low: number;
  readonly high: number;
}

/** Refunds from whatever counts now, unchecked: for permits, and for a hit whose receipt was not kept. */
export const NO_RECEIPT: ChargeId = { stamp: codes.NO_STAMP, life: 0, position: -Infinity };

const NOT_GIVEN = -1;
/** So long ago that it raises no time. */
const NO_READING_MS = -1e15;
/** See assembly/algorithms/fixed-window.ts. */
const GIVEN_END_MARK = 0.5;
const EPOCHS = layout.EPOCH_LABELS * layout.SWEEP_SLICES;

export class Engine {
  /**
   * Shaped like a `Decision`, and only has to exist. V8 then keeps those fields untyped. Otherwise the first `Infinity`
   * or large number retypes a field, which boxes it for good and can leave the literal on a slow path.
   */
  static readonly decisionShape = {
    allowed: false,
    capacity: null,
    remaining: null,
    retryAfterMs: null,
    resetAfterMs: null,
  };

  readonly views: Views;
  /** The seat, as integers and as floats. */
  readonly ints: Int32Array;
  readonly floats: Float64Array;
  readonly clock: Clock;
  readonly #readingMs: Float64Array;
  readonly #readingNs: BigUint64Array;
  readonly #kernel: Kernel;
  readonly #textKernel: TextKernel | undefined;
  readonly #stage: KeyStage;
  readonly #spec: Spec;
  readonly #seat: number;
  readonly #keepsTime: boolean;
  readonly #drains: boolean;
  readonly #reportFull: () => void;

  constructor(spec: Spec, memory: Memory, clock: Clock, name: 'wasm' | 'js', options: EngineOptions = {}) {
    const buffer = bufferOf(memory);
    const views = viewsOf(buffer);
    const seat = takeSeat(views, options.ownerId ?? threadId, spec.name, options.reserve);
    const seatAt = seatAddress(seat);
    const imports = importsFor(spec, views, seatAt, options);
    imports.refreshSettings();
    this.#reportFull = imports.reportFull;
    this.views = views;
    this.ints = new Int32Array(buffer, seatAt, layout.SEAT_BYTES / 4);
    this.floats = new Float64Array(buffer, seatAt, layout.SEAT_BYTES / 8);
    this.#readingMs = new Float64Array(buffer, seatAt + layout.READING_MS, 1);
    this.#readingNs = new BigUint64Array(buffer, seatAt + layout.READING_NS, 1);
    this.clock = clock;
    const wasm = name === 'wasm' && isWasmMemory(memory) ? wasmKernel(memory, imports) : undefined;
    this.#kernel = wasm ?? jsKernel(views, imports);
    this.#textKernel = wasm && wasmReadsStrings() ? wasm : undefined;
    this.#stage = new KeyStage(buffer, seatAt);
    this.#spec = spec;
    this.#seat = seat;
    this.#keepsTime = !holdsPermits(spec);
    this.#drains = ALGORITHMS[spec.kind].frees === 'evenly';
  }

  #readClock(): void {
    if (this.#keepsTime) this.clock.readInto(this.#readingMs, this.#readingNs);
  }

  /** Checks and stages a key, and returns its form for `run`. */
  stage(key: unknown): number {
    return this.#stage.put(key, 0);
  }

  /** Stages a key by its hash. */
  select(hash: KeyHash): number {
    this.ints[layout.HASH_LOW >> 2] = hash.low;
    this.ints[layout.HASH_HIGH >> 2] = hash.high;
    return codes.HASHED_FORM;
  }

  identify(key: unknown): KeyHash {
    const isText = typeof key === 'string' && isShort(key);
    const form = isText ? this.#textKernel?.identifyText(key, key.length) : undefined;
    if (form === undefined || form === codes.NOT_READ) this.#kernel.identify(this.stage(key));
    return this.lastHash();
  }

  /** Returns the modifier that tells the kernel of it. */
  #stageView(view: View | undefined): number {
    if (view === undefined) return 0;
    const { floats } = this;
    floats[layout.VIEW_LIMIT >> 3] = view.limit ?? NOT_GIVEN;
    floats[layout.VIEW_CAPACITY >> 3] = view.capacity ?? NOT_GIVEN;
    floats[layout.VIEW_RESET_AT >> 3] = Math.ceil((view.resetAtMs ?? NOT_GIVEN) * layout.TICKS_PER_MS) - GIVEN_END_MARK;
    return codes.VIEWED;
  }

  tryAcquire(key: unknown, cost: number, view?: View): boolean {
    if (view !== undefined)
      return (this.runOn(codes.TAKE | codes.LOCKS_OUT | codes.COUNTED, key, cost, view) & codes.PASSED) !== 0;
    // The clock first: reading it waits for all work before it, but later work overlaps with it.
    this.#readClock();
    this.floats[layout.AMOUNT >> 3] = cost;
    if (this.#textKernel !== undefined && typeof key === 'string' && isShort(key)) {
      const verdict = this.#textKernel.tryAcquireText(key, key.length);
      if (verdict !== codes.NOT_READ) return verdict !== 0;
    }
    return this.#kernel.tryAcquire(this.#stage.put(key, 0)) !== 0;
  }

  tryAcquireMany(keys: readonly Key[] | Uint32Array, verdicts: Uint8Array, view?: View): void {
    this.floats[layout.AMOUNT >> 3] = 1;
    this.#readClock();
    decideInBatches(this.#kernel, this.#stage, this, keys, verdicts, this.#stageView(view) !== 0);
  }

  run(verb: number, form: number, amount: number, view?: View): number {
    this.floats[layout.AMOUNT >> 3] = amount;
    this.#readClock();
    return this.#kernel.run(verb | this.#stageView(view), form);
  }

  /** `run` on a key that is not staged. */
  runOn(verb: number, key: unknown, amount: number, view?: View): number {
    this.#readClock();
    this.floats[layout.AMOUNT >> 3] = amount;
    const modified = verb | this.#stageView(view);
    if (this.#textKernel !== undefined && typeof key === 'string' && isShort(key)) {
      const outcome = this.#textKernel.runText(modified, key, key.length);
      if (outcome !== codes.NOT_READ) return outcome;
    }
    return this.#kernel.run(modified, this.stage(key));
  }

  /** `held` is what the charge still amounts to. */
  refund(hash: KeyHash, amount: number, charge: ChargeId, held: number, view?: View): void {
    const form = this.select(hash);
    this.floats[layout.RECEIPT_STAMP >> 3] = charge.stamp;
    this.ints[layout.RECEIPT_LIFE >> 2] = charge.life;
    this.floats[layout.RECEIPT_POSITION >> 3] = charge.position;
    this.floats[layout.RECEIPT_HELD >> 3] = held;
    this.floats[layout.AMOUNT >> 3] = amount;
    // Only a bucket's refund depends on the time. The others go by the latest that any call has read.
    if (this.#drains || charge.stamp === codes.NO_STAMP) this.#readClock();
    else this.#readingMs[0] = NO_READING_MS;
    this.#kernel.run(codes.REFUND | this.#stageView(view), form);
  }

  lastHash(): KeyHash {
    return { low: this.ints[layout.HASH_LOW >> 2], high: this.ints[layout.HASH_HIGH >> 2] };
  }

  lastUsed(): number {
    return this.floats[layout.USED >> 3];
  }

  /** When, on the limiter's clock, the call just refused would pass. */
  lastRetryAtMs(): number {
    return (this.floats[layout.MOMENT >> 3] + this.floats[layout.RETRY_TICKS >> 3]) / layout.TICKS_PER_MS;
  }

  lastCapacity(): number {
    return this.floats[layout.CALL_CAPACITY >> 3];
  }

  lastRemaining(outcome: number): number {
    const room = this.lastCapacity() - this.lastUsed();
    return room > 0 && (outcome & codes.BLOCKED) === 0 ? room : 0;
  }

  lastDecision(outcome: number): Decision {
    return {
      allowed: (outcome & codes.PASSED) !== 0,
      capacity: this.lastCapacity(),
      remaining: this.lastRemaining(outcome),
      retryAfterMs: this.lastWaitMs(layout.RETRY_TICKS),
      resetAfterMs: this.lastWaitMs(layout.REST_TICKS),
    };
  }

  lastWaitMs(field: number): number {
    const ticks = this.floats[field >> 3];
    if (ticks === 0 || !this.#keepsTime) return 0;
    return Math.ceil((this.clock.canGoBack ? ticks + this.#ticksBehind() : ticks) / layout.TICKS_PER_MS);
  }

  /** A clock that was set back must catch up before any wait begins to run. */
  #ticksBehind(): number {
    return this.floats[layout.MOMENT >> 3] - Math.floor(this.floats[layout.READING_MS >> 3] * layout.TICKS_PER_MS);
  }

  /** Counts a decision that the kernel was told not to, since it might have been undone. */
  count(allowed: boolean, isFull = false): void {
    if (isFull) {
      this.floats[layout.FULL_COUNT >> 3] += 1;
      this.#reportFull();
    }
    this.floats[(allowed ? layout.ALLOWED_COUNT : layout.DENIED_COUNT) >> 3] += 1;
  }

  /** Changes with every `update` and `clear`. Reading it brings the seat's settings up to date. */
  settingsVersion(): number {
    const word = this.views.ints[layout.SETTINGS_WORD >> 2];
    if (word !== this.ints[layout.SEEN_SETTINGS >> 2]) copySettingsToSeat(this.views, seatAddress(this.#seat));
    return word;
  }

  limit(): number {
    this.settingsVersion();
    return this.floats[layout.LIMIT >> 3];
  }

  /** As assembly/view.ts works it out. */
  capacity(view?: View): number {
    this.settingsVersion();
    const limit = view?.limit ?? this.floats[layout.LIMIT >> 3];
    const given = view?.capacity ?? this.floats[layout.GIVEN_CAPACITY >> 3];
    return limit === 0 || given === NOT_GIVEN ? limit : given;
  }

  /** As `update` takes them. */
  limits(): Limits {
    const limit = this.limit();
    const given = this.floats[layout.GIVEN_CAPACITY >> 3];
    return { limit, capacity: given === NOT_GIVEN ? undefined : given };
  }

  update(limits: Partial<Limits>): void {
    this.#changeSettings((settings) => ({ ...settings, ...limits }));
  }

  clear(): void {
    this.#changeSettings((settings) => {
      this.#kernel.sweepSlice(settings.epoch % layout.SWEEP_SLICES);
      return { ...settings, epoch: (settings.epoch + 1) % EPOCHS };
    });
    clearCounters(this.views);
  }

  #changeSettings(change: (settings: Settings) => Settings): void {
    this.#readClock();
    this.#kernel.raiseTime();
    changeSettings(this.views, this.#seat, change);
    // Copying them is what makes them begin.
    this.settingsVersion();
  }

  #table(): Table {
    this.#readClock();
    this.#kernel.raiseTime();
    this.settingsVersion();
    const { clock, views, ints, floats } = this;
    return { spec: this.#spec, clock, kernel: this.#kernel, views, ints, floats };
  }

  /** The keys of a rate limiter that are not at rest. Other threads may go on deciding. */
  snapshot(): Uint8Array {
    return new Uint8Array(Buffer.concat([...this.snapshotPieces(Infinity)]));
  }

  snapshotPieces(sliceMs: number): Generator<Uint8Array, number> {
    return snapshotPieces(this.#table(), sliceMs);
  }

  /** Only for a new limiter that no other thread has yet. If it throws, the limiter is to be dropped. */
  restore(bytes: Uint8Array): void {
    restoreSnapshot(this.#table(), bytes);
  }

  countBlockedKeys(): number {
    this.#readClock();
    return this.#kernel.countBlockedKeys();
  }

  stats({ estimate = false }: { estimate?: boolean | undefined } = {}): Stats {
    const { views } = this;
    this.#readClock();
    const keys = Math.round(this.#kernel.countBusyKeys(estimate));
    return {
      allowed: readCounter(views, layout.ALLOWED_COUNT),
      denied: readCounter(views, layout.DENIED_COUNT),
      keys,
      maxKeys: roomFor(this.#spec, this.#kernel, views.ints, keys, estimate),
      evicted: readCounter(views, layout.EVICTED_COUNT),
      full: readCounter(views, layout.FULL_COUNT),
      limit: this.limit(),
      bytes: views.floats.byteLength,
    };
  }
}
