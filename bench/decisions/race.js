// Runs the contenders of one workload side by side: each in its own process, one at a time, in alternating rounds.
import { fork } from 'node:child_process';
import { workloads } from './workloads.js';

function nextMessage(child) {
  return new Promise((resolve, reject) => {
    const onExit = (code) => reject(new Error(`A contender exited with code ${code}`));
    child.once('exit', onExit).once('message', (message) => {
      child.off('exit', onExit);
      resolve(message);
    });
  });
}

function median(values) {
  return values.toSorted((a, b) => a - b)[values.length >> 1];
}

/** Noise only ever adds time, so speeds are those of the best round. Tail latency is the noise, so it is the median. */
function summarise(rounds, measure) {
  const column = (field) => rounds.map((round) => round[field]);
  if (measure === 'latency') {
    return { ns: median(column('ns')), p999Ns: median(column('p999Ns')), worstNs: median(column('worstNs')) };
  }
  const best = { ns: Math.min(...column('ns')), medianNs: median(column('ns')) };
  return measure === 'scaling'
    ? { ...best, oneThreadNs: Math.min(...column('oneThreadNs')) }
    : { ...rounds.at(-1), ...best };
}

export async function race(workloadName, names, { rounds, roundMs }) {
  const entries = [];
  try {
    for (const name of names) {
      const child = fork(new URL('./contender-process.js', import.meta.url), [workloadName, name], {
        execArgv: ['--expose-gc'],
      });
      entries.push({ name, child, rounds: [] });
      await nextMessage(child);
    }
    for (let round = 0; round < rounds; round++) {
      for (const entry of entries) {
        entry.child.send(roundMs);
        entry.rounds.push(await nextMessage(entry.child));
      }
      process.stderr.write('.');
    }
  } finally {
    for (const { child } of entries) child.kill();
  }
  return Object.fromEntries(
    entries.map((entry) => [entry.name, summarise(entry.rounds, workloads[workloadName].measure)]),
  );
}
