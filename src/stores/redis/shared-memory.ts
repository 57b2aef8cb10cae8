// How threads come to use one buffer with no help from the main thread, which may never call `withRedis`.
// Each makes a buffer and announces it, and all move to the oldest they hear of. Until then a thread uses its own.
import { BroadcastChannel, threadId } from 'node:worker_threads';
import { monotonicMs } from '../../clock/precise.js';

/** The number is the version of the buffers' layouts. */
const CHANNEL_NAME = 'weirgate:redis:5';

interface Offer {
  id: string;
  createdAtMs: number;
  creator: number;
  buffer: SharedArrayBuffer;
}

export interface Shared<Contents> {
  current: Contents;
  offer: Offer;
  /** `previous` is what this thread used until now. */
  open(buffer: SharedArrayBuffer, previous?: Contents): Contents;
}

const byId = new Map<string, WeakRef<Shared<unknown>>>();
const collected = new FinalizationRegistry<string>((id) => {
  if (byId.get(id)?.deref() === undefined) byId.delete(id);
});
let channel: BroadcastChannel | undefined;

function hear(offer: Offer): void {
  const own = byId.get(offer.id)?.deref();
  if (own === undefined) return;
  const order = offer.createdAtMs - own.offer.createdAtMs || offer.creator - own.offer.creator;
  if (order > 0) channel?.postMessage(own.offer);
  else if (order < 0) Object.assign(own, { offer, current: own.open(offer.buffer, own.current) });
}

export function shareMemory<Contents>(id: string, bytes: number, open: Shared<Contents>['open']): Shared<Contents> {
  const known = byId.get(id)?.deref();
  if (known !== undefined) return known as Shared<Contents>;
  if (channel === undefined) {
    channel = new BroadcastChannel(CHANNEL_NAME);
    channel.onmessage = (message) => hear((message as { data: Offer }).data);
    channel.unref();
  }
  const offer = { id, createdAtMs: monotonicMs(), creator: threadId, buffer: new SharedArrayBuffer(bytes) };
  const shared = { offer, open, current: open(offer.buffer) };
  byId.set(id, new WeakRef(shared));
  collected.register(shared, id);
  channel.postMessage(offer);
  return shared;
}
