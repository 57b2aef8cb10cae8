// The host limiters of one app, as one thread sees them.
import { basename, dirname, join } from 'node:path';
import { invalidOption, parseName, parseOptions } from '../model/input.js';
import type { Calendar, Kind, Spec } from '../model/spec.js';
import { vacateSeat } from '../stores/memory/engine/seats.js';
import { deploy, warnOfKeptOptions } from '../stores/memory/host/deploy.js';
import { HostFile } from '../stores/memory/host/file.js';
import * as folders from '../stores/memory/host/folders.js';
import { hasHostTier, libc } from '../stores/memory/host/native.js';
import { enter, openDeleted, openExisting, openLimiter } from '../stores/memory/host/open.js';
import { deletedFiles } from '../stores/memory/host/proc.js';
import { type HostStore, ownOptionsOf, startStore, stopKeeping } from '../stores/memory/host/store.js';
import * as tidy from '../stores/memory/host/tidy.js';
import { hostUnavailable, inDirectory, unless } from '../stores/memory/host/unavailable.js';
import { userStateDirectory } from '../stores/memory/saving/files.js';
import { Saver } from '../stores/memory/saving/saver.js';
import { parsePath, StateFolder } from '../stores/memory/saving/state-folder.js';
import type { MemoryStore } from '../stores/memory/store.js';
import { limiterOn, type Named, optionsOf, provideAttachHost, runCreate } from './create.js';
import { type LocalLimiter, memoryStoreOf, rememberAttached } from './registry.js';

export type HostListing = {
  name: string;
  algorithm: Kind;
  /** 0 for a concurrency limiter. With a calendar, the usual length of its period. */
  windowMs: number;
  calendar: Calendar | undefined;
  /** Whether any process has it open. */
  isOpen: boolean;
  /** When it was last saved to disk. */
  savedAt: Date | undefined;
};

/** A limiter that a policy has open. With `deletes`, the last to give it back deletes its file. */
export interface Borrowed {
  readonly limiter: LocalLimiter;
  giveBack(deletes: boolean): void;
}

/** On the result of `host`. Registered, so that a second copy of the package finds it too. */
export const BORROW = Symbol.for('weirgate.borrow.1');
export type Borrow = (name: string, create: () => LocalLimiter) => Borrowed;

/** How many policies have each file. One that code has opened too is never given back. */
const borrowers = new WeakMap<HostFile, number>();

/** By rule folder. They stay open for as long as the thread runs, so that no permit or lock goes with a collection. */
const opened = new Map<string, HostStore & { limiter: LocalLimiter }>();

/** By app folder and name: what this thread's code has asked for. Only another process can ask otherwise. */
const named = new Map<string, Named & { file: HostFile }>();

/** Held for as long as its file is open, so that attaching again finds it and takes no further seat. */
const limiters = new WeakMap<MemoryStore, LocalLimiter>();

function limiterFor(hosted: HostStore, savedIn?: string): LocalLimiter {
  const limiter = limiterOn(startStore(hosted, savedIn).store);
  limiters.set(hosted.store, limiter);
  rememberAttached(limiter, hosted.store);
  return limiter;
}

function keepOpen(ruleFolder: string, hosted: HostStore, savedIn?: string): LocalLimiter {
  const limiter = limiterFor(hosted, savedIn);
  opened.set(ruleFolder, { ...hosted, limiter });
  return limiter;
}

provideAttachHost(({ hostFile = '', spec, clock }, engine) => {
  const ruleFolder = dirname(dirname(hostFile));
  const own = { ...ownOptionsOf(spec), engine };
  const open = () => enter(HostFile.open(hostFile), own, clock);
  const hosted = inDirectory(ruleFolder, () => unless(['ENOENT'], open) ?? openDeleted(ruleFolder, own, clock));
  if (hosted?.file.path !== hostFile)
    throw hostUnavailable(`The handle's file ${JSON.stringify(hostFile)} has been removed`);
  borrowers.set(hosted.file, Infinity);
  return opened.has(ruleFolder) ? limiterFor(hosted) : keepOpen(ruleFolder, hosted);
});

export function checkClock(model: MemoryStore): MemoryStore {
  if (model.clock.handle.kind !== 'manual') return model;
  throw invalidOption('clock', 'manualClock()', "'precise' or 'coarse': a host limiter's time is the machine's");
}

function defaultDirectory(): string {
  return hasHostTier() ? `/dev/shm/weirgate-${process.geteuid?.()}` : join(userStateDirectory(), 'weirgate-running');
}

export class HostApp {
  readonly name: string;
  readonly folder: string;
  readonly state: StateFolder;

  constructor(name: unknown, options: unknown) {
    this.name = parseName(name, 'ERR_INVALID_ARGUMENT');
    const given = parseOptions('host', options, ['directory', 'stateDirectory']);
    const directory = given.directory === undefined ? defaultDirectory() : parsePath('directory', given.directory);
    this.folder = join(directory, folders.folderNameOf(this.name));
    this.state = new StateFolder(this.name, directory, given.stateDirectory);
  }

