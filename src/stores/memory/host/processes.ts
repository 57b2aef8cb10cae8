// Who is alive and whom to wake, among all the processes that have a file open.
import { watch, writeSync } from 'node:fs';
import { monotonicMs } from '../../../clock/precise.js';
import { clearInterval, setInterval } from '../../../clock/timers.js';
import { warnOnce } from '../../../model/warnings.js';
import { ownersOfSeats, vacateSeat } from '../engine/seats.js';
import { everySecond } from '../saving/upkeep.js';
import type { MemoryStore, Processes } from '../store.js';
import type { Watchers } from '../threads/watchers.js';
import type { HostFile } from './file.js';
import { CHECKED_AT, DOORBELL, sleptMs } from './header.js';

/** While a thread has waiters. It is well within the second in which an ended process's permits are promised back. */
const CHECK_EVERY_MS = 250;
/** In seconds, for what is in no hurry. */
const TIDY_EVERY = 5;
const ONE_BYTE = new Uint8Array(1);

export class FileProcesses implements Processes {
  readonly ownerId: number;
  readonly reserve: HostFile['reserve'];
  readonly #file: HostFile;
  watchers: Watchers | undefined;

  constructor(file: HostFile) {
    this.#file = file;
    this.ownerId = file.newOwnerId();
    this.reserve = file.reserve;
  }

  /** One thread looks on behalf of all, since each look takes time in proportion to the square of their number. */
  freeSeatsOfEnded(): boolean {
    const { ints } = this.#file.views;
    const [checkedAtMs, nowMs] = [Atomics.load(ints, CHECKED_AT >> 2), monotonicMs() | 0];
    if (Math.abs((nowMs - checkedAtMs) | 0) < CHECK_EVERY_MS / 2 || this.#file.isClosed) return false;
    return Atomics.compareExchange(ints, CHECKED_AT >> 2, checkedAtMs, nowMs) === checkedAtMs && this.freeSeatsNow();
  }

  freeSeatsNow(): boolean {
    const file = this.#file;
    const ended = ownersOfSeats(file.views.ints).filter((owner) => owner !== this.ownerId && !file.isAlive(owner));
    for (const owner of ended) vacateSeat(file.views, owner);
    return ended.length > 0;
  }

  /** `Atomics.notify` ends at the process. A write to the file reaches every process that watches it, and never waits. */
  ring(): void {
    if (!this.#file.isClosed) writeSync(this.#file.fd, ONE_BYTE, 0, 1, DOORBELL);
  }

  /** It also looks at intervals for what nobody announces: a process that has ended, even in mid-signal. */
  listen(onRing: () => void): () => void {
    const timer = setInterval(() => {
      if (this.#file.isClosed) return clearInterval(timer);
      if (this.freeSeatsOfEnded()) this.watchers?.allChanged();
      else this.watchers?.callAll();
      onRing();
    }, CHECK_EVERY_MS).unref();
    const stopWatching = this.#watchFile(onRing);
    return () => {
      clearInterval(timer);
      stopWatching();
    };
  }

  #watchFile(onRing: () => void): () => void {
    const warn = (error: unknown) => {
      const message = `A host file cannot be watched (${error}), so waiters learn of other processes only every ${CHECK_EVERY_MS} ms.`;
      warnOnce('WEIRGATE_HOST_SLOW_WAKE', '', `${message} Raise fs.inotify.max_user_instances.`);
    };
    try {
      const watcher = watch(`/proc/self/fd/${this.#file.fd}`, { persistent: false }, onRing).on('error', warn);
      return () => watcher.close();
    } catch (error) {
      warn(error);
      return () => {};
    }
  }

  keepWatch(store: MemoryStore): void {
    const file = this.#file;
    everySecond((tick) => {
      if (file.isClosed) return false;
      const isTidying = (tick + this.ownerId) % TIDY_EVERY === 0;
      // A refused call frees an ended process's permits too, so this is for the figures and the seats.
      const hasFreed = (isTidying || (store.holdsPermits && store.gauge('permits') > 0)) && this.freeSeatsOfEnded();
      if (file.followSuspends(sleptMsAt(tick)) || hasFreed) store.watchers.allChanged();
      if (isTidying && file.isLost) warnOfLostFile(file);
      return true;
    });
  }
}

let lastSlept = { tick: -1, ms: 0 };

function sleptMsAt(tick: number): number {
  if (lastSlept.tick !== tick) lastSlept = { tick, ms: sleptMs() };
  return lastSlept.ms;
}

function warnOfLostFile({ description, path }: HostFile): void {
  const message =
    `The file of the host limiter ${JSON.stringify(description.name)} has been deleted or moved. The command no longer ` +
    "sees it, and a process that cannot look into this one would count apart. If systemd's RemoveIPC did it, turn that off.";
  warnOnce('WEIRGATE_HOST_FILE_DELETED', path, message);
}
