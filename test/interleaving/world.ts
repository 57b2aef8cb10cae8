// One limiter with its callers, set up for a scenario, which can be put back to the start in a few microseconds.
import { createHash } from 'node:crypto';
import { RESET, TAKE } from '../../assembly/codes.js';
import * as layout from '../../assembly/layout.js';
import type { Clock } from '../../src/model/clock.js';
import type { Kind } from '../../src/model/spec.js';
import type { Engine, KeyHash } from '../../src/stores/memory/engine/engine.js';
import type { Build } from './build.js';
import { type Router, routedBy } from './bus.js';
import { type Call, type Caller, parseCall, perform } from './calls.js';

const { SEATS, SEAT_BYTES } = layout;
/** The name of the key that a call with no key uses. Its hash cannot be chosen. */
const NO_KEY = 'none';
const START_MS = 1_700_000_000_000;

export type EngineName = 'wasm' | 'js';

export interface Scenario {
  name: string;
  kind: Kind;
  options: Record<string, unknown>;
  /** Calls made first, one by one. '1: consume a' is made by caller 1, and one with no number by the observer. */
  before?: string[];
  /** The calls of each caller. The paths of all keys begin in the first row, but for those named like 'k@'. */
  callers: string[][];
  /** The observer's calls at the end, besides a look at each key. */
  after?: string[];
  /** The callers have no spare records yet, and look at all the used ones before they take a new one. */
  isCold?: boolean;
  /** Changes the memory before any call is made. */
  prepare?: ((ints: Int32Array) => void) | undefined;
}

interface ChosenKey {
  id: number | undefined;
  hash: KeyHash;
}

/** A thread's first insertion does that, in many steps that most races have no use for. */
function takeSpares(engine: Engine): void {
  for (const verb of [TAKE, RESET]) engine.run(verb, engine.stage('first'), 1);
}

export class World {
  nowMs = START_MS;
  /** The time that the running call read from the clock when it began. */
  readingMs = START_MS;
  readonly ints: Int32Array;
  readonly words: BigInt64Array;
  readonly holdsPermits: boolean;
  readonly evicts: boolean;
  readonly keyNames: string[];
  ownCapacities = new Map<string, number | undefined>();
  /** The scenario's callers, and last the observer, who calls before and after them. */
  callers: Caller[];
  readonly #build: Build;
  readonly #engineNames: EngineName[];
  readonly #engines: Record<EngineName, Engine>[];
  readonly #keys = new Map<string, ChosenKey>();
  /** Pairs of an index and what it held. */
  readonly #journal: number[] = [];
  readonly #seatsEnd: number;
  readonly #start: { nowMs: number; callers: Caller[]; seats: Int32Array; ownCapacities: World['ownCapacities'] };

