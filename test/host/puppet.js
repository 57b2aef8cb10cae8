// A process that runs the functions a test sends it. `kept` lasts from one to the next.
import fs from 'node:fs';
import { syncBuiltinESMExports } from 'node:module';
import os from 'node:os';
import timers from 'node:timers';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { importRelease } from '../../scripts/build-release.js';

const STEPS = [
  'mkdirSync',
  'openSync',
  'ftruncateSync',
  'renameSync',
  'rmSync',
  'rmdirSync',
  'readdirSync',
  'closeSync',
];
// With a release's commit, it is that release that it runs.
const [directory, commit] = process.argv.slice(2);
const load = (name) =>
  commit && name.startsWith('weirgate') ? importRelease(name.replace('weirgate', '.'), commit) : import(name);
const [weirgate, { host }] = await Promise.all([load('weirgate'), load('weirgate/host')]);
const app = host('app', { directory });
const seen = [];
process.on('warning', ({ code, message }) => seen.push({ code, message }));

/** Sends this process a signal just before its `step`-th call to the file system from now. */
function signalAtStep(step, signal) {
  let left = step;
  for (const name of STEPS) {
    const real = fs[name];
    fs[name] = (...args) => {
      if (left-- === 0) {
        fs.writeSync(1, 'halted');
        process.kill(process.pid, signal);
      }
      return real(...args);
    };
  }
  syncBuiltinESMExports();
}

/** The same for the steps of a save in the background. */
async function signalAtSavingStep(step, signal) {
  let left = step;
  const handle = await fs.promises.open(process.execPath);
  await handle.close();
  for (const [owner, names] of [
    [fs.promises, ['mkdir', 'readdir', 'open', 'rename', 'rm']],
    [Object.getPrototypeOf(handle), ['writeFile', 'sync']],
  ]) {
    for (const name of names) {
      const real = owner[name];
      owner[name] = function (...args) {
        if (left-- === 0) {
          fs.writeSync(1, 'halted');
          process.kill(process.pid, signal);
        }
        return real.apply(this, args);
      };
    }
  }
}

/** As if the machine had been suspended: only the monotonic clock has stood still. */
function sleepFor(ms) {
  const [{ now }, { uptime }] = [Date, os];
  Date.now = () => now() + ms;
  os.uptime = () => uptime() + ms / 1000;
  syncBuiltinESMExports();
}

function stopIntervals() {
  const real = timers.setInterval;
  timers.setInterval = (callback) => real(callback, 2 ** 31 - 1);
  syncBuiltinESMExports();
}

const lastOpened = {};

const tools = {
  ...weirgate,
  app,
  host,
  directory,
  kept: {},
  load,
  signalAtStep,
  signalAtSavingStep,
  sleepFor,
  fs,
  syncBuiltinESMExports,
  stopIntervals,
  warnings: () => nextTurn().then(() => seen),
  /** With no options, as it was last opened. */
  open({ as = 'limit', ...given } = {}) {
    if (Object.keys(given).length > 0) lastOpened[as] = given;
    const { kind = 'fixedWindow', ...options } = lastOpened[as];
    return app.shared(as, () => tools[kind](options));
  },
};

process.on('message', async ({ id, source, input }) => {
  try {
    process.send({ id, value: await new Function(`return ${source}`)()(tools, input) });
  } catch ({ code, message }) {
    process.send({ id, error: { code, message } });
  }
});
