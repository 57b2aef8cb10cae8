// A host's app where the platform has no host tier: limiters in this process, saved to disk as on Linux.
import { isMainThread } from 'node:worker_threads';
import { ruleNameAmong } from '../stores/memory/host/folders.js';
import { takeApp } from '../stores/memory/host/one-process.js';
import { hostUnavailable, inDirectory } from '../stores/memory/host/unavailable.js';
import { Saver } from '../stores/memory/saving/saver.js';
import { restoreSaved } from '../stores/memory/saving/state-folder.js';
import type { MemoryStore } from '../stores/memory/store.js';
import { runCreate } from './create.js';
import { checkClock, type HostApp } from './host-app.js';
import { IsolatedApp } from './isolated-app.js';
import { type LocalLimiter, memoryStoreOf } from './registry.js';

/** By app folder and name. */
const opened = new Map<
  string,
  { app: string; name: string; ruleName: string; isClosed: boolean; leaveSavers(): true }
>();

export class OneProcessApp extends IsolatedApp {
  readonly #app: HostApp;

  constructor(app: HostApp) {
    super(app.folder);
    this.#app = app;
  }

  #take(): void {
    if (!isMainThread)
      throw hostUnavailable(`On ${process.platform} the main thread must open it, before it starts its workers`);
    inDirectory(this.#app.folder, () => takeApp(this.#app.folder));
  }

  protected override create(name: string, create: unknown): LocalLimiter {
    const { folder, state } = this.#app;
    this.#take();
    const limiter = runCreate(name, create);
    const store = checkClock(memoryStoreOf(limiter) as MemoryStore);
    const found = () => new Map(state.ruleNames(name).map((each) => [each, () => state.calendarOf(each)]));
    const ruleName = ruleNameAmong(name, store.spec, found);
    const setUpSaving = state.prepare(ruleName, store);
    const saved = state.find(ruleName);
    if (saved !== undefined) {
      store.clear();
      inDirectory(saved.path, () => restoreSaved(store, saved));
    } else if (store.stats().keys > 0) store.saving.noteChange();
    const entry = { app: folder, name, ruleName, isClosed: false, leaveSavers: () => true as const };
    opened.set(JSON.stringify([folder, name]), entry);
    const savedIn = setUpSaving(store);
    if (savedIn !== undefined) new Saver(store, savedIn, entry).start();
    return limiter;
  }

  override remove(name?: string): string[] {
    this.#take();
    const removed = super.remove(name);
    const own = [...opened.values()].filter(({ app }) => app === this.#app.folder);
    for (const entry of own) entry.isClosed ||= removed.includes(entry.name);
    this.#app.state.remove(name, (ruleName) => own.some((entry) => entry.ruleName === ruleName && !entry.isClosed));
    return removed;
  }
}
