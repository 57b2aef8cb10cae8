// The command's own connection to Redis, through whichever client the project has.
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { sleep } from '../../clock/timers.js';
import { usageError } from './arguments.js';
import { EXIT, Failure } from './failure.js';

const CONNECT_MS = 5000;

type Send = (...words: string[]) => Promise<unknown>;

export interface RedisClient {
  /** For `withRedis`. */
  readonly client: object;
  /** A way to send a command to each master. */
  masters(): Promise<Send[]>;
  send: Send;
}

interface Client {
  connect(): Promise<unknown>;
  on(event: 'error', listener: (error: Error) => void): unknown;
  call: Send;
  sendCommand(words: string[]): Promise<unknown>;
  nodes(role: 'master'): Client[];
  masters: unknown[];
  nodeClient(node: unknown): Promise<Client>;
}

type Make = (...parameters: unknown[]) => Client;
type Construct = new (...parameters: unknown[]) => Client;
type Package = { default: Construct; Cluster: Construct; createClient?: Make; createCluster?: Make };

function loadPackage(): Package {
  for (const from of [join(process.cwd(), 'package.json'), import.meta.url]) {
    for (const name of ['ioredis', 'redis']) {
      try {
        return createRequire(from)(name);
      } catch (error) {
        if ((error as NodeJS.ErrnoException).code !== 'MODULE_NOT_FOUND') throw error;
      }
    }
  }
  throw new Failure(EXIT.failed, 'To reach Redis, install ioredis or redis in this project.');
}

function parseUrl(text: string): URL {
  const url = URL.canParse(text) ? new URL(text) : undefined;
  if (url?.hostname && /^rediss?:$/.test(url.protocol)) return url;
  throw usageError('The URL of Redis must begin with redis:// or rediss://, and have any password percent-encoded.');
}

function makeClient(library: Package, url: URL, isCluster: boolean): Client {
  const [username, password] = [url.username, url.password].map((part) => decodeURIComponent(part) || undefined);
  const tls = url.protocol === 'rediss:';
  if (library.createCluster !== undefined) {
    const socket = { reconnectStrategy: false, ...(tls && { tls }) };
    const ofCluster = { rootNodes: [{ url: url.href }], defaults: { username, password, socket } };
    return isCluster ? library.createCluster(ofCluster) : (library.createClient as Make)({ url: url.href, socket });
  }
  const once = () => null;
  if (!isCluster) return new library.default(url.href, { lazyConnect: true, retryStrategy: once });
  const node = { host: url.hostname.replace(/^\[|\]$/g, ''), port: Number(url.port || 6379) };
  const redisOptions = { username, password, ...(tls && { tls: {} }) };
  return new library.Cluster([node], { lazyConnect: true, clusterRetryStrategy: once, redisOptions });
}

async function open(library: Package, url: URL, isCluster: boolean): Promise<RedisClient> {
  const client = makeClient(library, url, isCluster);
  // What `connect` rejects with may only say that the connection has closed.
  let cause: Error | undefined;
  client.on('error', (error) => {
    cause ??= error;
  });
  const tooLate = sleep(CONNECT_MS, { ref: false }).then(() => Promise.reject(new Error('It does not answer')));
  await Promise.race([client.connect(), tooLate]).catch((error: NodeJS.ErrnoException) => {
    const { message, code } = (cause ?? error) as NodeJS.ErrnoException;
    throw new Failure(EXIT.failed, `Redis at ${url.host} cannot be used: ${message || code}`);
  });
  const isIoRedis = library.createCluster === undefined;
  const sendOn =
    (node: Client): Send =>
    (...words) =>
      isIoRedis ? node.call(...words) : node.sendCommand(words);
  const nodes = () =>
    isIoRedis ? client.nodes('master') : Promise.all(client.masters.map((each) => client.nodeClient(each)));
  return { client, send: sendOn(client), masters: async () => (isCluster ? await nodes() : [client]).map(sendOn) };
}

/** Any node of a Cluster will do. The connection lasts until the process exits. */
export async function connect(text: string): Promise<RedisClient> {
  const [url, library] = [parseUrl(text), loadPackage()];
  const single = await open(library, url, false);
  const isCluster = `${await single.send('INFO', 'cluster').catch(() => '')}`.includes('cluster_enabled:1');
  return isCluster ? open(library, url, true) : single;
}
