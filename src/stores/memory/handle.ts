// What one thread hands another so that both use the same memory.
import { randomUUID } from 'node:crypto';
import { isSharedArrayBuffer } from 'node:util/types';
import { threadId } from 'node:worker_threads';
import { LAYOUT_VERSION } from '../../../assembly/layout.js';
import type { Clock, ClockHandle } from '../../model/clock.js';
import { LimiterError } from '../../model/errors.js';
import { invalidArgument } from '../../model/input.js';
import type { Limits, Spec } from '../../model/spec.js';
import { bufferOf, createMemory, type Memory } from './engine/memory.js';

/** What a `Handle` really is. */
export interface HandleData {
  weirgateLayout: number;
  id: string;
  creatorThreadId: number;
  spec: Spec;
  memory: Memory;
  clock: ClockHandle;
  /** The limits that an in-process limiter was made with. */
  firstLimits?: Limits;
  /** Set for a host limiter, which each thread opens for itself. */
  hostFile?: string;
  /** Set if it was made by `shared` in a cluster worker that did not say that it means a limit for each process. */
  multipliesByWorker?: boolean;
}

export function createHandle(wanted: Spec, limits: Limits, clock: Clock): HandleData {
  const { memory, spec } = createMemory(wanted, limits, clock.nowMs());
  return {
    weirgateLayout: LAYOUT_VERSION,
    id: randomUUID(),
    creatorThreadId: threadId,
    spec,
    memory,
    clock: clock.handle,
    firstLimits: limits,
  };
}

export function checkHandle(given: unknown): HandleData {
  const handle = given as HandleData | null | undefined;
  if (typeof handle?.weirgateLayout !== 'number')
    throw invalidArgument('handle', given, 'the result of limiter.share()');
  if (handle.weirgateLayout !== LAYOUT_VERSION) {
    throw new LimiterError(
      'ERR_INCOMPATIBLE_HANDLE',
      `The handle has memory layout ${handle.weirgateLayout}, and this copy of weirgate has ${LAYOUT_VERSION}. ` +
        'Use one version of weirgate in the whole process.',
    );
  }
  if (!(handle.memory && typeof handle.memory === 'object' && isSharedArrayBuffer(bufferOf(handle.memory)))) {
    throw new LimiterError(
      'ERR_INCOMPATIBLE_HANDLE',
      'The handle has lost its shared memory. It can pass through workerData and postMessage, but not through JSON ' +
        'or to another process; weirgate/redis shares limits between processes.',
    );
  }
  return handle;
}
