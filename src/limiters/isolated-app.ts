// What stands in for a host's app after `isolateHosts`: the same methods, on limiters in this process.
import { getEnvironmentData } from 'node:worker_threads';
import { parseName } from '../model/input.js';
import { passToWorkers } from '../model/runtime.js';
import type { MemoryStore } from '../stores/memory/store.js';
import { attachHandle, optionsOf, runCreate, sameAsBefore } from './create.js';
import type { Borrowed, HostListing } from './host-app.js';
import { type LocalLimiter, memoryStoreOf } from './registry.js';
import { differences, otherOptions } from './same-options.js';

const IS_ISOLATED = 'weirgate:isolates-hosts';

export function startIsolating(): void {
  passToWorkers(IS_ISOLATED, true);
}

export function isIsolating(): boolean {
  return getEnvironmentData(IS_ISOLATED) === true;
}

/** By app folder. It holds them, as a host holds its own for as long as the thread runs. */
const limitersOfApps = new Map<string, Map<string, LocalLimiter>>();

export class IsolatedApp {
  readonly #folder: string;
  readonly #byName: Map<string, LocalLimiter>;

  /** The folder only tells apps apart. */
  constructor(folder: string) {
    this.#folder = folder;
    this.#byName = limitersOfApps.get(folder) ?? new Map();
    limitersOfApps.set(folder, this.#byName);
  }

  #environmentKey(name: string): string {
    return `weirgate:isolated:${JSON.stringify([this.#folder, name])}`;
  }

  #stores(): [string, MemoryStore][] {
    return [...this.#byName].map(([name, limiter]) => [name, memoryStoreOf(limiter) as MemoryStore]);
  }

  protected create(name: string, create: unknown): LocalLimiter {
    return runCreate(name, create);
  }

  shared<Limiter extends LocalLimiter>(name: string, create: () => Limiter): Limiter {
    parseName(name, 'ERR_INVALID_ARGUMENT');
    let limiter = this.#byName.get(name);
    if (limiter === undefined) {
      const inherited = getEnvironmentData(this.#environmentKey(name));
      limiter = inherited === undefined ? this.create(name, create) : attachHandle(inherited, undefined);
      passToWorkers(this.#environmentKey(name), limiter.share());
      this.#byName.set(name, limiter);
      if (inherited === undefined) return limiter as Limiter;
    }
    return sameAsBefore(name, create, limiter) as Limiter;
  }

  /** It keeps its limiters for as long as the thread runs, and the borrower brings the numbers. */
  borrow(name: string, create: () => LocalLimiter): Borrowed {
    const inherited = getEnvironmentData(this.#environmentKey(name));
    const known = this.#byName.get(name) ?? (inherited === undefined ? undefined : attachHandle(inherited, undefined));
    if (known === undefined) return { limiter: this.shared(name, create), giveBack() {} };
    const [own, wanted] = [known, runCreate(name, create)].map((each) =>
      optionsOf((memoryStoreOf(each) as MemoryStore).handle),
    );
    const changed = differences(own, wanted).filter((option) => !['limit', 'capacity', 'maxLimit'].includes(option));
    if (changed.length > 0) throw otherOptions(name, changed);
    return { limiter: known, giveBack() {} };
  }

  list(): HostListing[] {
    return this.#stores().map(([name, { spec, isClosed, saving }]) => ({
      name,
      algorithm: spec.kind,
      windowMs: spec.windowMs,
      calendar: spec.calendar,
      isOpen: !isClosed,
      savedAt: saving.savedAtMs === undefined ? undefined : new Date(saving.savedAtMs),
    }));
  }

  remove(name?: string): string[] {
    if (name !== undefined) parseName(name, 'ERR_INVALID_ARGUMENT');
    const removed = this.list().flatMap((each) => (each.isOpen || each.name !== (name ?? each.name) ? [] : each.name));
    for (const each of removed) {
      this.#byName.delete(each);
      passToWorkers(this.#environmentKey(each), undefined);
    }
    return removed;
  }
}