  constructor(build: Build, scenario: Scenario, engineNames: EngineName[]) {
    const { spec, limits } = build.parseLimiterOptions(scenario.kind, scenario.options, undefined);
    const { memory } = build.createMemory(spec, limits, START_MS);
    const buffer = build.bufferOf(memory);
    // With a fixed secret a schedule replays.
    const secret = createHash('shake256', { outputLength: layout.SECRET_BYTES }).digest();
    new Uint8Array(buffer).set(secret, layout.SECRET);
    const clock = {
      canGoBack: false,
      readInto: (ms: Float64Array) => {
        ms[0] = this.readingMs;
      },
    } as unknown as Clock;

    this.#build = build;
    this.#engineNames = engineNames;
    this.ints = new Int32Array(buffer);
    scenario.prepare?.(this.ints);
    this.words = new BigInt64Array(buffer);
    this.holdsPermits = scenario.kind === 'concurrency';
    this.evicts = spec.evicts && !this.holdsPermits;
    this.callers = [...scenario.callers, []].map((_, threadId) => ({ threadId, seat: threadId, holdings: new Map() }));
    this.#seatsEnd = SEATS + this.callers.length * SEAT_BYTES;
    this.#engines = this.callers.map(({ threadId }) => {
      const open = (name: EngineName) => new build.Engine(spec, memory, clock, name, { ownerId: threadId });
      return { wasm: open('wasm'), js: open('js') };
    });
    if (!scenario.isCold) for (const { wasm } of this.#engines) takeSpares(wasm);
    scenario.callers.forEach(([first], threadId) => {
      if (first !== 'join') return;
      this.vacate(threadId);
      this.callers[threadId].seat = undefined;
    });

    const before = (scenario.before ?? []).map((line) => line.split(': ').reverse());
    const texts = [...before.map(([text]) => text), ...scenario.callers.flat(), ...(scenario.after ?? [])];
    this.keyNames = [...new Set(texts.flatMap((text) => parseCall(text).keys))];
    this.#chooseKeys();
    for (const [text, threadId = this.observer] of before) this.call(Number(threadId), parseCall(text));
    if (scenario.isCold) this.#lookAtAllChunks();
    this.#journal.length = 0;
    this.#start = {
      nowMs: this.nowMs,
      callers: this.callers,
      ownCapacities: this.ownCapacities,
      seats: this.ints.slice(SEATS >> 2, this.#seatsEnd >> 2),
    };
    this.rewind();
  }

  get observer(): number {
    return this.callers.length - 1;
  }

  /** How many cells a new key may choose from. */
  get reach(): number {
    this.#engines[0].js.identify(0);
    const { END_OF_PATH, newKeysStepAfter } = this.#build;
    const tables = 1 + this.ints[layout.LATER_TABLE_COUNT >> 2];
    let rows = 0;
    for (let step = 0; step !== END_OF_PATH; step = newKeysStepAfter(step, tables)) rows++;
    return rows * layout.CELLS_PER_ROW;
  }

  #lookAtAllChunks(): void {
    for (let pool = layout.RECORD_POOL; pool < layout.BLANK; pool += layout.POOL_BYTES) {
      this.ints[(pool + layout.POOL_LOOKS) >> 2] = 32;
    }
  }

  #chooseKeys(): void {
    let id = 0;
    for (const name of this.keyNames) {
      if (name === NO_KEY) this.#keys.set(name, { id: undefined, hash: this.#engines[0].js.identify(undefined) });
      while (!this.#keys.has(name)) {
        const hash = this.#engines[0].js.identify(++id);
        if (name.endsWith('@') || this.#build.firstRow() === layout.ROWS) this.#keys.set(name, { id, hash });
      }
    }
  }

  key(name: string): ChosenKey {
    const key = this.#keys.get(name);
    if (key === undefined) throw new Error(`Unknown key: ${name}`);
    return key;
  }

  engineOf({ threadId, seat = threadId }: Caller): Engine {
    return this.#engines[seat][this.#engineNames[threadId % this.#engineNames.length]];
  }

  vacate(threadId: number): void {
    this.#build.vacateSeat(this.#engines[0].js.views, threadId);
  }

  join(caller: Caller): void {
    caller.seat = this.#build.takeSeat(this.#engines[0].js.views, caller.threadId, 'test');
  }

  /** Notes what a write is about to replace. */
  readonly record: Router = (at, bytes, writes) => {
    if (writes && (at < SEATS || at >= this.#seatsEnd)) {
      for (let index = at >> 2; index < (at + bytes) >> 2; index++) this.#journal.push(index, this.ints[index]);
    }
    return at;
  };

  /** Makes a call with nothing else going on. */
  call(threadId: number, call: Call, router = this.record): string {
    this.readingMs = this.nowMs;
    return routedBy(router, () => perform(this, this.callers[threadId], call));
  }

  rewind(): void {
    const journal = this.#journal;
    for (let entry = journal.length - 2; entry >= 0; entry -= 2) this.ints[journal[entry]] = journal[entry + 1];
    journal.length = 0;
    this.ints.set(this.#start.seats, SEATS >> 2);
    this.nowMs = this.#start.nowMs;
    this.ownCapacities = new Map(this.#start.ownCapacities);
    this.callers = this.#start.callers.map((caller) => ({ ...caller, holdings: new Map(caller.holdings) }));
  }
}
