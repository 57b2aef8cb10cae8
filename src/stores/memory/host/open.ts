// Finds, makes or replaces the file of one limiter. Each round does one step and then looks again, so any process
// finishes what another left half done.
import { closeSync, fstatSync, openSync, realpathSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { LAYOUT_VERSION, OPEN_TABLES } from '../../../../assembly/layout.js';
import { monotonicMs } from '../../../clock/precise.js';
import type { ClockHandle } from '../../../model/clock.js';
import type { Limits, Spec } from '../../../model/spec.js';
import { warnOnce } from '../../../model/warnings.js';
import type { SavedFile } from '../saving/files.js';
import { restoreSaved } from '../saving/state-folder.js';
import type { MemoryStore } from '../store.js';
import { checkBody } from './damage.js';
import {
  changedOptions,
  deploy,
  deployedDigest,
  digestOf,
  limitsWithin,
  noteDeployed,
  warnOfKeptOptions,
} from './deploy.js';
import { claimCopying, HostFile, isInUse, REPLACED } from './file.js';
import * as folders from './folders.js';
import { describe, sleptMs } from './header.js';
import { deletedFiles } from './proc.js';
import { type HostStore, type OwnOptions, ownOptionsOf, storeOn } from './store.js';
import { DamagedFile, hasCode, hostUnavailable, NO_SPACE, unless } from './unavailable.js';

const { COUNTS, DRAFT_PREFIX } = folders;
/** A round is lost only to another process's step, so this many mean that something else is changing the folder. */
const MOST_ROUNDS = 200;

/** Openers that race each make a draft, and can use up between them the space that one file needs. */
const ROUNDS_WITHOUT_SPACE = 25;
const LONGEST_PAUSE_MS = 40;

/** Openers leave a large copy to the first of them, for so long at most, since that one may be stopped. */
const LONGEST_COPY_MS = 15_000;
const LARGE_KEYS = 50_000;
const LARGE_SAVED_BYTES = 2 ** 20;

function pause(): void {
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, Math.random() * LONGEST_PAUSE_MS);
}

/** What a new file starts with. */
interface Contents {
  name: string;
  spec: Spec;
  limits: Limits;
  deployed: bigint;
  /** Gives the new limiter its counts. */
  fill: ((store: MemoryStore) => void) | undefined;
}

/** Makes a file inside `parent`, out of everyone's sight, and hands its draft folder to `publish`. */
function withDraft(parent: string, generation: string, contents: Contents, publish: (draft: string) => void): void {
  const { name, spec, limits, deployed, fill } = contents;
  const draft = folders.makeFolder(join(parent, DRAFT_PREFIX + folders.randomId()));
  let file: HostFile | undefined;
  try {
    const path = join(folders.makeFolder(join(draft, generation)), COUNTS);
    file = HostFile.create(path, describe(name, spec), limitsWithin(spec, limits));
    noteDeployed(file, deployed);
    fill?.(storeOn(file).store);
    publish(draft);
  } finally {
    file?.close();
    folders.deleteTrash(draft);
  }
}

function copying(from: MemoryStore): Contents['fill'] {
  if (from.holdsPermits) return undefined;
  return ({ engine, saving }) => {
    engine.restore(from.engine.snapshot());
    saving.noteLasting(from.saving.lastsMs);
    saving.noteChange();
  };
}

function create(ruleFolder: string, name: string, model: MemoryStore, saved: SavedFile | undefined): void {
  folders.makeAppFolder(dirname(ruleFolder));
  const limits = model.limits();
  const fromModel = () => (model.stats().keys > 0 ? copying(model) : undefined);
  const fill = saved ? (store: MemoryStore) => restoreSaved(store, saved) : fromModel();
  const contents = { name, spec: model.spec, limits, deployed: digestOf(limits), fill };
  withDraft(dirname(ruleFolder), folders.firstGeneration(), contents, (draft) =>
    folders.moveIfFirst(draft, ruleFolder),
  );
}

/**
 * Copies a file's counts into a successor. The draft lies inside the old generation, which is discarded before anyone
 * uses its successor, so a process that wakes late has nothing left to publish.
 */
function replace(file: HostFile, spec: Spec, mayPublish: () => boolean): void {
  checkBody(file);
  const { store } = storeOn(file);
  const { name } = file.description;
  const contents = { name, spec, limits: store.limits(), deployed: deployedDigest(file), fill: copying(store) };
  const folder = dirname(file.path);
  const next = folders.nextGeneration(basename(folder));
  withDraft(folder, next, contents, (draft) => {
    if (mayPublish()) folders.moveIfFirst(join(draft, next), join(dirname(folder), next));
  });
}

/** Takes one step towards a rule's folder holding a single file that is in force, and gives that file once it does. */
function step(ruleFolder: string, generations: string[]): HostFile | undefined {
  const oldest = join(ruleFolder, generations[0]);
  const isOfThisBoot = folders.isOfThisBoot(generations[0]);
  if (!isOfThisBoot && isInUse(join(oldest, COUNTS))) {
    throw hostUnavailable(`${JSON.stringify(oldest)} is in use by a process that sees another boot id`);
  }
  const mayBeCurrent = generations.length === 1 && isOfThisBoot;
  const file = mayBeCurrent ? unless(['ENOENT'], () => HostFile.open(join(oldest, COUNTS))) : undefined;
  if (file !== undefined && file.uses >= 0) return file;
  try {
    if (file?.uses === REPLACED) unless(['ENOENT'], () => replace(file, file.description.spec, () => true));
    else folders.discard(dirname(ruleFolder), oldest);
  } finally {
    file?.close();
  }
  return undefined;
}

