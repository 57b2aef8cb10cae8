// A real nginx on loopback, for the length of one test.
import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { connect } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { onTestFinished, vi } from 'vitest';
import { freePorts } from '../redis/server.js';

const env = { PATH: `${process.env.PATH}:/usr/sbin` };

export const hasNginx = spawnSync('nginx', ['-v'], { env }).status === 0;
if (!hasNginx && process.env.CI) throw new Error('nginx is not on the PATH. Get it with `apt-get install nginx`.');

export async function startNginx(locations: string): Promise<{ port: number }> {
  const [port] = await freePorts(1);
  const folder = mkdtempSync(join(tmpdir(), 'weirgate-nginx-'));
  const paths = ['client_body', 'proxy', 'fastcgi', 'uwsgi', 'scgi'].map((use) => `${use}_temp_path ${folder}/${use};`);
  writeFileSync(
    join(folder, 'nginx.conf'),
    `daemon off; master_process off; pid ${folder}/pid; events { worker_connections 2000; }
     http { access_log off; ${paths.join(' ')} server { listen 127.0.0.1:${port}; ${locations} } }`,
  );
  const child = spawn('nginx', ['-e', 'stderr', '-c', join(folder, 'nginx.conf')], { env, stdio: 'inherit' });
  onTestFinished(async () => {
    if (child.kill('SIGKILL')) await once(child, 'exit');
    rmSync(folder, { recursive: true });
  });
  const isListening = () => {
    const socket = connect(port, '127.0.0.1');
    return once(socket, 'connect').finally(() => socket.destroy());
  };
  await vi.waitFor(isListening, { timeout: 20_000 });
  return { port };
}
