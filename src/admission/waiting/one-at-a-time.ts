// Serving one queue can wake another, or itself. They are served one after the other, never one inside the other.
const due = new Set<() => void>();
let isRunning = false;

/** Runs `task` now, or after the task that is running. A task that is due already runs once. */
export function runAlone(task: () => void): void {
  if (isRunning) {
    due.add(task);
    return;
  }
  isRunning = true;
  try {
    task();
    if (due.size === 0) return;
    for (const next of due) {
      due.delete(next);
      next();
    }
  } finally {
    isRunning = false;
  }
}
