// One timer a thread, however many limiters it looks after. It keeps no thread alive.
import { clearInterval, setInterval } from '../../../clock/timers.js';
import { afterTestFile } from '../../../model/runtime.js';

const tasks = new Set<(tick: number) => boolean>();
let timer: NodeJS.Timeout | undefined;
let ticks = 0;

function runTasks(): void {
  ticks++;
  for (const task of tasks) if (!task(ticks)) tasks.delete(task);
  if (tasks.size === 0) clearInterval(timer);
}

/** Until the task returns false. */
export function everySecond(task: (tick: number) => boolean): void {
  if (tasks.size === 0) {
    timer = setInterval(runTasks, 1000).unref();
    afterTestFile(() => tasks.clear());
  }
  tasks.add(task);
}
