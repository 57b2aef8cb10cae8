// Lists an app's files, and deletes those that are no longer needed.
import { basename, dirname, join } from 'node:path';
import type { Calendar, Spec } from '../../../model/spec.js';
import { warnOnce } from '../../../model/warnings.js';
import { SavingArea } from '../saving/area.js';
import { checkBody } from './damage.js';
import { openedAtNs } from './deploy.js';
import { type HostFile, isInUse, REMOVED } from './file.js';
import * as folders from './folders.js';
import { openCurrent } from './open.js';
import { storeOn } from './store.js';
import { DamagedFile, hasCode, unless } from './unavailable.js';

const { COUNTS, DRAFT_PREFIX, TRASH_PREFIX } = folders;

export interface Listing {
  name: string;
  spec: Spec;
  ruleFolder: string;
  isOpen: boolean;
  savedAtMs: number | undefined;
}

/** Those of one limiter, or of all. */
export function ruleFoldersOf(appFolder: string, name?: string): string[] {
  const prefix = name === undefined ? '' : `${folders.folderNameOf(name)}.`;
  const entries = folders.hasAppFolder(appFolder) ? folders.entriesOf(appFolder) : [];
  return entries.filter((entry) => entry[0] !== '.' && entry.startsWith(prefix)).map((entry) => join(appFolder, entry));
}

function withCurrent<T>(ruleFolder: string, work: (file: HostFile) => T): T | undefined {
  const file = openCurrent(ruleFolder);
  try {
    return file && work(file);
  } finally {
    file?.close();
  }
}

export function calendarOf(ruleFolder: string): Calendar | undefined {
  return unless(['ERR_HOST_UNAVAILABLE'], () => withCurrent(ruleFolder, (file) => file.description.spec.calendar));
}

function listingOf(ruleFolder: string): (Listing & { openedAt: bigint }) | undefined {
  return withCurrent(ruleFolder, (file) => {
    const { name, spec } = file.description;
    const { savedAtMs } = new SavingArea(file.views);
    return { name, spec, ruleFolder, savedAtMs, isOpen: isInUse(file.path), openedAt: openedAtNs(file) };
  });
}

/** For each name, the rule that was opened last. A list of all leaves out, with a warning, what cannot be read. */
export function listLimiters(appFolder: string, onlyName?: string): Listing[] {
  const found = ruleFoldersOf(appFolder, onlyName).flatMap((ruleFolder) => {
    try {
      return listingOf(ruleFolder) ?? [];
    } catch (error) {
      if (onlyName !== undefined || !hasCode(error, 'ERR_HOST_UNAVAILABLE')) throw error;
      warnOnce('WEIRGATE_HOST_UNREADABLE', ruleFolder, (error as Error).message);
      return [];
    }
  });
  const latest = new Map(found.sort((a, b) => Number(a.openedAt - b.openedAt)).map((each) => [each.name, each]));
  return [...latest.values()].sort((a, b) => (a.name < b.name ? -1 : 1));
}

function discardGeneration(folder: string): void {
  folders.discard(dirname(dirname(folder)), folder);
  folders.deleteIfEmpty(dirname(folder));
}

/** True if the file is gone. `file` may be one that this thread uses and is done with. */
export function removeIfUnused(file: HostFile, isWanted = () => false): boolean {
  const unusedSince = file.unusedSince();
  if (unusedSince === undefined || isWanted() || !file.retire(unusedSince, REMOVED)) return false;
  discardGeneration(dirname(file.path));
  return true;
}

/** The name of the limiter, if it was deleted. A damaged file goes too, and is known by its folder. */
export function removeRule(ruleFolder: string): string | undefined {
  try {
    const removed = withCurrent(ruleFolder, (file) => (removeIfUnused(file) ? file.description.name : undefined));
    folders.deleteIfEmpty(ruleFolder);
    return removed;
  } catch (error) {
    if (!(error instanceof DamagedFile)) throw error;
    const unused = folders.generationsOf(ruleFolder).filter((name) => !isInUse(join(ruleFolder, name, COUNTS)));
    for (const name of unused) discardGeneration(join(ruleFolder, name));
    return unused.length > 0 ? basename(ruleFolder) : undefined;
  }
}

/** Deletes what processes left in a folder when they were killed. */
export function deleteLeftovers(appFolder: string, folder: string): void {
  for (const entry of folders.entriesOf(folder)) {
    const path = join(folder, entry);
    if (entry.startsWith(TRASH_PREFIX)) folders.deleteTrash(path);
    if (!entry.startsWith(DRAFT_PREFIX)) continue;
    if (!folders.entriesOf(path).some((name) => isInUse(join(path, name, COUNTS)))) folders.discard(appFolder, path);
  }
}

/** Before an opening: deletes leftovers, and other rules of the same name whose keys have all come to rest. */
export function tidyAround(ownRuleFolder: string, name: string): void {
  const appFolder = dirname(ownRuleFolder);
  if (!folders.hasAppFolder(appFolder)) return;
  deleteLeftovers(appFolder, appFolder);
  for (const generation of folders.generationsOf(ownRuleFolder))
    deleteLeftovers(appFolder, join(ownRuleFolder, generation));
  for (const ruleFolder of ruleFoldersOf(appFolder, name)) {
    if (ruleFolder === ownRuleFolder) continue;
    // One that cannot be read is no reason not to start.
    unless(['ERR_HOST_UNAVAILABLE', 'ERR_ENGINE_UNAVAILABLE', 'ENOENT'], () => {
      withCurrent(ruleFolder, (file) => {
        checkBody(file);
        removeIfUnused(file, () => storeOn(file).store.stats().keys > 0);
      });
      folders.deleteIfEmpty(ruleFolder);
    });
  }
}
