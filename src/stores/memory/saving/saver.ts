// Saves a limiter to disk when it has changed: in slices between the event loop's turns, and whole when the thread ends.
import * as fs from 'node:fs';
import { join } from 'node:path';
import { monotonicMs } from '../../../clock/precise.js';
import { nextTurn, wallMs } from '../../../clock/timers.js';
import { afterTestFile } from '../../../model/runtime.js';
import { titleOf } from '../../../model/spec.js';
import { warnOnce } from '../../../model/warnings.js';
import type { MemoryStore } from '../store.js';
import { findSaved, nameOf, namesIn, newestAmong, outranked } from './files.js';
import { everySecond } from './upkeep.js';

const SLICE_MS = 1;
/** Just under the second at which threads look. */
const LEAST_GAP_MS = 800;
/** From the start of one save to the next is so many times its work, which keeps saving to a few percent of a core. */
const GAP_OVER_WORK = 40;
/** A saver renews its claim every second. If it is killed, another takes over. */
const CLAIM_MS = 1500;
const RETRY_MS = 5000;
const LOOK_FOR_REST_MS = 600_000;
const PRIVATE_FOLDER = { recursive: true, mode: 0o700 };
const PRIVATE_FILE = 0o600;

/** The others who share the limiter. */
export interface Company {
  /** True once this thread has let go of the limiter. */
  readonly isClosed: boolean;
  /** Says that this thread will save no more, and whether it was the last that would. */
  leaveSavers(): boolean;
}

const running = new Set<Saver>();

function saveAllAtExit(): void {
  for (const saver of running) saver.stop();
}

/** Throws if nothing can be written there. */
export function prepareFolder(folder: string): void {
  fs.mkdirSync(folder, PRIVATE_FOLDER);
  fs.accessSync(folder, fs.constants.W_OK);
}

export function reportFailure({ spec, saving }: MemoryStore, folder: string, error: unknown): void {
  saving.noteFailure();
  const message = `${titleOf(spec)} cannot be saved, so a reboot would lose its counts: ${(error as Error).message}.`;
  warnOnce('WEIRGATE_HOST_NOT_SAVED', folder, `${message} Give host() a stateDirectory with room, or false.`);
}

export class Saver {
  readonly #store: MemoryStore;
  readonly #folder: string;
  readonly #company: Company;
  #isSaving = false;
  #looksForRestAtMs = 0;

  constructor(store: MemoryStore, folder: string, company: Company) {
    this.#store = store;
    this.#folder = folder;
    this.#company = company;
  }

