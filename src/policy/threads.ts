// One policy for the threads of a process. Only a thread that makes a limiter can hand it on, so the first to load the
// policy reads the file, and tells its workers of each version and that version's limiters.
import { randomUUID } from 'node:crypto';
import { BroadcastChannel, getEnvironmentData, isMainThread, threadId } from 'node:worker_threads';
import { markIfInCluster } from '../limiters/cluster.js';
import { attachHandle, createLimiter } from '../limiters/create.js';
import type { Borrowed } from '../limiters/host-app.js';
import { memoryStoreOf } from '../limiters/registry.js';
import { LimiterError } from '../model/errors.js';
import { passToWorkers } from '../model/runtime.js';
import type { HandleData } from '../stores/memory/handle.js';
import type { MemoryStore } from '../stores/memory/store.js';
import type { Limit } from './definition.js';
import type { Lender } from './stock.js';
import type { Version } from './version.js';

interface Published {
  readonly leaderThreadId: number;
  readonly channelName: string;
  /** Rises with each version. */
  number: number;
  text: string;
  /** By shape, which holds the name. */
  handles: Map<string, HandleData>;
  /** The policies in the leader's thread that have this file open, as each bundle of a server does. */
  users: number;
}

const ASKS_FOR_LATEST = 'latest';

export class Threads implements Lender {
  readonly isFollower: boolean;
  readonly #environmentKey: string;
  readonly #isPerProcess: boolean;
  #published: Published;
  #channel: BroadcastChannel | undefined;
  #hasFollowers = false;

  constructor(path: string, mayLead: boolean, isPerProcess: boolean) {
    this.#environmentKey = `weirgate:policy:${path}`;
    this.#isPerProcess = isPerProcess;
    const found = getEnvironmentData(this.#environmentKey) as Published | undefined;
    if (found === undefined && !isMainThread && !mayLead) {
      const message = `This worker inherited no policy from ${JSON.stringify(path)}, and its own would multiply the limits.`;
      const advice =
        "Load it in the main thread before workers start. Tests that run in threads pass { ifMissing: 'create' }.";
      throw new LimiterError('ERR_NOT_SHARED', `${message} ${advice}`);
    }
    const channelName = `weirgate:policy:${randomUUID()}`;
    this.#published = found ?? {
      leaderThreadId: threadId,
      channelName,
      number: 0,
      text: '',
      handles: new Map(),
      users: 0,
    };
    this.isFollower = this.#published.leaderThreadId !== threadId;
    this.#published.users++;
  }

  get text(): string {
    return this.#published.text;
  }

  identityOf({ shape }: Limit): string {
    return this.isFollower ? `${this.#published.handles.get(shape)?.id}` : shape;
  }

  lend({ shape, spec, options, highestLimit }: Limit): Borrowed {
    const handle = this.#published.handles.get(shape);
    const hasRoom = this.isFollower || spec.kind !== 'slidingLog' || highestLimit <= (handle?.spec.ringLength ?? 0);
    if (handle !== undefined && hasRoom) return { limiter: attachHandle(handle, undefined), giveBack() {} };
    const limiter = createLimiter(spec.kind, options);
    if (!this.#isPerProcess) markIfInCluster(memoryStoreOf(limiter) as MemoryStore);
    limiter.share();
    return { limiter, giveBack() {} };
  }

  publish(text: string, { limits }: Version): void {
    if (this.isFollower) return;
    this.#published.number++;
    this.#published.text = text;
    this.#published.handles = new Map(limits.map(({ limit, opened }) => [limit.shape, opened.local.handle]));
    passToWorkers(this.#environmentKey, this.#published);
    if (this.#hasFollowers) this.#channel?.postMessage(this.#published);
  }

  /** A follower hears of each version. It asks for the latest, since one may have come while it started. */
  listen(onText: (text: string) => void): void {
    const channel = new BroadcastChannel(this.#published.channelName);
    this.#channel = channel;
    channel.onmessage = (event) => {
      const { data } = event as { data: Published | typeof ASKS_FOR_LATEST };
      if (data === ASKS_FOR_LATEST && !this.isFollower) {
        this.#hasFollowers = true;
        channel.postMessage(this.#published);
      } else if (data !== ASKS_FOR_LATEST && this.isFollower && data.number > this.#published.number) {
        this.#published = data;
        onText(data.text);
      }
    };
    channel.unref();
    if (this.isFollower) channel.postMessage(ASKS_FOR_LATEST);
  }

  close(): void {
    this.#channel?.close();
    if (!this.isFollower && --this.#published.users === 0) passToWorkers(this.#environmentKey, undefined);
  }
}
