// Starts the worker threads, replaces any that dies, and drains them.
import { EventEmitter, once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { Worker } from 'node:worker_threads';
// The limiters must exist in this thread before the first worker starts.
import './limits.js';

const RESPAWN_DELAY_MS = 100;

const [major, minor] = process.versions.node.split('.').map(Number);
/** Older versions ignore `reusePort`. There each worker takes a port of its own, for a load balancer to spread over. */
export const SHARES_PORT = process.platform === 'linux' && (major >= 24 || minor >= { 22: 12, 23: 1 }[major]);

/** Emits `'respawn'` with the new member. */
export class Fleet extends EventEmitter {
  /** The workers that are listening: `{ name, port, thread }`. */
  members = new Set();
  #host;
  #upstream;
  #started = 0;
  #isDraining = false;
  #respawns = new Set();

  constructor(host, upstream) {
    super();
    this.#host = host;
    this.#upstream = upstream;
  }

  get ports() {
    return [...new Set([...this.members].map(({ port }) => port))];
  }

  /** A `firstPort` of 0 takes free ports. */
  async start(count, firstPort) {
    const { port } = await this.#spawn(firstPort);
    const portOf = (index) => (SHARES_PORT ? port : firstPort && firstPort + index);
    await Promise.all(Array.from({ length: count - 1 }, (_, index) => this.#spawn(portOf(index + 1))));
  }

  /** Takes no new connections, and resolves when the requests in flight have been answered. */
  async drain() {
    this.#isDraining = true;
    await Promise.all(this.#respawns);
    const exits = [...this.members].map(({ thread }) => once(thread, 'exit'));
    for (const { thread } of this.members) thread.postMessage('drain');
    await Promise.all(exits);
  }

  async #spawn(wantedPort) {
    const name = `worker-${++this.#started}`;
    const listenOptions = { host: this.#host, port: wantedPort, reusePort: SHARES_PORT };
    const workerData = { name, listenOptions, upstream: this.#upstream };
    const thread = new Worker(new URL('./worker.js', import.meta.url), { workerData });
    // A worker that cannot even start rejects here, and is not tried again for ever.
    const [port] = await once(thread, 'message');
    const member = { name, port, thread };
    this.members.add(member);
    thread.on('error', (error) => console.error(`${name} failed:`, error));
    thread.once('exit', () => {
      this.members.delete(member);
      if (this.#isDraining) return;
      const respawn = this.#respawn(port).then(() => this.#respawns.delete(respawn));
      this.#respawns.add(respawn);
    });
    return member;
  }

  async #respawn(port) {
    await sleep(RESPAWN_DELAY_MS);
    this.emit('respawn', await this.#spawn(port));
  }
}
