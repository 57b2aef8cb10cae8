import { type ChildProcess, fork } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, mkdtempSync, readdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { onTestFinished } from 'vitest';

export const hasHost = process.platform === 'linux';

// biome-ignore lint/suspicious/noExplicitAny: tasks travel as text, and get what puppet.js gives them
type Task = (tools: any, input: any) => any;

export class Process {
  readonly child: ChildProcess;
  readonly exited: Promise<unknown>;
  #tasks = 0;

  constructor(directory: string, execArgv: string[] = [], releaseCommit = '') {
    const options = { execArgv: ['--no-warnings', ...execArgv], stdio: ['ignore', 'pipe', 'inherit', 'ipc'] as never };
    this.child = fork(new URL('./puppet.js', import.meta.url), [directory, releaseCommit], {
      ...options,
      serialization: 'advanced',
      env: { ...process.env, XDG_STATE_HOME: `${directory}-state` },
    });
    this.exited = once(this.child, 'exit');
    onTestFinished(() => this.kill());
  }

  /** The task travels as text, so it can use nothing around it. */
  run<Result = ReturnType<Task>>(task: Task, input?: unknown): Promise<Result> {
    const id = this.#tasks++;
    return new Promise((resolve, reject) => {
      const onMessage = (reply: { id: number; value: Result; error?: object }) => {
        if (reply.id !== id) return;
        this.child.off('message', onMessage);
        if (reply.error) reject(Object.assign(new Error(), reply.error));
        else resolve(reply.value);
      };
      this.child.on('message', onMessage).send({ id, source: String(task), input });
    });
  }

  warnings(): Promise<{ code: string; message: string }[]> {
    return this.run(({ warnings }) => warnings());
  }

  /** Lets it end by itself. */
  async stop(): Promise<void> {
    this.child.disconnect();
    await this.exited;
  }

  async kill(): Promise<void> {
    this.child.kill('SIGKILL');
    await this.exited;
  }
}

/** A directory of the test's own, and the processes that use it. */
export function machine() {
  const directory = mkdtempSync('/dev/shm/weirgate-test-');
  const stateHome = `${directory}-state`;
  onTestFinished(() => {
    for (const path of [directory, stateHome]) rmSync(path, { recursive: true, force: true });
  });
  const entries = () => readdirSync(directory, { recursive: true }).map((entry) => join(directory, String(entry)));
  const start = (execArgv?: string[]) => new Process(directory, execArgv);
  return {
    directory,
    start,
    startRelease: (commit: string) => new Process(directory, [], commit),
    entries,
    stateHome,
    saved: () =>
      (existsSync(stateHome) ? readdirSync(stateHome, { recursive: true }) : [])
        .map((entry) => join(stateHome, String(entry)))
        .filter((path) => /\.saved\d+$/.test(path)),
    /** As a boot would. No process may be running. */
    reboot: () => rmSync(directory, { recursive: true, force: true }),
    files: () => entries().filter((path) => path.endsWith('/counts')),
    /** Runs one task in a process of its own, and kills it. */
    async once(task: Task, input?: unknown) {
      const each = start();
      try {
        return await each.run(task, input);
      } finally {
        await each.kill();
      }
    },
  };
}
