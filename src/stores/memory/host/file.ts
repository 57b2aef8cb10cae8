// One thread's hold on one host file: its mapping, and the locks by which others know that this thread is alive.
import { closeSync, constants, fstatSync, ftruncateSync, lstatSync, openSync } from 'node:fs';
import { monotonicMs, sampleOriginMs } from '../../../clock/precise.js';
import type { Limits } from '../../../model/spec.js';
import { warnOnce } from '../../../model/warnings.js';
import { PAGE_BYTES } from '../engine/geometry.js';
import { formatMemory, memoryBytes } from '../engine/memory.js';
import { type Views, viewsOf } from '../engine/views.js';
import { checkPrivate } from './folders.js';
import { CLOCK_ORIGIN, type Description, OWNERS, readHeader, USES, writeHeader } from './header.js';
import {
  isAnyLockedByOthers,
  isLockedByOthers,
  lockByte,
  mapFile,
  reserveSpace,
  unlockByte,
  unmapFile,
} from './native.js';
import { hostUnavailable, unless } from './unavailable.js';

const { O_CREAT, O_EXCL, O_NOFOLLOW, O_NONBLOCK, O_RDWR } = constants;
/** A FIFO in the file's place must not make the open wait. */
const OPEN_FLAGS = O_RDWR | O_NOFOLLOW | O_NONBLOCK;

/** Locked by every thread that decides on the file. Each owner also locks the byte with its id, from 1 up. */
const IN_USE_BYTE = 0;
/** Past all owner ids: locked by a thread that is copying a file, and by each that would save it. */
const COPYING_BYTE = 2 ** 33;
const SAVERS_BYTE = COPYING_BYTE + 1;
/** An opener locks the byte at its owner id from here. */
const OPENERS_BYTE = SAVERS_BYTE + 1;
/** Less than this is the noise of reading two clocks. */
const LEAST_SUSPEND_MS = 1000;
/** Asking for space that is not there is slow, so a flood of new keys does not ask each time. */
const RETRY_SPACE_MS = 250;

/** Why a file was retired. Nobody decides on it from then on. */
export const REPLACED = -1;
export const REMOVED = -2;

function allocate(bytes: number): WebAssembly.Memory {
  try {
    return new WebAssembly.Memory({ initial: bytes / PAGE_BYTES, maximum: bytes / PAGE_BYTES, shared: true });
  } catch (cause) {
    throw hostUnavailable(`It needs a WebAssembly.Memory, and none is to be had (${cause})`, cause);
  }
}

/** Whether a live thread uses the file, whatever it holds. */
export function isInUse(path: string): boolean {
  const fd = unless(['ENOENT', 'ELOOP', 'EISDIR', 'ENOTDIR'], () => openSync(path, OPEN_FLAGS));
  if (fd === undefined) return false;
  try {
    return isLockedByOthers(fd, IN_USE_BYTE);
  } finally {
    closeSync(fd);
  }
}

/** False if another thread is copying from this file. The claim lasts until `fd` is closed. */
export function claimCopying(fd: number): boolean {
  lockByte(fd, COPYING_BYTE);
  return !isLockedByOthers(fd, COPYING_BYTE);
}

export class HostFile {
  readonly path: string;
  readonly description: Description;
  readonly memory: WebAssembly.Memory;
  readonly views: Views;
  /** Holds the locks. */
  readonly fd: number;
  isClosed = false;
  #lacksSpaceUntilMs = 0;

  private constructor(path: string, fd: number, description: Description) {
    this.path = path;
    this.fd = fd;
    this.description = description;
    this.memory = allocate(memoryBytes(description.spec, description.layoutVersion));
    this.views = viewsOf(this.memory.buffer);
    // A mapping keeps its descriptor's locks alive, so it gets a descriptor of its own.
    const mappedFd = unless(['ENOENT'], () => openSync(`/proc/self/fd/${fd}`, O_RDWR));
    if (mappedFd === undefined) throw hostUnavailable("It needs this process's own /proc");
    try {
      mapFile(this.memory, mappedFd);
    } finally {
      closeSync(mappedFd);
    }
  }

