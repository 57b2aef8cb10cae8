// The little that is needed of ioredis and node-redis, behind one interface.
import { randomUUID } from 'node:crypto';
import slotOf from 'cluster-key-slot';
import { invalidOption, kindOf } from '../../../model/input.js';
import { voidCalls } from '../script/script.js';
import { hasCode, isFromRedis } from './errors.js';

export interface Connection {
  evalSha(sha: string, keys: string[], packed: Buffer): Promise<unknown>;
  eval(source: string, keys: string[], packed: Buffer): Promise<unknown>;
  /** Cluster clients: the node that serves a key, as far as the client knows. */
  readonly nodeOf: ((redisKey: string) => string | undefined) | undefined;
  /** What the client puts before every key. */
  readonly keyPrefix: string;
  /** Clients with the same one, in any thread, reach the same keys. It holds no password. */
  readonly destination: string;
  /** It may send a command again that Redis has run, and gives no sign of that. */
  readonly repeatsUnseen: boolean;
  /** The batches that await a reply. */
  readonly inFlight: Set<Buffer>;
}

type IoEval = (script: string, keyCount: number, ...args: (string | Buffer)[]) => Promise<unknown>;
interface IoRedis {
  evalsha: IoEval;
  eval: IoEval;
  on(event: string, listener: (node: IoRedis) => void): unknown;
  status?: string;
  nodes(role: 'all' | 'master'): IoRedis[];
  options?: { keyPrefix?: string; db?: number; name?: string; sentinels?: unknown[] } & Address;
  isCluster?: boolean;
  startupNodes?: unknown[];
  slots: (string[] | undefined)[];
}

type NodeEval = (script: string, options: { keys: string[]; arguments: Buffer[] }) => Promise<unknown>;
interface NodeRedis {
  evalSha: NodeEval;
  eval: NodeEval;
  options?: { legacyMode?: boolean; database?: number; keyPrefix?: string | Buffer } & Address;
  _options?: { rootNodes?: unknown[] };
  v4: NodeRedis;
  /** As a Cluster client has it. */
  sendCommand(firstKey: string, isReadOnly: boolean, args: (string | Buffer)[]): Promise<unknown>;
  _keyPrefix?: string | Buffer;
  slots?: ({ master: { address: string } } | undefined)[];
}

interface Address {
  host?: string;
  port?: number;
  path?: string;
  url?: string;
  socket?: Address;
}

function describeAddress(given: unknown): unknown {
  if (typeof given !== 'object' || given === null) return `${given}`.replace(/^.*@/, '');
  const { host, port, path, url, socket } = given as Address;
  return [host, port, path, url && describeAddress(url), socket && describeAddress(socket)];
}

/** A client that does not show where it connects shares with no other. */
function destinationOf(servers: unknown[] | undefined, ...rest: unknown[]): string {
  return servers === undefined ? randomUUID() : JSON.stringify([servers.map(describeAddress), ...rest]);
}

/** After a reconnect ioredis sends unanswered commands again, though Redis may have run them. */
function voidOnClose(connection: IoRedis, inFlight: Set<Buffer>): void {
  // One that never became ready has written none of them.
  let isReady = connection.status === 'ready';
  connection.on('ready', () => {
    isReady = true;
  });
  connection.on('close', () => {
    if (isReady) inFlight.forEach(voidCalls);
    isReady = false;
  });
}

type Run = (method: 'evalsha' | 'eval', script: string, keys: string[], packed: Buffer) => Promise<unknown>;

function runOn(client: IoRedis): Run {
  return (method, script, keys, packed) => client[method](script, keys.length, ...keys, packed);
}

/**
 * While a slot moves, Redis refuses a command for several of its keys. A Cluster client would repeat it for seconds, in
 * silence. So such a command goes straight to its node, and the refusal comes back at once.
 */
