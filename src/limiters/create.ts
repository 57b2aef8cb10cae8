// Makes limiter objects, from options or from a handle.
import { createRequire } from 'node:module';
import { threadId } from 'node:worker_threads';
import { openClock, parseClock } from '../clock/clock.js';
import { LimiterError } from '../model/errors.js';
import { invalidArgument } from '../model/input.js';
import type { EngineChoice, Kind, Limits } from '../model/spec.js';
import { warnOnce } from '../model/warnings.js';
import { resolveEngine } from '../stores/memory/engine/kernel.js';
import { checkHandle, createHandle, type HandleData } from '../stores/memory/handle.js';
import { MemoryStore } from '../stores/memory/store.js';
import { reportUse } from '../stores/memory/threads/lifeline.js';
import { SharedConcurrencyLimiter } from './concurrency-limiter.js';
import { listStore } from './in-use.js';
import { parseEngine, parseLimiterOptions } from './options.js';
import { SharedRateLimiter } from './rate-limiter.js';
import { findAttached, type LocalLimiter, memoryStoreOf, rememberAttached } from './registry.js';
import { differences, type GivenOptions, givenOptionsOf, otherOptions } from './same-options.js';

/** A limiter that has a name, with the options that it was asked for with. */
export interface Named {
  readonly limiter: LocalLimiter;
  readonly options: GivenOptions;
}

/** Set while the function that `shared` was given runs. That may call another copy of the package, as under Jest. */
const CREATING = Symbol.for('weirgate.creating.1');
const thread = globalThis as { [CREATING]?: { name: string; existing: Named | undefined } | undefined };

/**
 * Runs the function that `shared` was given. Limiters made within it take `name` unless they are given one. With
 * `existing` it only checks that the function asks for the same.
 */
export function runCreate(name: string, create: unknown, existing?: Named): LocalLimiter {
  if (typeof create !== 'function') throw invalidArgument('create', create, 'a function that returns a limiter');
  const outer = thread[CREATING];
  thread[CREATING] = { name, existing };
  let limiter: LocalLimiter;
  try {
    limiter = create();
  } finally {
    thread[CREATING] = outer;
  }
  const store = memoryStoreOf(limiter);
  if (store === undefined) throw invalidArgument('result of create', limiter, 'a rate or concurrency limiter');
  if (existing === undefined || store.id === memoryStoreOf(existing.limiter)?.id) return limiter;
  const changed = differences(existing.options, optionsOf(store.handle));
  if (changed.length > 0) throw otherOptions(name, changed);
  return existing.limiter;
}

/** Gives back a name's limiter. In the thread that made it, `create` must ask for the same. */
export function sameAsBefore(name: string, create: unknown, limiter: LocalLimiter): LocalLimiter {
  const { handle } = memoryStoreOf(limiter) as MemoryStore;
  const isMadeHere = handle.creatorThreadId === threadId && handle.hostFile === undefined;
  if (isMadeHere) runCreate(name, create, { limiter, options: optionsOf(handle) });
  return limiter;
}

export function optionsOf({ spec, firstLimits, clock }: HandleData): GivenOptions {
  return givenOptionsOf(spec, firstLimits as Limits, clock.kind);
}

/** Each limiter reserves address space, and a process has enough for only a few thousand. */
const MANY_LIMITERS = 1000;
let liveLimiters = 0;
const collected = new FinalizationRegistry(() => liveLimiters--);

function countLimiter(store: MemoryStore): void {
  collected.register(store, undefined);
  if (++liveLimiters < MANY_LIMITERS) return;
  const message =
    `This thread has ${MANY_LIMITERS} limiters, and a few thousand exhaust a process's address space. ` +
    'For a limit of each tenant, make one limiter and call limiter.with({ limit }).';
  warnOnce('WEIRGATE_MANY_LIMITERS', '', message);
}

export function limiterOn(store: MemoryStore): LocalLimiter {
  countLimiter(store);
  listStore(store);
  return store.holdsPermits ? new SharedConcurrencyLimiter(store) : new SharedRateLimiter(store);
}

export function createLimiter<Limiter extends LocalLimiter>(kind: Kind, options: unknown): Limiter {
  const creating = thread[CREATING];
  const { spec, limits, clock: clockOption, restore } = parseLimiterOptions(kind, options, creating?.name);
  const clock = parseClock(clockOption);
  // Asking for a shared limiter again must not reserve another's memory each time.
  const existing = creating?.existing;
  const isExisting =
    existing && differences(existing.options, givenOptionsOf(spec, limits, clock.handle.kind)).length === 0;
  if (isExisting) return existing.limiter as Limiter;
  const store = new MemoryStore(createHandle(spec, limits, clock), clock, spec.engine);
  if (restore !== undefined) store.engine.restore(restore);
  return limiterOn(store) as Limiter;
}

type AttachHost = (handle: HandleData, engine: EngineChoice) => LocalLimiter;
let attachHost: AttachHost | undefined;

/** Called by weirgate/host as it loads, so that no other entry point needs its code. */
export function provideAttachHost(attach: AttachHost): void {
  attachHost = attach;
}

function attachHostHandle(handle: HandleData, choice: EngineChoice): LocalLimiter {
  let cause: unknown;
  try {
    if (attachHost === undefined) createRequire(import.meta.url)('weirgate/host');
  } catch (error) {
    cause = error;
  }
  if (attachHost !== undefined) return attachHost(handle, choice);
  const message = "The handle is a host limiter's. Import 'weirgate/host' in this thread before you attach it.";
  throw new LimiterError('ERR_HOST_UNAVAILABLE', message, { cause });
}

export function attachHandle(given: unknown, engineOption: unknown): LocalLimiter {
  const handle = checkHandle(given);
  const choice = engineOption === undefined ? handle.spec.engine : parseEngine(engineOption);
  const known = findAttached(handle.id, resolveEngine(choice, handle.memory));
  if (known !== undefined) return known;
  if (handle.hostFile !== undefined) return attachHostHandle(handle, choice);
  // Before the seat is taken, so that a thread that dies in between leaves none behind.
  reportUse(handle);
  const store = new MemoryStore(handle, openClock(handle.clock), choice);
  // A thread that has been alone notes no turns, and must now look again.
  store.watchers.allChanged();
  const limiter = limiterOn(store);
  rememberAttached(limiter, store);
  return limiter;
}
