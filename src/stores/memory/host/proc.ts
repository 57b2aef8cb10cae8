// What Linux tells through /proc.
import { readdirSync, readFileSync, readlinkSync } from 'node:fs';
import { hostUnavailable, unless } from './unavailable.js';

const DELETED = ' (deleted)';
const UNREADABLE = ['ENOENT', 'EACCES', 'EPERM', 'ESRCH'];

export function bootId(): string {
  try {
    return readFileSync('/proc/sys/kernel/random/boot_id', 'utf8').replace(/[^0-9a-f]/g, '');
  } catch (cause) {
    const why = `It cannot read the boot id: ${(cause as Error).message}. Under systemd, ProcSubset=pid hides it`;
    throw hostUnavailable(why, cause);
  }
}

/** By process id. Limiters that are opened together share one look. */
let deletedMaps: Map<string, string[]> | undefined;

function findDeletedMaps(): Map<string, string[]> {
  void Promise.resolve().then(() => {
    deletedMaps = undefined;
  });
  const deletedIn = (pid: string) => {
    const maps = unless(UNREADABLE, () => readFileSync(`/proc/${pid}/maps`, 'utf8')) ?? '';
    const lines = maps.split('\n').filter((line) => line.endsWith(DELETED));
    return lines.map((line) => line.slice(line.indexOf('/'), -DELETED.length));
  };
  const pids = readdirSync('/proc').filter((name) => /^\d+$/.test(name));
  return new Map(pids.map((pid) => [pid, deletedIn(pid)]));
}

/** The deleted files that processes of this user still have mapped, each with a path by which it can be opened. */
export function* deletedFiles(isWanted: (path: string) => boolean): Generator<{ path: string; link: string }> {
  deletedMaps ??= findDeletedMaps();
  for (const [pid, paths] of deletedMaps) {
    const wanted = new Set(paths.filter(isWanted).map((path) => path + DELETED));
    for (const fd of (wanted.size > 0 && unless(UNREADABLE, () => readdirSync(`/proc/${pid}/fd`))) || []) {
      const link = `/proc/${pid}/fd/${fd}`;
      const target = unless(UNREADABLE, () => readlinkSync(link)) ?? '';
      if (wanted.has(target)) yield { path: target.slice(0, -DELETED.length), link };
    }
  }
}