/** The file that holds a rule's counts now, if there is one. */
export function openCurrent(ruleFolder: string): HostFile | undefined {
  while (true) {
    const generations = folders.generationsOf(ruleFolder);
    if (generations.length === 0) return undefined;
    const file = step(ruleFolder, generations);
    if (file !== undefined) return file;
  }
}

/** Undefined, with the file closed, if it has been retired meanwhile. */
export function enter(file: HostFile, own?: OwnOptions, ownClock?: ClockHandle): HostStore | undefined {
  let hosted: HostStore | undefined;
  try {
    checkBody(file);
    if (file.use()) hosted = storeOn(file, own, ownClock);
    return hosted;
  } finally {
    if (hosted === undefined) file.close();
  }
}

/** Opens a rule's file as it is. Undefined if there is none. */
export function openExisting(ruleFolder: string, own?: OwnOptions, ownClock?: ClockHandle): HostStore | undefined {
  while (true) {
    const file = openCurrent(ruleFolder);
    const hosted = file && enter(file, own, ownClock);
    if (file === undefined || hosted !== undefined) return hosted;
  }
}

/** Opens a file of this rule that has been deleted under the processes that use it. Undefined if there is none. */
export function openDeleted(ruleFolder: string, own?: OwnOptions, ownClock?: ClockHandle): HostStore | undefined {
  folders.makeAppFolder(dirname(ruleFolder));
  const realFolder = join(realpathSync(dirname(ruleFolder)), basename(ruleFolder));
  for (const { path, link } of deletedFiles((each) => dirname(dirname(each)) === realFolder)) {
    const ownPath = join(ruleFolder, basename(dirname(path)), COUNTS);
    const file = unless(['ENOENT'], () => HostFile.open(ownPath, link));
    const hosted = file && enter(file, own, ownClock);
    if (hosted !== undefined) return hosted;
  }
  return undefined;
}

function isOutdated(file: HostFile, wanted: Spec): boolean {
  file.followSuspends(sleptMs());
  return file.description.layoutVersion < LAYOUT_VERSION || changedOptions(file, wanted).length > 0;
}

/** If nobody uses the file, moves its counts to one with the wanted options. Says why not, if that fails. */
function changeOptions(ruleFolder: string, wanted: Spec): string | undefined {
  for (const patientUntilMs = monotonicMs() + LONGEST_COPY_MS; ; pause()) {
    const file = openCurrent(ruleFolder);
    try {
      const unusedSince = file?.unusedSince();
      if (file === undefined || unusedSince === undefined || !isOutdated(file, wanted)) return undefined;
      const isLarge = file.views.ints[OPEN_TABLES >> 2] > 0 && wanted.maxKeys > LARGE_KEYS;
      if (isLarge && !claimCopying(file.fd) && monotonicMs() < patientUntilMs) continue;
      const spec = { ...wanted, calendar: file.description.spec.calendar };
      return unless(['ENOENT'], () => void replace(file, spec, () => file.retire(unusedSince, REPLACED)));
    } catch (error) {
      return `Its counts could not be moved: ${(error as Error).message}`;
    } finally {
      file?.close();
    }
  }
}

/** Does nothing if another is restoring a large file, and may be waited for. */
function createOnce(
  ruleFolder: string,
  name: string,
  model: MemoryStore,
  saved: SavedFile | undefined,
  waits: boolean,
) {
  const fd = saved && openSync(saved.path, 'r');
  try {
    const isTaken = fd !== undefined && waits && fstatSync(fd).size > LARGE_SAVED_BYTES && !claimCopying(fd);
    if (!isTaken && folders.generationsOf(ruleFolder).length === 0) create(ruleFolder, name, model, saved);
    return !isTaken;
  } finally {
    if (fd !== undefined) closeSync(fd);
  }
}

function openOrCreate(ruleFolder: string, name: string, model: MemoryStore, findSaved: () => SavedFile | undefined) {
  const [own, { clock }] = [ownOptionsOf(model.spec), model.handle];
  const failure = changeOptions(ruleFolder, model.spec);
  const patientUntilMs = monotonicMs() + LONGEST_COPY_MS;
  for (let round = 0; round < MOST_ROUNDS; ) {
    const hosted = openExisting(ruleFolder, own, clock) ?? openDeleted(ruleFolder, own, clock);
    if (hosted !== undefined) {
      deploy(hosted, model.limits());
      warnOfKeptOptions(hosted.file, model, failure);
      return hosted;
    }
    // Another process may also take away a folder that this one is working in.
    const passing = round < ROUNDS_WITHOUT_SPACE ? ['ENOENT', ...NO_SPACE] : ['ENOENT'];
    try {
      if (createOnce(ruleFolder, name, model, findSaved(), monotonicMs() < patientUntilMs)) round++;
      else pause();
    } catch (error) {
      if (!hasCode(error, ...passing)) throw error;
      round++;
      pause();
    }
  }
  throw hostUnavailable(`${JSON.stringify(ruleFolder)} keeps changing`);
}

/**
 * `model` is an in-process limiter with the options that the caller wants. A new file starts with what was saved, and
 * failing that with the model's counts.
 */
export function openLimiter(
  ruleFolder: string,
  name: string,
  model: MemoryStore,
  findSaved: () => SavedFile | undefined,
) {
  folders.makeAppFolder(dirname(ruleFolder));
  try {
    return openOrCreate(ruleFolder, name, model, findSaved);
  } catch (error) {
    if (!(error instanceof DamagedFile) || findSaved() === undefined || isInUse(error.path)) throw error;
    const message = `The file ${JSON.stringify(error.path)} is damaged, so its limiter starts from what was saved.`;
    warnOnce('WEIRGATE_HOST_UNREADABLE', error.path, message);
    folders.discard(dirname(ruleFolder), dirname(error.path));
    return openOrCreate(ruleFolder, name, model, findSaved);
  }
}