  start(): void {
    if (running.size === 0) {
      process.on('exit', saveAllAtExit);
      afterTestFile(() => process.off('exit', saveAllAtExit));
    }
    running.add(this);
    everySecond(() => {
      if (this.#company.isClosed) running.delete(this);
      else this.#look();
      if (running.size === 0) process.off('exit', saveAllAtExit);
      return running.has(this);
    });
  }

  /** Saves at once, if no other thread will. */
  stop(): void {
    const mark = !this.#company.isClosed && this.#company.leaveSavers() ? this.#unsavedMark() : undefined;
    try {
      if (mark !== undefined) this.#saveAtOnce(mark);
    } catch (error) {
      reportFailure(this.#store, this.#folder, error);
      // A warning needs a turn of the event loop, and there may be no more.
      if (running.has(this)) fs.writeSync(2, `${titleOf(this.#store.spec)} could not be saved: ${error}\n`);
    }
  }

  #unsavedMark(): number | undefined {
    const { saving, spec } = this.#store;
    const mark = saving.lastsMs > 0 ? saving.mark(spec.blockForMs > 0) : saving.savedMark;
    return mark === saving.savedMark ? undefined : mark;
  }

  #look(): void {
    const { saving } = this.#store;
    const nowMs = monotonicMs();
    const mark = this.#unsavedMark();
    if (this.#isSaving) saving.putOff(nowMs + CLAIM_MS);
    else if (mark !== undefined && saving.claim(nowMs, nowMs + CLAIM_MS)) this.#saveAndPace(mark, nowMs);
    else if (mark === undefined && saving.savedAtMs !== undefined && nowMs >= this.#looksForRestAtMs) {
      this.#looksForRestAtMs = nowMs + LOOK_FOR_REST_MS;
      try {
        findSaved(this.#folder);
      } catch (error) {
        reportFailure(this.#store, this.#folder, error);
      }
    }
  }

  async #saveAndPace(mark: number, startedAtMs: number): Promise<void> {
    this.#isSaving = true;
    try {
      const workMs = await this.#saveInSlices(mark);
      this.#store.saving.putOff(startedAtMs + Math.max(LEAST_GAP_MS, GAP_OVER_WORK * workMs));
    } catch (error) {
      // A later save, or a `remove`, has taken the draft away.
      const isOvertaken = (error as NodeJS.ErrnoException).code === 'ENOENT' && (error as { dest?: string }).dest;
      if (!isOvertaken && !this.#company.isClosed) reportFailure(this.#store, this.#folder, error);
      this.#store.saving.putOff(monotonicMs() + (isOvertaken ? 0 : RETRY_MS));
    }
    this.#isSaving = false;
  }

  #begin(names: readonly string[]) {
    const { saving, engine } = this.#store;
    const sequence = saving.nextSequence(newestAmong(this.#folder, names)?.sequence ?? 0);
    const [draft, pieces] = [join(this.#folder, `${sequence}.draft`), engine.snapshotPieces(SLICE_MS)];
    return { sequence, draft, pieces, atMs: wallMs(), older: outranked(this.#folder, names, sequence) };
  }

  /** Returns how long it held the event loop in all. */
  async #saveInSlices(mark: number): Promise<number> {
    const { mkdir, open, readdir, rename, rm } = fs.promises;
    const folder = this.#folder;
    await mkdir(folder, PRIVATE_FOLDER);
    const { sequence, draft, pieces, atMs, older } = this.#begin(await readdir(folder));
    // Killed savers' drafts may be what fills the disk.
    for (const path of older) if (path.endsWith('.draft')) await rm(path, { force: true });
    let workMs = 0;
    const nextPiece = () => {
      const startedAtMs = monotonicMs();
      const piece = pieces.next();
      workMs += monotonicMs() - startedAtMs;
      return piece;
    };
    const file = await open(draft, 'w', PRIVATE_FILE);
    try {
      let piece = nextPiece();
      for (; !piece.done; piece = nextPiece())
        await (piece.value.length > 0 ? file.writeFile(piece.value) : nextTurn());
      await file.sync();
      await file.close();
      await rename(draft, join(folder, nameOf(sequence, piece.value)));
    } catch (error) {
      await Promise.allSettled([file.close(), rm(draft, { force: true })]);
      throw error;
    }
    // The new name must be on the disk before the old one goes. Windows cannot do this, and needs not.
    const entries = process.platform === 'win32' ? undefined : await open(folder, 'r');
    await entries?.sync().finally(() => entries.close());
    this.#store.saving.noteSaved(mark, atMs);
    for (const path of older) await rm(path, { force: true });
    return workMs;
  }

  #saveAtOnce(mark: number): void {
    const folder = this.#folder;
    prepareFolder(folder);
    const { sequence, draft, pieces, atMs, older } = this.#begin(namesIn(folder));
    const fd = fs.openSync(draft, 'w', PRIVATE_FILE);
    let piece: IteratorResult<Uint8Array, number>;
    try {
      for (piece = pieces.next(); !piece.done; piece = pieces.next()) fs.writeFileSync(fd, piece.value);
      fs.fsyncSync(fd);
    } catch (error) {
      fs.rmSync(draft, { force: true });
      throw error;
    } finally {
      fs.closeSync(fd);
    }
    fs.renameSync(draft, join(folder, nameOf(sequence, piece.value)));
    if (process.platform !== 'win32') {
      const entries = fs.openSync(folder, 'r');
      fs.fsyncSync(entries);
      fs.closeSync(entries);
    }
    this.#store.saving.noteSaved(mark, atMs);
    for (const path of older) fs.rmSync(path, { force: true });
  }
}
