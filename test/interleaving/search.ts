// Looks for a schedule that breaks a scenario: all those within a bound on preemptions, or some drawn from a seed.
import { seededRandom } from '../seeded.js';
import type { Build } from './build.js';
import { type Call, parseCall } from './calls.js';
import { Checker } from './checker.js';
import {
  CALL_START,
  type CallRecord,
  Execution,
  NOBODY,
  type Point,
  type Scheduler,
  type Switch,
} from './execution.js';
import { checkStructure } from './structure.js';
import { type EngineName, type Scenario, World } from './world.js';

/** Callers take their engines from the list in turn. */
export const ENGINES = { wasm: ['wasm'], js: ['js'], mixed: ['js', 'wasm'] } satisfies Record<string, EngineName[]>;
export type Engines = keyof typeof ENGINES;

export class Violation extends Error {
  readonly schedule: string;

  constructor(title: string, cause: unknown, { history, switches }: Execution) {
    const schedule = switches.map(({ step, to, stops }) => `${step}${stops ? 'x' : '>'}${to}`).join(',');
    const replay = `INTERLEAVING_REPLAY='${schedule}' npx vitest run test/interleaving -t '${title}$'`;
    super([(cause as Error).message, ...history.map(describeCall), `Replay: ${replay}`].join('\n'), { cause });
    this.schedule = schedule;
  }
}

function describeCall({ threadId, call, start, end, answer = 'no answer', evictions }: CallRecord): string {
  return `  caller ${threadId}, from ${start} to ${end}: ${call.text} -> ${answer}${evictions ? ' (evicted a key)' : ''}`;
}

function parseSchedule(schedule: string): Switch[] {
  const switches = [...schedule.matchAll(/(\d+)([x>])(-?\d+)/g)];
  return switches.map(([, step, sign, to]) => ({ step: Number(step), to: Number(to), stops: sign === 'x' }));
}

function following(plan: Switch[], onLaterPoint?: (point: Point) => void): Scheduler {
  let next = 0;
  return (point) => {
    if (next < plan.length) return plan[next].step === point.step ? plan[next++] : undefined;
    onLaterPoint?.(point);
    return undefined;
  };
}

function members(bits: number): number[] {
  return [0, 1, 2, 3].filter((threadId) => (bits >> threadId) & 1);
}

export function titleOf(scenario: Scenario, engines: Engines): string {
  return `${scenario.name}, ${scenario.kind}, ${engines}`;
}

export class Search {
  readonly world: World;
  schedules = 0;
  readonly #title: string;
  readonly #checker: Checker;
  readonly #programs: Call[][];
  readonly #lastCalls: Call[];
  /** For each eight bytes, a bit for each caller that has been seen to use them, and to write them. */
  readonly #users: Uint8Array;
  readonly #writers: Uint8Array;
  #hasLearned = false;

  constructor(build: Build, scenario: Scenario, engines: Engines, title = titleOf(scenario, engines)) {
    this.world = new World(build, scenario, ENGINES[engines]);
    this.#title = title;
    this.#checker = new Checker(build, scenario, this.world.reach);
    this.#programs = scenario.callers.map((calls) => calls.map(parseCall));
    const named = new Set(this.#programs.flat().flatMap((call) => call.keys));
    this.#lastCalls = [...[...named].map((key) => `peek ${key} 0`), ...(scenario.after ?? [])].map(parseCall);
    this.#users = new Uint8Array(this.world.ints.length / 2);
    this.#writers = new Uint8Array(this.world.ints.length / 2);
  }

  get distinctHistories(): number {
    return this.#checker.distinctHistories;
  }

  #run(scheduler: Scheduler): void {
    const execution = new Execution(this.world, this.#programs, (point) => {
      this.#learn(point);
      return scheduler(point);
    });
    this.schedules++;
    try {
      execution.run(this.#lastCalls);
      checkStructure(this.world, execution.stopped);
      if (!this.#checker.accepts(execution.history)) throw new Error('No sequential order gives these answers.');
    } catch (cause) {
      throw new Violation(this.#title, cause, execution);
    }
  }

  #learn({ running, at, bytes, writes }: Point): void {
    if (at === CALL_START) return;
    const bit = 1 << running;
    for (let word = at >> 3; word <= (at + bytes - 1) >> 3; word++) {
      if (((writes ? this.#writers : this.#users)[word] & bit) !== 0) continue;
      this.#users[word] |= bit;
      if (writes) this.#writers[word] |= bit;
      if (this.#writers[word] !== 0 && (this.#users[word] & ~bit) !== 0) this.#hasLearned = true;
    }
  }

  /** A step that no other caller's step conflicts with gives the same result before or after a preemption. */
  #conflicts({ running, at, bytes, writes }: Point): boolean {
    if (at === CALL_START) return true;
    const rivals = writes ? this.#users : this.#writers;
    return ((rivals[at >> 3] | rivals[(at + bytes - 1) >> 3]) & ~(1 << running)) !== 0;
  }

  replay(schedule: string): void {
    this.#run(following(parseSchedule(schedule)));
  }

  /** Tries every schedule with up to this many preemptions, one of which may stop its caller for good. */
  exhaust(preemptions: number): void {
    // Lower bounds go first, so that a failure is a short one. A pass that finds a new conflict may have skipped it.
    for (let bound = 1; bound <= preemptions; bound++) {
      do {
        this.#hasLearned = false;
        this.#extend([], bound);
      } while (this.#hasLearned && bound === preemptions);
    }
  }

  #extend(plan: Switch[], preemptionsLeft: number): void {
    const points: Point[] = [];
    this.#run(following(plan, (point) => (preemptionsLeft > 0 || point.running === NOBODY) && points.push(point)));
    const mayStop = !plan.some((choice) => choice.stops);
    for (const point of points) {
      const { step } = point;
      const others = members(point.others);
      if (point.running === NOBODY) {
        for (const to of others.slice(1)) this.#extend([...plan, { step, to, stops: false }], preemptionsLeft);
        continue;
      }
      if (this.#conflicts(point)) {
        for (const to of others) this.#extend([...plan, { step, to, stops: false }], preemptionsLeft - 1);
      }
      // To stop before a read leaves the same memory as to stop before the next write.
      if (mayStop && point.writes) {
        for (const to of others.length > 0 ? others : [NOBODY]) {
          this.#extend([...plan, { step, to, stops: true }], preemptionsLeft - 1);
        }
      }
    }
  }

  /** Tries schedules with any number of preemptions, from a few in a run to one at almost every step. */
  sample(seed: number, count: number): void {
    const random = seededRandom(seed);
    for (let round = 0; round < count; round++) {
      const stepsPerTurn = 2 << random(5);
      this.#run((point) => {
        const isFree = point.running === NOBODY;
        if (point.others === 0 || !(isFree || (this.#conflicts(point) && random(stepsPerTurn) === 0))) return undefined;
        const others = members(point.others);
        return { step: point.step, to: others[random(others.length)], stops: !isFree && random(64) === 0 };
      });
    }
  }
}
