// Where host files lie, and the steps by which they come and go:
//
//   <directory>/<app>/<limiter>.<rule>/<boot>-<id>.<generation>/counts
//
// Any process can be killed or stopped between two steps, so none takes a lock. A rename onto a folder fails unless
// that folder is empty, which lets exactly one of several creators win. And no generation's name is used twice, so a
// process that wakes late cannot delete a successor.
import { createHash, randomBytes } from 'node:crypto';
import { lstatSync, mkdirSync, readdirSync, renameSync, rmdirSync, rmSync, type Stats } from 'node:fs';
import { dirname, join } from 'node:path';
import { isSameZone } from '../../../clock/calendar.js';
import { ALGORITHMS } from '../../../model/algorithms.js';
import type { Calendar, Spec } from '../../../model/spec.js';
import { bootId } from './proc.js';
import { hostUnavailable, unless } from './unavailable.js';

export const COUNTS = 'counts';
/** A file that is being made. */
export const DRAFT_PREFIX = '.draft-';
/** What has been taken away in one rename, and is being deleted. */
export const TRASH_PREFIX = '.trash-';
const GENERATION_NAME = /^([0-9a-f]{32}-[0-9a-f]{16})\.(\d+)$/;
const LONGEST_READABLE_NAME = 40;

export function digest(text: string): string {
  return createHash('sha256').update(text, 'utf16le').digest('hex').slice(0, 16);
}

export function randomId(): string {
  return randomBytes(8).toString('hex');
}

/** Enough of the name to know it by, and a digest that tells it from all others. Nothing in it is a path. */
export function folderNameOf(name: string): string {
  return `${name.slice(0, LONGEST_READABLE_NAME).replace(/[^\w-]/g, '_')}-${digest(name)}`;
}

/** Limiters that differ in any of this count apart. */
export function ruleFolderNameOf(name: string, { kind, windowMs, alignsToClock, ringLength, calendar }: Spec): string {
  const segments = ALGORITHMS[kind].keepsEntries ? 0 : ringLength;
  const rule = [kind, windowMs, alignsToClock, segments, calendar?.unit, calendar?.timeZone.toLowerCase()];
  return `${folderNameOf(name)}.${digest(rule.join(' '))}`;
}

/** The name that the rule has, unless only another name of its time zone has counts. `found` gives those that do. */
export function ruleNameAmong(name: string, spec: Spec, found: () => Map<string, () => Calendar | undefined>): string {
  const [ownName, { calendar }] = [ruleFolderNameOf(name, spec), spec];
  const others = calendar && found();
  if (others === undefined || calendar === undefined || others.has(ownName)) return ownName;
  for (const [ruleName, calendarOf] of others) {
    const other = calendarOf();
    if (other?.unit === calendar.unit && isSameZone(other, calendar)) return ruleName;
  }
  return ownName;
}

/** Others may look into the outer directory, but change nothing in it. They may not even read what lies within. */
export function checkPrivate(path: string, stats: Stats, kind: 'directory' | 'folder' | 'file'): void {
  const refuse = (why: string) => hostUnavailable(`${JSON.stringify(path)} ${why}`);
  if (stats.isSymbolicLink()) throw refuse('is a symbolic link, which could lead anywhere');
  if (!(kind === 'file' ? stats.isFile() : stats.isDirectory())) throw refuse(`is not a ${kind}`);
  if (stats.uid !== process.geteuid?.()) throw refuse(`belongs to another user (uid ${stats.uid})`);
  if ((stats.mode & (kind === 'directory' ? 0o022 : 0o077)) !== 0) {
    const advice =
      kind === 'directory' ? 'Give a directory that is yours alone, such as a new one inside it' : 'Use chmod go-rwx';
    throw refuse(`is open to other users (mode ${(stats.mode & 0o777).toString(8)}). ${advice}`);
  }
}

/** False if it does not exist. */
function checkFolder(path: string, kind: 'directory' | 'folder'): boolean {
  const stats = lstatSync(path, { throwIfNoEntry: false });
  if (stats !== undefined) checkPrivate(path, stats, kind);
  return stats !== undefined;
}

export function hasAppFolder(appFolder: string): boolean {
  return checkFolder(dirname(appFolder), 'directory') && checkFolder(appFolder, 'folder');
}

export function makeAppFolder(appFolder: string): void {
  // Each is checked before anything is made in it.
  unless(['EEXIST'], () => mkdirSync(dirname(appFolder), { recursive: true, mode: 0o700 }));
  checkFolder(dirname(appFolder), 'directory');
  unless(['EEXIST'], () => makeFolder(appFolder));
  checkFolder(appFolder, 'folder');
}

export function makeFolder(path: string): string {
  mkdirSync(path, { mode: 0o700 });
  return path;
}

export function entriesOf(folder: string): string[] {
  return (checkFolder(folder, 'folder') && unless(['ENOENT'], () => readdirSync(folder))) || [];
}

/** Oldest first. */
export function generationsOf(ruleFolder: string): string[] {
  const numberOf = (name: string) => Number(GENERATION_NAME.exec(name)?.[2]);
  const names = entriesOf(ruleFolder);
  for (const name of names) {
    const path = join(ruleFolder, name);
    if (Number.isNaN(numberOf(name))) throw hostUnavailable(`${JSON.stringify(path)} is not weirgate's. Delete it`);
    checkFolder(path, 'folder');
  }
  return names.sort((a, b) => numberOf(a) - numberOf(b));
}

/** The monotonic clock restarts at each boot. The name tells, since a power cut can leave any bytes in the file. */
export function isOfThisBoot(generation: string): boolean {
  return generation.startsWith(bootId());
}

export function firstGeneration(): string {
  return `${bootId()}-${randomId()}.0`;
}

export function nextGeneration(name: string): string {
  return name.replace(GENERATION_NAME, (_, id, number) => `${id}.${Number(number) + 1}`);
}

/** Does nothing if another has got there first, or if what was to be moved has gone. */
export function moveIfFirst(from: string, to: string): void {
  unless(['ENOTEMPTY', 'EEXIST', 'ENOENT'], () => renameSync(from, to));
}

export function deleteTrash(path: string): void {
  unless(['ENOTEMPTY', 'ENOENT'], () => rmSync(path, { recursive: true, force: true }));
}

/** The rename makes it vanish at once, with any draft in it, however long the deleting takes. */
export function discard(appFolder: string, path: string): void {
  const trash = join(appFolder, TRASH_PREFIX + randomId());
  moveIfFirst(path, trash);
  deleteTrash(trash);
}

export function deleteIfEmpty(folder: string): void {
  unless(['ENOTEMPTY', 'EEXIST', 'ENOENT'], () => rmdirSync(folder));
}
