// The three system calls that Node does not offer: mapping a file, reserving its space, and locking part of it.
import { getSystemErrorName } from 'node:util';
import { loadAtRunTime } from '../../../model/load.js';
import { RUNTIME } from '../../../model/runtime.js';
import { hostUnavailable } from './unavailable.js';

// The same on x86-64 and ARM64.
const PROT_READ_WRITE = 3;
const MAP_SHARED_FIXED = 0x11;
const MAP_PRIVATE_FIXED_ANONYMOUS_NORESERVE = 0x4032;
const F_OFD_GETLK = 36;
const F_OFD_SETLK = 37;
const F_RDLCK = 0;
const F_WRLCK = 1;
const F_UNLCK = 2;
const FAILED = -1;

/** False where Node runs `host` in one process only. */
export function hasHostTier(): boolean {
  return RUNTIME !== 'Node' || (process.platform === 'linux' && ['x64', 'arm64'].includes(process.arch));
}

function loadLibc() {
  if (RUNTIME !== 'Node') {
    throw hostUnavailable(
      `It needs Node: on ${RUNTIME} processes have no monotonic clock in common. Use weirgate/redis`,
    );
  }
  if (!hasHostTier()) {
    throw hostUnavailable(`It needs 64-bit Linux, and this is ${process.platform} on ${process.arch}`);
  }
  let koffi: typeof import('koffi');
  try {
    koffi = loadAtRunTime('koffi');
  } catch (cause) {
    throw hostUnavailable('It needs the package koffi, which could not be loaded. Run: npm install koffi', cause);
  }
  const libc = koffi.load('libc.so.6');
  return {
    errno: koffi.errno,
    mmap: libc.func('intptr_t mmap(void *at, size_t bytes, int protection, int flags, int fd, int64_t offset)'),
    fallocate: libc.func('int fallocate(int fd, int mode, int64_t offset, int64_t bytes)'),
    fcntl: libc.func('int fcntl(int fd, int command, ...)'),
  };
}

let loaded: ReturnType<typeof loadLibc> | undefined;

/** Throws where the calls are not to be had. */
export function libc(): ReturnType<typeof loadLibc> {
  loaded ??= loadLibc();
  return loaded;
}

function lastError(call: string): NodeJS.ErrnoException {
  const code = getSystemErrorName(-libc().errno());
  return Object.assign(new Error(`${call} failed with ${code}`), { code });
}

/** Puts a file under a WASM memory, which unlike a plain `SharedArrayBuffer` is sure to own whole pages. */
export function mapFile({ buffer }: WebAssembly.Memory, fd: number): void {
  const at = libc().mmap(new Uint8Array(buffer), buffer.byteLength, PROT_READ_WRITE, MAP_SHARED_FIXED, fd, 0);
  if (Number(at) === FAILED) throw lastError('mmap');
}

/** Puts zeros back, so that a deleted file's space does not wait for the garbage collector. */
export function unmapFile({ buffer }: WebAssembly.Memory): void {
  libc().mmap(new Uint8Array(buffer), buffer.byteLength, PROT_READ_WRITE, MAP_PRIVATE_FIXED_ANONYMOUS_NORESERVE, -1, 0);
}

/** Undefined if the range now has space behind it, else the reason. */
export function reserveSpace(fd: number, fromByte: number, toByte: number): NodeJS.ErrnoException | undefined {
  while (toByte > fromByte && libc().fallocate(fd, 0, fromByte, toByte - fromByte) === FAILED) {
    const error = lastError('fallocate');
    if (error.code !== 'EINTR') return error;
  }
  return undefined;
}

/** Gives the type of lock that the call left in its `struct flock`. */
function lockCall(fd: number, command: number, type: number, byte: number, length = 1n): number {
  const request = new BigInt64Array([BigInt(type), BigInt(byte), length, 0n]);
  if (libc().fcntl(fd, command, 'void *', request) === FAILED) throw lastError('fcntl');
  return Number(request[0] & 0xffffn);
}

/**
 * A shared lock, so it never waits. It belongs to the descriptor: it lasts while its thread is stopped or busy, and
 * ends when the thread or process does, however that ends.
 */
export function lockByte(fd: number, byte: number): void {
  lockCall(fd, F_OFD_SETLK, F_RDLCK, byte);
}

export function isLockedByOthers(fd: number, byte: number): boolean {
  return lockCall(fd, F_OFD_GETLK, F_WRLCK, byte) !== F_UNLCK;
}

export function isAnyLockedByOthers(fd: number, fromByte: number): boolean {
  return lockCall(fd, F_OFD_GETLK, F_WRLCK, fromByte, 0n) !== F_UNLCK;
}

export function unlockByte(fd: number, byte: number): void {
  lockCall(fd, F_OFD_SETLK, F_UNLCK, byte);
}
