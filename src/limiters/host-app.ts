// The host limiters of one app, as one thread sees them.
import { dirname, join, resolve } from 'node:path';
import { invalidOption, parseName, parseOptions } from '../model/input.js';
import type { Calendar, Kind } from '../model/spec.js';
import { vacateSeat } from '../stores/memory/engine/seats.js';
import { deploy, warnOfKeptOptions } from '../stores/memory/host/deploy.js';
import { HostFile } from '../stores/memory/host/file.js';
import * as folders from '../stores/memory/host/folders.js';
import { libc } from '../stores/memory/host/native.js';
import { enter, openExisting, openLimiter } from '../stores/memory/host/open.js';
import { type HostStore, ownOptionsOf, startStore } from '../stores/memory/host/store.js';
import * as tidy from '../stores/memory/host/tidy.js';
import { hostUnavailable, inDirectory, unless } from '../stores/memory/host/unavailable.js';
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
};

/** By rule folder. They stay open for as long as the thread runs, so that no permit or lock goes with a collection. */
const opened = new Map<string, HostStore & { limiter: LocalLimiter }>();

/** By app folder and name: what this thread's code has asked for. Only another process can ask otherwise. */
const named = new Map<string, Named & { file: HostFile }>();

/** Held for as long as its file is open, so that attaching again finds it and takes no further seat. */
const limiters = new WeakMap<MemoryStore, LocalLimiter>();

function limiterFor(hosted: HostStore): LocalLimiter {
  const limiter = limiterOn(startStore(hosted).store);
  limiters.set(hosted.store, limiter);
  rememberAttached(limiter, hosted.store);
  return limiter;
}

function keepOpen(ruleFolder: string, hosted: HostStore): LocalLimiter {
  const limiter = limiterFor(hosted);
  opened.set(ruleFolder, { ...hosted, limiter });
  return limiter;
}

provideAttachHost(({ hostFile = '', spec, clock }, engine) => {
  const ruleFolder = dirname(dirname(hostFile));
  const open = () => enter(HostFile.open(hostFile), { ...ownOptionsOf(spec), engine }, clock);
  const hosted = inDirectory(ruleFolder, () => unless(['ENOENT'], open));
  if (hosted === undefined) throw hostUnavailable(`The handle's file ${JSON.stringify(hostFile)} has been removed`);
  return opened.has(ruleFolder) ? limiterFor(hosted) : keepOpen(ruleFolder, hosted);
});

function modelOf(name: string, create: unknown): MemoryStore {
  const model = memoryStoreOf(runCreate(name, create)) as MemoryStore;
  if (model.clock.handle.kind !== 'manual') return model;
  throw invalidOption('clock', 'manualClock()', "'precise' or 'coarse': a host limiter's time is the machine's");
}

export class HostApp {
  readonly name: string;
  readonly folder: string;

  constructor(name: unknown, options: unknown) {
    this.name = parseName(name, 'ERR_INVALID_ARGUMENT');
    const { directory = folders.defaultDirectory() } = parseOptions('host', options, ['directory']);
    if (typeof directory !== 'string' || directory === '' || directory.includes('\0')) {
      throw invalidOption('directory', directory, 'the path of a directory');
    }
    this.folder = join(resolve(directory), folders.folderNameOf(this.name));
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
    const model = modelOf(name, create);
    const ruleFolder = join(this.folder, folders.ruleFolderNameOf(name, model.spec));
    return this.#inFolder(() => {
      const open = opened.get(ruleFolder);
      tidy.tidyAround(ruleFolder, name);
      // It is open already if this thread has attached its handle.
      if (open?.file.isLost === false) {
        deploy(open, model.limits());
        warnOfKeptOptions(open.file, model);
      } else keepOpen(ruleFolder, openLimiter(ruleFolder, name, model));
      const { limiter, file } = opened.get(ruleFolder) as HostStore & { limiter: Limiter };
      named.set(id, { limiter, file, options: optionsOf(model.handle) });
      return limiter;
    });
  }

  list(): HostListing[] {
    return this.#inFolder(() => tidy.listLimiters(this.folder)).map(({ name, spec, isOpen }) => ({
      name,
      algorithm: spec.kind,
      windowMs: spec.windowMs,
      calendar: spec.calendar,
      isOpen,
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
    try {
      return work(hosted.store);
    } finally {
      vacateSeat(hosted.file.views, hosted.processes.ownerId);
      hosted.file.close();
    }
  }

  remove(name?: string): string[] {
    if (name !== undefined) parseName(name, 'ERR_INVALID_ARGUMENT');
    return this.#inFolder(() => {
      const removed = tidy.ruleFoldersOf(this.folder, name).flatMap((ruleFolder) => removeRule(ruleFolder) ?? []);
      tidy.deleteLeftovers(this.folder, this.folder);
      folders.deleteIfEmpty(this.folder);
      return [...new Set(removed)];
    });
  }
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
