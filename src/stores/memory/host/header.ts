// The start of a host file. It is stored data: docs/internals/formats.md describes it, and a change needs a new FORMAT_VERSION.
import { fstatSync, readSync } from 'node:fs';
import { uptime } from 'node:os';
import { HOST_AREA_BYTES, LAYOUT_VERSION, OLDEST_LAYOUT_VERSION } from '../../../../assembly/layout.js';
import { monotonicMs, sampleOriginMs } from '../../../clock/precise.js';
import type { Spec } from '../../../model/spec.js';
import { memoryBytes } from '../engine/memory.js';
import { SAVING_AREA, SAVING_AREA_END } from '../saving/area.js';
import { DamagedFile, hostUnavailable } from './unavailable.js';

const MAGIC = 'weirgate limiter';
const FORMAT_VERSION = 2;

// Byte offsets. Every later format keeps the magic and the version where they are.
const VERSION = MAGIC.length;
const DESCRIPTION_LENGTH = VERSION + 4;
/** How often the file has been taken into use, or a negative number once it is retired. */
export const USES = DESCRIPTION_LENGTH + 4;
/** The last owner id that was handed out. */
export const OWNERS = USES + 4;
/** A digest of the limits that the last opener's code gave. */
export const DEPLOYED = OWNERS + 4;
/** Monotonic nanoseconds. */
export const OPENED_AT = DEPLOYED + 8;
/** Written to only so that those who watch the file wake. */
export const DOORBELL = OPENED_AT + 8;
/** When anyone last looked for owners that have ended: monotonic milliseconds, modulo 2^32. */
export const CHECKED_AT = DOORBELL + 4;
const DESCRIPTION = CHECKED_AT + 12;
// The description ends before the area for saving, and these follow that.
/** The description's `originMs`, and the time that the machine has slept since. */
export const CLOCK_ORIGIN = SAVING_AREA_END;
/** DEPLOYED, if that opener holds a lock by which its end can be told. */
export const WATCHED_DEPLOY = CLOCK_ORIGIN + 8;
/** DEPLOYED as that opener found it, and the limit and capacity then in force. A capacity that follows the limit is -1. */
export const DISPLACED = WATCHED_DEPLOY + 8;

export interface Description {
  layoutVersion: number;
  /** As given to `shared`. */
  name: string;
  /** The Unix time at which the monotonic clock read zero. */
  originMs: number;
  /** How long the machine had slept since its boot. Version 1 does not say. */
  sleptMs?: number;
  spec: Spec;
}

/** The monotonic clock stands still in a suspend, and the uptime goes on. */
export function sleptMs(): number {
  return Math.round(uptime() * 1000 - monotonicMs());
}

export function describe(name: string, spec: Spec): Description {
  return { layoutVersion: LAYOUT_VERSION, name, originMs: sampleOriginMs(), sleptMs: sleptMs(), spec };
}

export function writeHeader(buffer: SharedArrayBuffer, description: Description): void {
  const header = Buffer.from(buffer, 0, HOST_AREA_BYTES);
  const text = JSON.stringify(description);
  if (Buffer.byteLength(text) > SAVING_AREA - DESCRIPTION) throw hostUnavailable("The limiter's name is too long");
  header.write(MAGIC);
  header.writeUInt32LE(FORMAT_VERSION, VERSION);
  header.writeUInt32LE(header.write(text, DESCRIPTION), DESCRIPTION_LENGTH);
}

function parseDescription(header: Buffer): { description: Description; bytes: number } | undefined {
  try {
    const end = DESCRIPTION + header.readUInt32LE(DESCRIPTION_LENGTH);
    const description: Description = JSON.parse(header.toString('utf8', DESCRIPTION, end));
    return { description, bytes: memoryBytes(description.spec, description.layoutVersion) };
  } catch {
    return undefined;
  }
}

function tooNew(path: string, what: string, found: number, known: number): Error {
  return hostUnavailable(
    `The file ${JSON.stringify(path)} has the newer ${what} ${found}, and this weirgate knows up to ${known}`,
  );
}

/** Reads through the descriptor, since touching a mapping past the end of its file would kill the process. */
export function readHeader(fd: number, path: string): Description {
  const damaged = (how: string) => new DamagedFile(path, how);
  const header = Buffer.alloc(HOST_AREA_BYTES);
  readSync(fd, header, 0, header.length, 0);
  if (header.toString('latin1', 0, VERSION) !== MAGIC) throw damaged('it does not begin as a limiter does');
  const version = header.readUInt32LE(VERSION);
  if (version > FORMAT_VERSION) throw tooNew(path, 'format', version, FORMAT_VERSION);
  const parsed = parseDescription(header);
  const layout = parsed?.description.layoutVersion ?? 0;
  if (layout > LAYOUT_VERSION) throw tooNew(path, 'layout', layout, LAYOUT_VERSION);
  if (parsed === undefined || !(layout >= OLDEST_LAYOUT_VERSION)) throw damaged('its header cannot be read');
  const { size } = fstatSync(fd);
  if (size !== parsed.bytes) throw damaged(`it has ${size} bytes, and should have ${parsed.bytes}`);
  return parsed.description;
}