  #ruleNameOf(name: string, spec: Spec): string {
    const saved = this.state.ruleNames(name);
    return folders.ruleNameAmong(name, spec, () => {
      const live = tidy.ruleFoldersOf(this.folder, name);
      return new Map([
        ...saved.map((ruleName) => [ruleName, () => this.state.calendarOf(ruleName)] as const),
        ...live.map((folder) => [basename(folder), () => tidy.calendarOf(folder)] as const),
      ]);
    });
  }

  #inFolder<T>(work: () => T): T {
    libc();
    return inDirectory(dirname(this.folder), work);
  }

  shared<Limiter extends LocalLimiter>(name: string, create: () => Limiter): Limiter {
    parseName(name, 'ERR_INVALID_ARGUMENT');
    const id = JSON.stringify([this.folder, name]);
    const known = named.get(id);
    if (known?.file.isClosed === false) {
      runCreate(name, create, known);
      return known.limiter as Limiter;
    }
    const model = checkClock(memoryStoreOf(runCreate(name, create)) as MemoryStore);
    const { limiter, file } = this.#open(name, model, true);
    named.set(id, { limiter, file, options: optionsOf(model.handle) });
    borrowers.set(file, Infinity);
    return limiter as Limiter;
  }

  /** As `shared`, for as long as it is needed, and whatever numbers this thread has opened it with before. */
  borrow(name: string, create: () => LocalLimiter): Borrowed {
    const hosted = this.#open(name, memoryStoreOf(runCreate(name, create)) as MemoryStore, false);
    const { limiter, file } = hosted;
    const count = (change: number) => borrowers.set(file, (borrowers.get(file) ?? 0) + change).get(file);
    count(1);
    return { limiter, giveBack: (deletes) => void (count(-1) === 0 && letGo(hosted, deletes)) };
  }

  #open(name: string, model: MemoryStore, deploysAgain: boolean): HostStore & { limiter: LocalLimiter } {
    return this.#inFolder(() => {
      const ruleName = this.#ruleNameOf(name, model.spec);
      const ruleFolder = join(this.folder, ruleName);
      const setUpSaving = this.state.prepare(ruleName, model);
      const open = opened.get(ruleFolder);
      tidy.tidyAround(ruleFolder, name);
      // It is open already if this thread has attached its handle.
      if (open?.file.isLost === false) {
        if (deploysAgain) deploy(open, model.limits());
        warnOfKeptOptions(open.file, model);
      } else {
        const hosted = openLimiter(ruleFolder, name, model, () => this.state.find(ruleName));
        keepOpen(ruleFolder, hosted, setUpSaving(hosted.store) ?? '');
      }
      return opened.get(ruleFolder) as HostStore & { limiter: LocalLimiter };
    });
  }

  list(): HostListing[] {
    return this.#inFolder(() => tidy.listLimiters(this.folder)).map(({ name, spec, isOpen, savedAtMs }) => ({
      name,
      algorithm: spec.kind,
      windowMs: spec.windowMs,
      calendar: spec.calendar,
      isOpen,
      savedAt: savedAtMs === undefined ? undefined : new Date(savedAtMs),
    }));
  }

  /**
   * Opens the limiter that the name means now, as it is, and only for the length of `work`, so that looking never
   * holds up a full stop. Undefined if there is none.
   */
  visit<T>(name: string, work: (store: MemoryStore) => T): T | undefined {
    const hosted = this.#inFolder(() => {
      const ruleFolder = tidy.listLimiters(this.folder, name).at(0)?.ruleFolder;
      return ruleFolder === undefined ? undefined : openExisting(ruleFolder);
    });
    if (hosted === undefined) return undefined;
    const mark = hosted.store.saving.mark(false);
    try {
      return work(hosted.store);
    } finally {
      const { folder } = hosted.store.saving;
      // With the app stopped, nobody else would save what the work has changed.
      if (folder !== undefined && hosted.store.saving.mark(false) !== mark)
        new Saver(hosted.store, folder, hosted.file).stop();
      vacateSeat(hosted.file.views, hosted.processes.ownerId);
      hosted.file.close();
    }
  }

  remove(name?: string): string[] {
    if (name !== undefined) parseName(name, 'ERR_INVALID_ARGUMENT');
    return this.#inFolder(() => {
      const removed = tidy.ruleFoldersOf(this.folder, name).flatMap((ruleFolder) => removeRule(ruleFolder) ?? []);
      this.state.remove(name, (ruleName) => isLive(join(this.folder, ruleName)));
      tidy.deleteLeftovers(this.folder, this.folder);
      folders.deleteIfEmpty(this.folder);
      return [...new Set(removed)];
    });
  }
}

function letGo({ store, file, processes }: HostStore, deletes: boolean): void {
  if (file.isClosed) return;
  const ruleFolder = dirname(dirname(file.path));
  store.close();
  if (store.saving.folder !== undefined) new Saver(store, store.saving.folder, file).stop();
  if (deletes && tidy.removeIfUnused(file)) folders.deleteIfEmpty(ruleFolder);
  if (opened.get(ruleFolder)?.file === file) opened.delete(ruleFolder);
  store.isGone = true;
  stopKeeping(store);
  vacateSeat(file.views, processes.ownerId);
  file.close({ keepsMemory: true });
}

/** A limiter that this thread has closed does not count as open. */
function removeRule(ruleFolder: string): string | undefined {
  const own = opened.get(ruleFolder);
  if (own === undefined || own.file.isLost) return tidy.removeRule(ruleFolder);
  if (!own.store.isClosed || !tidy.removeIfUnused(own.file)) return undefined;
  opened.delete(ruleFolder);
  own.file.close({ keepsMemory: true });
  return own.file.description.name;
}

function isLive(ruleFolder: string): boolean {
  const isDeletedOne = (path: string) => dirname(dirname(path)) === ruleFolder;
  return folders.entriesOf(ruleFolder).length > 0 || !deletedFiles(isDeletedOne).next().done;
}
