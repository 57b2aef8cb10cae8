// npm run bench:saving. What saving to disk costs, and what idle limiters do. Each row runs in a process of its own.
import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { monitorEventLoopDelay } from 'node:perf_hooks';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { isMainThread, parentPort, Worker, workerData } from 'node:worker_threads';
import { fixedWindow } from 'weirgate';
import { host } from 'weirgate/host';
import { figure, table } from '../markdown.js';

const SCRIPT = fileURLToPath(import.meta.url);
const [task, size, directory, stateDirectory, decided] = workerData ?? process.argv.slice(2);
const open = (name = 'monthly') =>
  host('bench', { directory, stateDirectory }).shared(name, () => fixedWindow({ limit: 1e9, calendar: 'month' }));

function cpuMs() {
  const { user, system } = process.cpuUsage();
  return (user + system) / 1000;
}

async function idleShare() {
  await sleep(3000);
  const beforeMs = cpuMs();
  await sleep(5000);
  return (cpuMs() - beforeMs) / 5000;
}

function filled() {
  const limiter = open();
  for (let key = 0; key < Number(size); key++) limiter.tryAcquire(key);
  const { saving } = limiter[Symbol.for('weirgate.target.2')].store;
  async function nextSave() {
    for (const last = saving.savedAtMs; saving.savedAtMs === last; await sleep(100)) limiter.tryAcquire(0);
  }
  return { saving, nextSave };
}

function decideForGood() {
  const limiter = open();
  for (let key = 0; ; Atomics.add(decided, 0, 1))
    for (let call = 0; call < 1000; call++, key = (key + 1) % size) limiter.tryAcquire(key);
}

const tasks = {
  /** From the end of one save to the end of a later one, with a change every 100 ms. */
  async save() {
    const { saving, nextSave } = filled();
    const saves = Number(size) <= 100_000 ? 5 : 1;
    for (let save = 0; save < saves; save++) await nextSave();
    const [startedAtMs, beforeMs] = [performance.now(), cpuMs()];
    for (let save = 0; save < saves; save++) await nextSave();
    const spanMs = performance.now() - startedAtMs;
    const coreShare = (cpuMs() - beforeMs) / spanMs;
    // Its timer costs time too, so it has a save of its own, which is made due at once.
    const delay = monitorEventLoopDelay({ resolution: 1 });
    delay.enable();
    saving.putOff(0);
    await nextSave();
    return { gapMs: spanMs / saves, coreShare, longestHoldMs: delay.max / 1e6 - 1 };
  },
  /** Another thread's speed in rounds with a save, over that in rounds without. */
  async beside() {
    const { saving, nextSave } = filled();
    const thousands = new Int32Array(new SharedArrayBuffer(4));
    new Worker(SCRIPT, { workerData: [task, Number(size), directory, stateDirectory, thousands] });
    async function speedDuring(round) {
      const [startedAtMs, before] = [performance.now(), Atomics.load(thousands, 0)];
      await round();
      return (Atomics.load(thousands, 0) - before) / (performance.now() - startedAtMs);
    }
    await nextSave();
    const ratios = [];
    while (ratios.length < 11) {
      saving.putOff(0);
      const withSave = await speedDuring(nextSave);
      await sleep(50);
      saving.putOff(Number.MAX_SAFE_INTEGER);
      ratios.push(withSave / (await speedDuring(() => sleep(900))));
    }
    return ratios.sort((a, b) => a - b)[5];
  },
  restore() {
    const startedAtMs = performance.now();
    const limiter = open();
    return { restoreMs: performance.now() - startedAtMs, keys: limiter.stats().keys };
  },
  limiters() {
    for (let index = 0; index < Number(size); index++) open(`${index}`).tryAcquire('k');
    return idleShare();
  },
  async threads() {
    open();
    const start = () => new Worker(SCRIPT, { workerData: [task, size, directory, stateDirectory] });
    await Promise.all(Array.from({ length: Number(size) }, () => once(start(), 'message')));
    // A new worker collects its garbage after some seconds.
    await sleep(12_000);
    return idleShare();
  },
};

function measure(steps, count) {
  const folders = [mkdtempSync('/dev/shm/weirgate-bench-'), mkdtempSync(join(tmpdir(), 'weirgate-bench-'))];
  try {
    return steps.map((step) => {
      rmSync(folders[0], { recursive: true, force: true });
      return JSON.parse(execFileSync(process.execPath, [SCRIPT, step, count, ...folders]));
    });
  } finally {
    for (const folder of folders) rmSync(folder, { recursive: true, force: true });
  }
}

if (decided !== undefined) decideForGood();
else if (!isMainThread) {
  open().tryAcquire('k');
  parentPort.on('message', () => {}).postMessage('ready');
} else if (task in tasks) {
  console.log(JSON.stringify(await tasks[task]()));
  process.exit();
} else {
  const sizes = process.argv.length > 2 ? process.argv.slice(2).map(Number) : [1e4, 1e5, 1e6, 1e7];
  const percent = (share) => `${figure(100 * share, 2)}%`;
  const rows = sizes.map((keys) => {
    const [{ gapMs, coreShare, longestHoldMs }, restored, beside] = measure(['save', 'restore', 'beside'], keys);
    if (restored.keys !== keys) throw new Error(`${restored.keys} of ${keys} keys came back`);
    return [
      figure(keys),
      figure(gapMs / 1000, 1),
      percent(coreShare),
      figure(longestHoldMs, 1),
      `${figure(beside, 2)}x`,
      figure(restored.restoreMs),
    ];
  });
  console.log(
    table(
      [
        'Busy keys',
        'Seconds between saves',
        'Share of a core',
        'Longest hold, ms',
        'Decisions beside a save',
        'Restoring, ms',
      ],
      rows,
    ),
  );
  const idle = [
    ['200 limiters', percent(measure(['limiters'], 200)[0])],
    ['64 threads on one', percent(measure(['threads'], 64)[0])],
  ];
  console.log(`\n${table(['Idle', 'Share of a core'], idle)}`);
}
