// Tells when a file has changed and has come to rest. It looks at the path and does not ask the system for events, which
// miss a swapped link, and do not come at all from some mounts.
import { type Stats, statSync } from 'node:fs';
import { monotonicMs } from '../clock/precise.js';
import { clearInterval, setInterval } from '../clock/timers.js';

const LOOK_EVERY_MS = 100;
/** A file that is written in place and is smaller than it was may have more to come, and so gets longer. */
const REST_MS = { usual: 150, suspect: 1000 };

export interface Stamp {
  readonly text: string;
  readonly stats: Stats | undefined;
}

export function stampOf(path: string): Stamp {
  try {
    const stats = statSync(path);
    return { text: [stats.dev, stats.ino, stats.size, stats.mtimeMs, stats.ctimeMs].join(), stats };
  } catch {
    return { text: '', stats: undefined };
  }
}

/** `first` is from before the file was read. Returns a way to stop. */
export function watchFile(path: string, first: Stamp, onChange: (wasInPlace: boolean) => void): () => void {
  let [told, seen, seenAtMs] = [first, first, 0];
  const timer = setInterval(() => {
    const stamp = stampOf(path);
    if (stamp.text !== seen.text) [seen, seenAtMs] = [stamp, monotonicMs()];
    if (stamp.text === told.text) return;
    const wasInPlace = stamp.stats?.ino === told.stats?.ino;
    const isSuspect = stamp.stats === undefined || (wasInPlace && stamp.stats.size < (told.stats?.size ?? 0));
    if (monotonicMs() - seenAtMs < REST_MS[isSuspect ? 'suspect' : 'usual']) return;
    told = stamp;
    onChange(wasInPlace);
  }, LOOK_EVERY_MS).unref();
  return () => clearInterval(timer);
}