  static #withDescriptor(path: string, flags: number, make: (fd: number) => HostFile): HostFile {
    const fd = openSync(path, flags, 0o600);
    try {
      return make(fd);
    } catch (error) {
      closeSync(fd);
      throw error;
    }
  }

  /** With a `link`, of a file that is no longer at its path. */
  static open(path: string, link?: string): HostFile {
    return HostFile.#withDescriptor(link ?? path, link ? O_RDWR | O_NONBLOCK : OPEN_FLAGS, (fd) => {
      checkPrivate(path, fstatSync(fd), 'file');
      return new HostFile(path, fd, readHeader(fd, path));
    });
  }

  static create(path: string, description: Description, limits: Limits): HostFile {
    return HostFile.#withDescriptor(path, OPEN_FLAGS | O_CREAT | O_EXCL, (fd) => {
      lockByte(fd, IN_USE_BYTE);
      const { spec, originMs } = description;
      ftruncateSync(fd, memoryBytes(spec));
      const file = new HostFile(path, fd, description);
      const reserve = (fromByte: number, toByte: number) => {
        const error = reserveSpace(fd, fromByte, toByte);
        if (error === undefined) return true;
        unmapFile(file.memory);
        throw error;
      };
      formatMemory(file.memory, spec, limits, { nowMs: originMs + monotonicMs(), reserve });
      writeHeader(file.memory.buffer, description);
      file.views.floats[CLOCK_ORIGIN >> 3] = originMs;
      return file;
    });
  }

  readonly reserve = (fromByte: number, toByte: number): boolean => {
    if (this.isClosed || monotonicMs() < this.#lacksSpaceUntilMs) return false;
    const error = reserveSpace(this.fd, fromByte, toByte);
    if (error === undefined) return true;
    this.#lacksSpaceUntilMs = monotonicMs() + RETRY_SPACE_MS;
    const message = `The host limiter ${JSON.stringify(this.description.name)} cannot grow (${error.code}), so its table counts as full.`;
    warnOnce('WEIRGATE_HOST_NO_SPACE', this.path, `${message} Make space for ${JSON.stringify(this.path)}.`);
    return false;
  };

  /** How often the file has been taken into use, or `REPLACED` or `REMOVED`. */
  get uses(): number {
    return Atomics.load(this.views.ints, USES >> 2);
  }

  #swapUses(from: number, to: number): boolean {
    return Atomics.compareExchange(this.views.ints, USES >> 2, from, to) === from;
  }

  /** False if the file is retired. The lock comes first, so `retire` sees either the lock or the new count. */
  use(): boolean {
    lockByte(this.fd, IN_USE_BYTE);
    for (let uses = this.uses; uses >= 0; uses = this.uses) if (this.#swapUses(uses, uses + 1)) return true;
    return false;
  }

  /** Undefined while another thread uses the file. Otherwise what `retire` needs to know that none has since. */
  unusedSince(): number | undefined {
    const { uses } = this;
    return uses >= 0 && !isLockedByOthers(this.fd, IN_USE_BYTE) ? uses : undefined;
  }

  retire(unusedSince: number, why: typeof REPLACED | typeof REMOVED): boolean {
    return this.#swapUses(unusedSince, why);
  }

  /** An id that no other thread of the machine has had for this file. It counts as alive until `close`. */
  newOwnerId(): number {
    const ownerId = Atomics.add(this.views.ints, OWNERS >> 2, 1) + 1;
    lockByte(this.fd, ownerId);
    return ownerId;
  }

  isAlive(otherOwnerId: number): boolean {
    return isLockedByOthers(this.fd, otherOwnerId);
  }

  noteOpener(ownerId: number): void {
    lockByte(this.fd, OPENERS_BYTE + ownerId);
  }

  hasLiveOpenerAfter(ownerId: number): boolean {
    return isAnyLockedByOthers(this.fd, OPENERS_BYTE + ownerId + 1);
  }

  joinSavers(): void {
    lockByte(this.fd, SAVERS_BYTE);
  }

  /** True for the last. Of two that leave at once, at least one sees that. */
  leaveSavers(): boolean {
    unlockByte(this.fd, SAVERS_BYTE);
    return !isLockedByOthers(this.fd, SAVERS_BYTE);
  }

  /** The Unix time at which the monotonic clock would have read zero had it never stood still. */
  get clockOriginMs(): Float64Array {
    const { sleptMs, originMs } = this.description;
    // An earlier release may be using a file of version 1, and would not follow.
    return sleptMs === undefined ? Float64Array.of(originMs) : new Float64Array(this.memory.buffer, CLOCK_ORIGIN, 1);
  }

  /** The wall clock has to agree, since a container can have an uptime of its own. True if the file's time moved. */
  followSuspends(sleptNowMs: number): boolean {
    const { originMs, sleptMs = Infinity } = this.description;
    const sleptOriginMs = originMs + sleptNowMs - sleptMs;
    const { floats } = this.views;
    if (!(sleptOriginMs > floats[CLOCK_ORIGIN >> 3] + LEAST_SUSPEND_MS)) return false;
    const movedMs = Math.min(sleptOriginMs, sampleOriginMs());
    if (movedMs < floats[CLOCK_ORIGIN >> 3] + LEAST_SUSPEND_MS) return false;
    floats[CLOCK_ORIGIN >> 3] = movedMs;
    return true;
  }

  /** Whether its path no longer leads to it, as after a deletion or a move. */
  get isLost(): boolean {
    const own = fstatSync(this.fd);
    const found = unless(['ENOENT', 'ENOTDIR', 'EACCES'], () => lstatSync(this.path));
    return found?.ino !== own.ino || found.dev !== own.dev;
  }

  /** The memory must not be used afterwards, unless it is kept. */
  close({ keepsMemory = false } = {}): void {
    if (this.isClosed) return;
    this.isClosed = true;
    closeSync(this.fd);
    if (!keepsMemory) unmapFile(this.memory);
  }
}
