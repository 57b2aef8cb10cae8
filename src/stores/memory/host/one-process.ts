// Keeps a second process from an app, with Node's own calls only. Each that wants the app leaves a file named by its
// process id, and then looks for those of others.
import { mkdirSync, readdirSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { uptime } from 'node:os';
import { join } from 'node:path';
import { wallMs } from '../../../clock/timers.js';
import { everySecond } from '../saving/upkeep.js';
import { hasCode, hostUnavailable } from './unavailable.js';

/** Two that start together see each other, and both step back. */
const TRIES = 4;
const LONGEST_PAUSE_MS = 50;
/** In seconds. It keeps the file from looking older than the boot, whatever steps the clock takes. */
const RENEW_EVERY = 30;
const taken = new Set<string>();

function isAlive(folder: string, pid: string): boolean {
  try {
    // After a boot, the id may be some other program's.
    return statSync(join(folder, pid)).mtimeMs > wallMs() - uptime() * 1000 && process.kill(Number(pid), 0);
  } catch (error) {
    // Another user's process is no process of this app.
    if (hasCode(error, 'ENOENT', 'ESRCH', 'EPERM')) return false;
    throw error;
  }
}

export function takeApp(folder: string): void {
  if (taken.has(folder)) return;
  const own = join(folder, `${process.pid}`);
  const write = () => {
    mkdirSync(folder, { recursive: true, mode: 0o700 });
    writeFileSync(own, '', { mode: 0o600 });
  };
  for (let tries = 1; ; tries++) {
    write();
    const others = readdirSync(folder).filter((name) => /^\d+$/.test(name) && name !== `${process.pid}`);
    const rival = others.find((pid) => isAlive(folder, pid));
    for (const pid of rival === undefined ? others : [process.pid]) rmSync(join(folder, `${pid}`), { force: true });
    if (rival === undefined) break;
    if (tries === TRIES)
      throw hostUnavailable(
        `On ${process.platform} ${process.arch} it serves one process, and process ${rival} has this app open`,
      );
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, Math.random() * LONGEST_PAUSE_MS);
  }
  taken.add(folder);
  everySecond((tick) => {
    try {
      if (tick % RENEW_EVERY === 0) write();
    } catch {
      // The file that is there will do.
    }
    return true;
  });
}
