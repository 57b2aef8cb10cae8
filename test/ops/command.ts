import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { resolve } from 'node:path';
import { text } from 'node:stream/consumers';
import { onTestFinished } from 'vitest';
import manifest from '../../package.json';
import { machine } from '../host/machine.js';

export function start(args: string[], { input = '', env = {}, cwd = undefined } = {}) {
  const options = { env: { ...process.env, REDIS_URL: '', ...env }, cwd };
  const child = spawn(process.execPath, [resolve(manifest.bin.weirgate), ...args], options);
  child.stdin.on('error', () => {}).end(input);
  onTestFinished(() => void child.kill('SIGKILL'));
  return child;
}

export async function runCommand(args: string[], options = {}) {
  const child = start(args, options);
  const [stdout, stderr, [code]] = await Promise.all([text(child.stdout), text(child.stderr), once(child, 'exit')]);
  return { code, stdout, stderr };
}

/** A running app with a limiter named `api`, and the command pointed at it. */
export async function service(options = {}) {
  const here = machine();
  const app = here.start();
  await app.run(({ open, kept }, input) => {
    kept.api = open({ as: 'api', limit: 2, window: '1h', maxKeys: 5000, track: true, ...input });
  }, options);
  const target = ['--host', 'app', '--directory', here.directory];
  const weirgate = (...args: string[]) => runCommand([...target, ...args]);
  return {
    ...here,
    app,
    target,
    weirgate,
    json: async (...args: string[]) => JSON.parse((await weirgate('--json', ...args)).stdout),
    /** Whether each key passes, in the app. */
    call: (...keys: unknown[]) =>
      app.run<boolean[]>(({ kept }, input) => input.map((key: string) => kept.api.tryAcquire(key)), keys),
  };
}
