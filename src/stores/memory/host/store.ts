// The memory store, on a host file.
import { basename, dirname } from 'node:path';
import { getEnvironmentData, isMainThread, threadId } from 'node:worker_threads';
import { LAYOUT_VERSION } from '../../../../assembly/layout.js';
import { openClock, openRealClock } from '../../../clock/clock.js';
import type { ClockHandle } from '../../../model/clock.js';
import { passToWorkers } from '../../../model/runtime.js';
import type { Spec } from '../../../model/spec.js';
import type { HandleData } from '../handle.js';
import { Saver } from '../saving/saver.js';
import { MemoryStore } from '../store.js';
import type { HostFile } from './file.js';
import { sleptMs } from './header.js';
import { FileProcesses } from './processes.js';
import { noSpace, unless } from './unavailable.js';

/** The part of a spec that each process chooses for itself. The file holds the rest. */
export type OwnOptions = Pick<Spec, 'name' | 'isNamed' | 'engine' | 'maxWaiting'>;

export function ownOptionsOf({ name, isNamed, engine, maxWaiting }: Spec): OwnOptions {
  return { name, isNamed, engine, maxWaiting };
}

export interface HostStore {
  readonly store: MemoryStore;
  readonly file: HostFile;
  readonly processes: FileProcesses;
}

/** Takes a seat in the file. Without `own` it is for looking only. */
export function storeOn(
  file: HostFile,
  own?: OwnOptions,
  ownClock: ClockHandle = { kind: 'precise', originMs: 0 },
): HostStore {
  const { originMs, spec } = file.description;
  file.followSuspends(sleptMs());
  const handle: HandleData = {
    weirgateLayout: LAYOUT_VERSION,
    id: basename(dirname(file.path)),
    creatorThreadId: threadId,
    spec: { ...spec, ...(own ?? { engine: 'auto' }) },
    memory: file.memory,
    // The time is the machine's, which no test may move.
    clock: { ...ownClock, originMs, movedOrigin: undefined } as ClockHandle,
    hostFile: file.path,
  };
  const processes = new FileProcesses(file);
  processes.freeSeatsNow();
  const clock =
    handle.clock.kind === 'manual' ? openClock(handle.clock) : openRealClock(handle.clock, file.clockOriginMs);
  const seat = () => new MemoryStore(handle, clock, handle.spec.engine, processes);
  const store = unless(['ERR_ENGINE_UNAVAILABLE'], seat);
  if (store === undefined) throw noSpace(file.path);
  return { store, file, processes };
}

/** Whether this is a worker whose main thread looks after the file. That cannot end alone, so a worker needs no timer. */
export function isKeptByMainThread({ id }: MemoryStore): boolean {
  return !isMainThread && getEnvironmentData(`weirgate:keeps:${id}`) === true;
}

/** Workers that start from now on look after the file themselves. */
export function stopKeeping({ id }: MemoryStore): void {
  if (isMainThread) passToWorkers(`weirgate:keeps:${id}`, undefined);
}

/** For a store that stays open. It is saved in the folder given, by default its last opener's, and with `''` nowhere. */
export function startStore(hosted: HostStore, savedIn = hosted.store.saving.folder): HostStore {
  const { store, file, processes } = hosted;
  processes.watchers = store.watchers;
  if (isMainThread) passToWorkers(`weirgate:keeps:${store.id}`, true);
  if (!isKeptByMainThread(store)) {
    processes.keepWatch(store);
    if (savedIn) file.joinSavers();
    if (savedIn) new Saver(store, savedIn, file).start();
  }
  // Seats may have been freed, and a thread that has been alone notes no turns.
  hosted.store.watchers.allChanged();
  return hosted;
}
