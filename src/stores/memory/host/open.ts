// Finds, makes or replaces the file of one limiter. Each round does one step and then looks again, so any process
// finishes what another left half done.
import { basename, dirname, join } from 'node:path';
import { LAYOUT_VERSION } from '../../../../assembly/layout.js';
import { sampleOriginMs } from '../../../clock/precise.js';
import type { ClockHandle } from '../../../model/clock.js';
import type { Limits, Spec } from '../../../model/spec.js';
import type { MemoryStore } from '../store.js';
import {
  changedOptions,
  deploy,
  deployedDigest,
  digestOf,
  limitsWithin,
  noteDeployed,
  warnOfKeptOptions,
} from './deploy.js';
import { HostFile, isInUse, REPLACED } from './file.js';
import * as folders from './folders.js';
import { type Description, describe } from './header.js';
import { type HostStore, type OwnOptions, ownOptionsOf, storeOn } from './store.js';
import { hasCode, hostUnavailable, NO_SPACE, unless } from './unavailable.js';

const { COUNTS, DRAFT_PREFIX } = folders;
/** A round is lost only to another process's step, so this many mean that something else is changing the folder. */
const MOST_ROUNDS = 200;

/** Openers that race each make a draft, and can use up between them the space that one file needs. */
const ROUNDS_WITHOUT_SPACE = 25;
const LONGEST_PAUSE_MS = 40;

function pause(): void {
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, Math.random() * LONGEST_PAUSE_MS);
}

/** What a new file starts with. */
interface Contents {
  name: string;
  spec: Spec;
  limits: Limits;
  deployed: bigint;
  counts: Uint8Array | undefined;
}

/** Makes a file inside `parent`, out of everyone's sight, and hands its draft folder to `publish`. */
function withDraft(parent: string, generation: string, contents: Contents, publish: (draft: string) => void): void {
  const { name, spec, limits, deployed, counts } = contents;
  const draft = folders.makeFolder(join(parent, DRAFT_PREFIX + folders.randomId()));
  let file: HostFile | undefined;
  try {
    const path = join(folders.makeFolder(join(draft, generation)), COUNTS);
    file = HostFile.create(path, describe(name, spec, sampleOriginMs()), limitsWithin(spec, limits));
    noteDeployed(file, deployed);
    if (counts !== undefined) storeOn(file).store.engine.restore(counts);
    publish(draft);
  } finally {
    file?.close();
    folders.deleteTrash(draft);
  }
}

function countsOf(store: MemoryStore): Uint8Array | undefined {
  return store.holdsPermits || store.stats().keys === 0 ? undefined : store.engine.snapshot();
}

function create(ruleFolder: string, name: string, model: MemoryStore): void {
  folders.makeAppFolder(dirname(ruleFolder));
  const limits = model.limits();
  const contents = { name, spec: model.spec, limits, deployed: digestOf(limits), counts: countsOf(model) };
  withDraft(dirname(ruleFolder), folders.firstGeneration(), contents, (draft) =>
    folders.moveIfFirst(draft, ruleFolder),
  );
}

/**
 * Copies a file's counts into a successor. The draft lies inside the old generation, which is discarded before anyone
 * uses its successor, so a process that wakes late has nothing left to publish.
 */
function replace(file: HostFile, spec: Spec, mayPublish: () => boolean): void {
  const { store } = storeOn(file);
  const { name } = file.description;
  const contents = { name, spec, limits: store.limits(), deployed: deployedDigest(file), counts: countsOf(store) };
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

function isOutdated(description: Description, wanted: Spec): boolean {
  return description.layoutVersion < LAYOUT_VERSION || changedOptions(description, wanted).length > 0;
}

/** If nobody uses the file, moves its counts to one with the wanted options. Says why not, if that fails. */
function changeOptions(ruleFolder: string, wanted: Spec): string | undefined {
  const file = openCurrent(ruleFolder);
  try {
    const unusedSince = file?.unusedSince();
    if (file && unusedSince !== undefined && isOutdated(file.description, wanted)) {
      unless(['ENOENT'], () =>
        replace(file, { ...wanted, calendar: file.description.spec.calendar }, () =>
          file.retire(unusedSince, REPLACED),
        ),
      );
    }
    return undefined;
  } catch (error) {
    return `Its counts could not be moved: ${(error as Error).message}`;
  } finally {
    file?.close();
  }
}

/** `model` is an in-process limiter with the options that the caller wants, and the counts that a new file starts with. */
export function openLimiter(ruleFolder: string, name: string, model: MemoryStore): HostStore {
  const { spec, handle } = model;
  folders.makeAppFolder(dirname(ruleFolder));
  const failure = changeOptions(ruleFolder, spec);
  for (let round = 0; round < MOST_ROUNDS; round++) {
    const hosted = openExisting(ruleFolder, ownOptionsOf(spec), handle.clock);
    if (hosted !== undefined) {
      deploy(hosted, model.limits());
      warnOfKeptOptions(hosted.file, model, failure);
      return hosted;
    }
    // Another process may also take away a folder that this one is working in.
    const passing = round < ROUNDS_WITHOUT_SPACE ? ['ENOENT', ...NO_SPACE] : ['ENOENT'];
    try {
      create(ruleFolder, name, model);
    } catch (error) {
      if (!hasCode(error, ...passing)) throw error;
      pause();
    }
  }
  throw hostUnavailable(`${JSON.stringify(ruleFolder)} keeps changing`);
}
