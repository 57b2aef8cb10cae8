// Starts real Redis servers on loopback and free ports, for tests and for the benchmark.
import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { Redis } from 'ioredis';

export const HOST = '127.0.0.1';
const SLOTS = 16_384;

/** For `describe.skipIf(!hasRedis)`. */
export const hasRedis = spawnSync('redis-server', ['--version']).status === 0;
if (!hasRedis) {
  const advice = 'redis-server is not on the PATH. Get it with `apt-get install redis-server` or `brew install redis`.';
  if (process.env.CI) throw new Error(advice);
  console.warn(`Skipping what needs Redis: ${advice}`);
}

export async function freePorts(count) {
  const listeners = Array.from({ length: count }, () => createServer().listen(0, HOST));
  await Promise.all(listeners.map((listener) => once(listener, 'listening')));
  const ports = listeners.map((listener) => listener.address().port);
  await Promise.all(listeners.map((listener) => once(listener.close(), 'close')));
  return ports;
}

function launch(args) {
  const child = spawn('redis-server', args, { stdio: ['ignore', 'pipe', 'inherit'] });
  const kill = () => child.kill('SIGKILL');
  process.on('exit', kill);
  return new Promise((resolve, reject) => {
    let log = '';
    child.stdout.on('data', (text) => {
      log += text;
      if (/Ready to accept connections|\+monitor/.test(log)) resolve(child);
    });
    child.on('error', reject).on('exit', () => {
      process.off('exit', kill);
      reject(new Error(`redis-server ended:\n${log}`));
    });
  });
}

/**
 * `kill` and `restart` keep the port, and lose the data unless `settings` say otherwise. Call `stop` at the end.
 * With `sentinelConfig` it is a Sentinel.
 */
export async function startRedis({ cluster = false, settings = [], sentinelConfig = '' } = {}) {
  const [port, busPort] = await freePorts(2);
  const dir = mkdtempSync(join(tmpdir(), 'weirgate-redis-'));
  const args = ['--bind', HOST, '--port', `${port}`, '--dir', dir, '--save', '', ...settings];
  if (cluster) args.push('--cluster-enabled', 'yes', '--cluster-port', `${busPort}`);
  if (sentinelConfig) {
    writeFileSync(join(dir, 'sentinel.conf'), sentinelConfig);
    args.unshift(join(dir, 'sentinel.conf'), '--sentinel');
  }
  let child = await launch(args);

  async function kill() {
    if (child.kill('SIGKILL')) await once(child, 'exit');
  }
  return {
    host: HOST,
    port,
    busPort,
    url: `redis://${HOST}:${port}`,
    pause: () => child.kill('SIGSTOP'),
    resume: () => child.kill('SIGCONT'),
    kill,
    async restart() {
      await kill();
      child = await launch(args);
    },
    async stop() {
      await kill();
      rmSync(dir, { recursive: true, force: true });
    },
  };
}

/** Watches the master at this port under the name `main`, and fails over by itself. */
export function startSentinel(port, downAfterMs = 500) {
  const lines = [
    `monitor main ${HOST} ${port} 1`,
    `down-after-milliseconds main ${downAfterMs}`,
    'failover-timeout main 3000',
  ];
  return startRedis({ sentinelConfig: lines.map((line) => `sentinel ${line}\n`).join('') });
}

/** Masters only, with the slots split evenly in order. */
export async function startCluster(size = 3, settings = []) {
  const nodes = await Promise.all(Array.from({ length: size }, () => startRedis({ cluster: true, settings })));
  const admins = nodes.map(({ port }) => new Redis(port, HOST));
  const firstSlot = (index) => Math.floor((index * SLOTS) / size);
  for (const [index, admin] of admins.entries()) {
    await admin.call('CLUSTER', 'ADDSLOTSRANGE', firstSlot(index), firstSlot(index + 1) - 1);
    for (const other of nodes.slice(0, index)) await admin.call('CLUSTER', 'MEET', HOST, other.port, other.busPort);
  }
  for (const admin of admins) {
    while (!(await admin.call('CLUSTER', 'INFO')).includes('cluster_state:ok')) await sleep(50);
    admin.disconnect();
  }
  return { nodes, stop: () => Promise.all(nodes.map((node) => node.stop())) };
}
