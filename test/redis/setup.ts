import { Cluster, Redis } from 'ioredis';
import OldestRedis, { Cluster as OldestCluster } from 'ioredis-oldest';
import { createClient, createCluster } from 'redis';
import { createClient as createOldestClient, createCluster as createOldestCluster } from 'redis-oldest';
import { afterAll, beforeAll, onTestFinished, vi } from 'vitest';
import { fixedWindow, leakyBucket, type RateLimiter, slidingLog, slidingWindow, tokenBucket } from 'weirgate';
import type { RemoteLimiter } from 'weirgate/redis';
import type { Kind } from '../conformance/backend.js';
import { startProxy } from './proxy.js';
import { startRedis } from './server.js';

export type Server = Awaited<ReturnType<typeof startRedis>>;
export const CLIENTS = ['ioredis', 'node-redis'] as const;
/** With the oldest that `peerDependencies` admits. */
export const ALL_CLIENTS = [...CLIENTS, 'ioredis 5.0.0', 'node-redis 4.0.0'] as const;
export type Library = (typeof ALL_CLIENTS)[number];
/** For tests that are not about outages: a loaded machine must not look like one. */
export const PATIENT = '30s';

/** One server for the enclosing `describe`, with an ioredis client. */
export function useRedis(): { server: Server; client: Redis } {
  const context = {} as { server: Server; client: Redis };
  beforeAll(async () => {
    context.server = await startRedis();
    context.client = new Redis(context.server.url);
  });
  afterAll(async () => {
    context.client.disconnect();
    await context.server.stop();
  });
  return context;
}

/** A server of the test's own. */
export async function ownServer(settings: string[] = [], cluster = false): Promise<Server> {
  const server = await startRedis({ settings, cluster });
  onTestFinished(() => server.stop());
  return server;
}

export async function ownProxy(server: Server, delayMs = 0) {
  const proxy = await startProxy(server.port, delayMs);
  onTestFinished(() => proxy.stop());
  return proxy;
}

/** A client that is still connecting, as at an application's start. It is closed after the test. */
export function connect(library: Library, url: string, options: object = {}) {
  if (library.startsWith('ioredis')) {
    const Client = library === 'ioredis' ? Redis : OldestRedis;
    const client = new Client(url, { retryStrategy: () => 20, ...options }).on('error', () => {}) as Redis;
    onTestFinished(() => client.disconnect());
    return client;
  }
  const create = (library === 'node-redis' ? createClient : createOldestClient) as typeof createClient;
  const client = create({ url, socket: { reconnectStrategy: () => 20 }, ...options }).on('error', () => {});
  client.connect().catch(() => {});
  onTestFinished(() => (library === 'node-redis' ? client.destroy() : client.disconnect().catch(() => {})));
  return client;
}

export async function connectToCluster(library: Library, nodes: readonly Server[]) {
  if (library.startsWith('ioredis')) {
    const Client = library === 'ioredis' ? Cluster : OldestCluster;
    const client = new Client(nodes.map(({ host, port }) => ({ host, port }))).on('error', () => {}) as Cluster;
    onTestFinished(() => client.disconnect());
    await client.ping();
    return client;
  }
  const create = (library === 'node-redis' ? createCluster : createOldestCluster) as typeof createCluster;
  const client = create({ rootNodes: nodes.map(({ url }) => ({ url })) }).on('error', () => {});
  await client.connect();
  onTestFinished(() => (library === 'node-redis' ? client.destroy() : client.disconnect().catch(() => {})));
  return client;
}

/** Collects the test's process warnings in place of printing them. */
export function catchWarnings(): string[] {
  const messages: string[] = [];
  const warn = vi.spyOn(process, 'emitWarning').mockImplementation((warning) => void messages.push(`${warning}`));
  onTestFinished(() => warn.mockRestore());
  return messages;
}

export function stall(durationMs: number): void {
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, durationMs);
}

export function countDegraded(decisions: readonly { degraded?: true }[]): number {
  return decisions.filter((decision) => decision.degraded).length;
}

const FACTORIES = { fixedWindow, leakyBucket, slidingLog, slidingWindow, tokenBucket };
let names = 0;

/** A local limiter, under a new name unless one is given. */
export function local<Options extends { limit: number }>(kind: Kind, options: Options): RateLimiter {
  const capacity = kind === 'leakyBucket' ? { capacity: options.limit } : {};
  const window = 'calendar' in options ? {} : { window: '1h' };
  const settings = { name: `limit-${names++}`, maxKeys: 100, ...window, ...capacity, ...options };
  return FACTORIES[kind](settings as never);
}

export function times<T>(count: number, call: (index: number) => Promise<T>): Promise<T[]> {
  return Promise.all(Array.from({ length: count }, (_, index) => call(index)));
}

export function countAllowed(decisions: readonly { allowed: boolean }[]): number {
  return decisions.filter((decision) => decision.allowed).length;
}

export async function scriptCalls(client: Redis): Promise<number> {
  const counts = (await client.info('commandstats')).matchAll(/cmdstat_eval(?:sha)?:calls=(\d+)/g);
  return [...counts].reduce((sum, [, calls]) => sum + Number(calls), 0);
}

/** Waits until Redis answers for the key. */
export async function recovery(limiter: RemoteLimiter, key = 'probe'): Promise<void> {
  await vi.waitUntil(async () => !(await limiter.peek(key)).degraded, 20_000);
}

/** What Redis counts against the key, once it answers. */
export async function used(limiter: RemoteLimiter, key: string): Promise<number> {
  const { capacity, remaining } = await vi.waitUntil(async () => {
    const decision = await limiter.peek(key);
    return decision.degraded ? undefined : decision;
  }, 20_000);
  return capacity - remaining;
}
