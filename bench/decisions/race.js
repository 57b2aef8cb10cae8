// Runs the contenders of one workload side by side: each in its own process, one at a time, in alternating rounds.
import { fork } from 'node:child_process';
import { median } from './timing.js';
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

/** Each figure is its median over the rounds. The rounds are kept, to pair them with another contender's. */
function summarise(rounds) {
  const medians = Object.keys(rounds[0]).map((field) => [field, median(rounds.map((round) => round[field]))]);
  return { ...Object.fromEntries(medians), rounds };
}

/** Memory is measured once. A young heap that is free to grow would move it by megabytes. */
const FOR_MEMORY = { heats: 1, rounds: 1, flags: ['--max-semi-space-size=1'] };

/** Each contender's rounds, in a new process. */
async function runHeat(workloadName, names, { rounds, roundMs, flags = [] }) {
  const execArgv = ['--expose-gc', ...flags];
  const entries = names.map((name) => {
    const script = new URL('./contender-process.js', import.meta.url);
    return { child: fork(script, [workloadName, name], { execArgv }), rounds: [] };
  });
  try {
    await Promise.all(entries.map(({ child }) => nextMessage(child)));
    for (let round = 0; round < rounds; round++) {
      // Back and forth, so that neither of two neighbours always runs first.
      for (const entry of round % 2 === 0 ? entries : entries.toReversed()) {
        entry.child.send(roundMs);
        entry.rounds.push(await nextMessage(entry.child));
      }
      process.stderr.write('.');
    }
  } finally {
    for (const { child } of entries) child.kill();
  }
  return entries.map((entry) => entry.rounds);
}

/** A process can be a tenth faster or slower for all its life, so the rounds come from several. */
export async function race(workloadName, names, effort) {
  const plan = workloads[workloadName].measure === 'resident' ? { ...effort, ...FOR_MEMORY } : effort;
  const heats = [];
  while (heats.length < plan.heats) heats.push(await runHeat(workloadName, names, plan));
  return Object.fromEntries(names.map((name, index) => [name, summarise(heats.flatMap((heat) => heat[index]))]));
}