function runOnCluster(cluster: IoRedis, keyPrefix: string, nodeOf: (redisKey: string) => string | undefined): Run {
  const runRouted = runOn(cluster);
  return (method, script, keys, packed) => {
    const address = cluster.status === 'ready' && keys.some((key) => key !== keys[0]) && nodeOf(keys[0]);
    const node =
      address && cluster.nodes('master').find(({ options }) => `${options?.host}:${options?.port}` === address);
    const nodesPrefix = node ? (node.options?.keyPrefix ?? '') : '';
    if (!node || !['', keyPrefix].includes(nodesPrefix)) return runRouted(method, script, keys, packed);
    const named = nodesPrefix === keyPrefix ? keys : keys.map((key) => keyPrefix + key);
    return runOn(node)(method, script, named, packed).catch((error) => {
      const needsRouting = !isFromRedis(error) || hasCode(error, 'MOVED') || hasCode(error, 'CLUSTERDOWN');
      return needsRouting ? runRouted(method, script, keys, packed) : Promise.reject(error);
    });
  };
}

function fromIoRedis(client: IoRedis): Connection {
  const inFlight = new Set<Buffer>();
  const { options, isCluster } = client;
  for (const connection of isCluster ? client.nodes('all') : [client]) voidOnClose(connection, inFlight);
  if (isCluster) client.on('+node', (node) => voidOnClose(node, inFlight));
  const keyPrefix = options?.keyPrefix ?? '';
  const servers = client.startupNodes ?? options?.sentinels ?? (options && [options]);
  const nodeOf = (redisKey: string) => client.slots[slotOf(keyPrefix + redisKey)]?.[0];
  const run = isCluster ? runOnCluster(client, keyPrefix, nodeOf) : runOn(client);
  return {
    evalSha: (sha, keys, packed) => run('evalsha', sha, keys, packed),
    eval: (source, keys, packed) => run('eval', source, keys, packed),
    nodeOf: isCluster ? nodeOf : undefined,
    keyPrefix,
    destination: destinationOf(servers, options?.name, options?.db, keyPrefix),
    repeatsUnseen: false,
    inFlight,
  };
}

/** The first Cluster clients of node-redis 4 send a script to any node, unless they are told its key. */
function routedByKey(client: NodeRedis): Pick<NodeRedis, 'evalSha' | 'eval'> {
  const send =
    (command: string): NodeEval =>
    (script, { keys, arguments: args }) =>
      client.sendCommand(keys[0], false, [command, script, `${keys.length}`, ...keys, ...args]);
  return { evalSha: send('EVALSHA'), eval: send('EVAL') };
}

function fromNodeRedis(client: NodeRedis, commands: Pick<NodeRedis, 'evalSha' | 'eval'> = client): Connection {
  const { options } = client;
  const keyPrefix = `${client._keyPrefix ?? options?.keyPrefix ?? ''}`;
  const isCluster = 'slots' in client;
  const servers = isCluster ? client._options?.rootNodes : options && [options];
  return {
    evalSha: (sha, keys, packed) => commands.evalSha(sha, { keys, arguments: [packed] }),
    eval: (source, keys, packed) => commands.eval(source, { keys, arguments: [packed] }),
    nodeOf: isCluster ? (redisKey) => client.slots?.[slotOf(keyPrefix + redisKey)]?.master.address : undefined,
    keyPrefix,
    destination: destinationOf(servers, options?.database, keyPrefix),
    // A Sentinel client, or one that was taken from it with `acquire`.
    repeatsUnseen: 'getMasterNode' in client || 'release' in client,
    inFlight: new Set(),
  };
}

export function connectTo(given: unknown): Connection {
  const client = given as IoRedis & NodeRedis;
  const refuse = (shown: unknown, more = '') =>
    invalidOption('client', shown, `an ioredis or node-redis client${more}`);
  // In its legacy mode node-redis 4 takes callbacks, and keeps the methods that return promises apart.
  if (client?.options?.legacyMode) return fromNodeRedis(client, client.v4);
  const isNodeRedis = typeof client?.evalSha === 'function';
  if (!isNodeRedis && typeof client?.evalsha !== 'function') {
    // A URL or a client's options may hold a password, which must not reach a log.
    throw refuse(kindOf(given));
  }
  if (typeof client.on !== 'function' && !('isOpen' in client)) {
    throw refuse('an object whose commands return no promises', ' itself, not its legacy(), multi() or pipeline()');
  }
  if ('getSlotMaster' in client && !('slots' in (client as object))) return fromNodeRedis(client, routedByKey(client));
  return isNodeRedis ? fromNodeRedis(client) : fromIoRedis(client);
}
