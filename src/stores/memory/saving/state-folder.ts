// Where an app's limiters are saved, and what an opener does with what it finds there.
import { readFileSync, rmSync, statSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { wallMs } from '../../../clock/timers.js';
import { fromBooleanText, invalidOption } from '../../../model/input.js';
import type { Calendar } from '../../../model/spec.js';
import { headingOf } from '../engine/snapshot-format.js';
import { deleteIfEmpty, digest, folderNameOf } from '../host/folders.js';
import { hasCode, hostUnavailable, unless } from '../host/unavailable.js';
import type { MemoryStore } from '../store.js';
import { LONG_MS } from './area.js';
import { defaultStateDirectory, findSaved, namesIn, type SavedFile } from './files.js';
import { prepareFolder, reportFailure } from './saver.js';

export function parsePath(name: string, given: unknown, accepted = 'the path of a directory'): string {
  if (typeof given === 'string' && given !== '' && !given.includes('\0')) return resolve(given);
  throw invalidOption(name, given, accepted);
}

/** Gives a new limiter what was saved. It throws ENOENT if a later save has taken the file's place. */
export function restoreSaved({ engine, saving }: MemoryStore, { path, restsAtMs, isNewerFormat }: SavedFile): void {
  const title = `The saved counts in ${JSON.stringify(path)}`;
  if (isNewerFormat) throw hostUnavailable(`${title} have a newer format than this weirgate knows`);
  const { mtimeMs } = statSync(path);
  try {
    engine.restore(readFileSync(path));
  } catch (error) {
    if (hasCode(error, 'ENOENT')) throw error;
    const why = (error as Error).message.replace(/\.$/, '');
    throw hostUnavailable(`${title} cannot be used. ${why}. To start afresh without them, move the file away`, error);
  }
  saving.noteLasting(restsAtMs - wallMs());
  saving.noteSaved(saving.mark(false), mtimeMs);
}

export class StateFolder {
  /** Undefined if nothing is saved. */
  readonly #path: string | undefined;
  readonly #isGiven: boolean;

  constructor(app: string, directory: string, stateDirectory: unknown) {
    this.#isGiven = stateDirectory !== undefined;
    if (fromBooleanText(stateDirectory) === false) return;
    const accepted = 'the path of a directory, or false';
    const parent = this.#isGiven ? parsePath('stateDirectory', stateDirectory, accepted) : defaultStateDirectory();
    this.#path = join(parent, `${folderNameOf(app)}.${digest(directory)}`);
  }

  folderOf(ruleName: string): string | undefined {
    return this.#path && join(this.#path, ruleName);
  }

  /** Those of one limiter, or of all. Looking deletes what has come to rest. */
  ruleNames(name?: string): string[] {
    const prefix = name === undefined ? '' : `${folderNameOf(name)}.`;
    const names = this.#path === undefined ? [] : namesIn(this.#path);
    return names.filter((ruleName) => this.find(ruleName) !== undefined && ruleName.startsWith(prefix));
  }

  find(ruleName: string): SavedFile | undefined {
    return this.#path === undefined ? undefined : findSaved(join(this.#path, ruleName));
  }

  calendarOf(ruleName: string): Calendar | undefined {
    const saved = this.find(ruleName);
    try {
      return saved && headingOf(readFileSync(saved.path)).rule.calendar;
    } catch {
      return undefined;
    }
  }

  /** Before a limiter is opened with `model`'s options. Returns what to do once it is, and throws if it must not be. */
  prepare(ruleName: string, model: MemoryStore): (store: MemoryStore) => string | undefined {
    const { spec, holdsPermits, bringsOwnWindows } = model;
    const folder = holdsPermits ? undefined : this.folderOf(ruleName);
    const isLong = !bringsOwnWindows && Math.max(spec.windowMs, spec.blockForMs) >= LONG_MS;
    let failure: unknown;
    try {
      if (folder !== undefined && isLong) prepareFolder(folder);
    } catch (error) {
      const why = `It has nowhere to save its counts: ${(error as Error).message}`;
      const advice =
        'Give host() a stateDirectory that it can write to, or stateDirectory: false to lose them at a reboot';
      if (spec.calendar !== undefined || this.#isGiven) throw hostUnavailable(`${why}. ${advice}`, error);
      failure = error;
    }
    return (store) => {
      store.saving.folder = folder;
      if (isLong) store.saving.noteLasting(Infinity);
      if (failure !== undefined) reportFailure(store, folder as string, failure);
      return folder;
    };
  }

  /** Deletes those of one limiter, or of all, but for the ones that are in use. */
  remove(name: string | undefined, isInUse: (ruleName: string) => boolean): void {
    const path = this.#path;
    if (path === undefined) return;
    const prefix = name === undefined ? '' : `${folderNameOf(name)}.`;
    for (const ruleName of namesIn(path))
      if (ruleName.startsWith(prefix) && !isInUse(ruleName))
        rmSync(join(path, ruleName), { recursive: true, force: true });
    unless(['ENOTDIR', 'EACCES', 'EROFS'], () => deleteIfEmpty(path));
  }
}
