// The saved snapshots of one limiter, which docs/internals/formats.md describes. They are stored data.
//
// A file's name has its sequence number, and only the highest counts. So a saver that stalls and publishes late
// replaces nothing, and nobody takes a lock.
import * as fs from 'node:fs';
import { homedir } from 'node:os';
import { dirname, isAbsolute, join } from 'node:path';
import { wallMs } from '../../../clock/timers.js';

/** A later format has another ending, which this release then refuses. */
const FORMAT_VERSION = 1;
const NAME = /^(\d+)-(\d+)\.saved(\d+)$/;
/** An empty snapshot stays a while, so that it outranks what a stalled saver publishes after it. */
const LEAST_STAY_MS = 60_000;
const LATEST_REST_MS = 1e15;

export interface SavedFile {
  path: string;
  sequence: number;
  /** The Unix time by which all in it is at rest. */
  restsAtMs: number;
  isNewerFormat: boolean;
}

/** Where the platform keeps a user's state. */
export function userStateDirectory(): string {
  const { XDG_STATE_HOME = '', LOCALAPPDATA } = process.env;
  if (isAbsolute(XDG_STATE_HOME)) return XDG_STATE_HOME;
  if (process.platform === 'win32' && LOCALAPPDATA) return LOCALAPPDATA;
  return join(homedir(), process.platform === 'darwin' ? 'Library/Application Support' : '.local/state');
}

export function defaultStateDirectory(): string {
  return join(process.env.STATE_DIRECTORY?.split(':')[0] || userStateDirectory(), 'weirgate');
}

export function nameOf(sequence: number, restsInMs: number): string {
  const restsAtMs = Math.min(LATEST_REST_MS, wallMs() + Math.max(LEAST_STAY_MS, restsInMs));
  return `${sequence}-${Math.ceil(restsAtMs / 1000)}.saved${FORMAT_VERSION}`;
}

/** A folder that cannot be read is one that nothing could be saved in. */
export function namesIn(folder: string): string[] {
  try {
    return fs.readdirSync(folder);
  } catch (error) {
    if (['ENOENT', 'ENOTDIR', 'EACCES'].includes((error as NodeJS.ErrnoException).code ?? '')) return [];
    throw error;
  }
}

export function newestAmong(folder: string, names: readonly string[]): SavedFile | undefined {
  const matches = names.flatMap((name) => [NAME.exec(name)]).filter((match) => match !== null);
  const [newest] = matches.sort((a, b) => Number(b[1]) - Number(a[1]));
  if (newest === undefined) return undefined;
  const [name, sequence, restsAtSeconds, format] = newest;
  const isNewerFormat = Number(format) > FORMAT_VERSION;
  return {
    path: join(folder, name),
    sequence: Number(sequence),
    restsAtMs: 1000 * Number(restsAtSeconds),
    isNewerFormat,
  };
}

/** Snapshots and drafts from before this sequence number. */
export function outranked(folder: string, names: readonly string[], sequence: number): string[] {
  return names.filter((name) => Number.parseInt(name, 10) < sequence).map((name) => join(folder, name));
}

/** Undefined if there is none, or all in it is at rest. It is then deleted. */
export function findSaved(folder: string): SavedFile | undefined {
  const names = namesIn(folder);
  const newest = newestAmong(folder, names);
  if (newest === undefined || newest.restsAtMs > wallMs()) return newest;
  try {
    for (const path of [...outranked(folder, names, newest.sequence), newest.path]) fs.rmSync(path, { force: true });
    fs.rmdirSync(folder);
    fs.rmdirSync(dirname(folder));
  } catch {
    // What is left does no harm.
  }
  return undefined;
}
