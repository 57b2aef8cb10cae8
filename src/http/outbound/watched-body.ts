// A response that tells when its body has ended, and is otherwise the one that it stands for.
import { clearTimeout, setTimeout } from '../../clock/timers.js';

/** A body this small has ended even if nobody reads it. */
const READ_AHEAD_BYTES = 65_536;
/** A larger one counts as ended once nobody has asked for more for so long. It can still be read. */
const UNREAD_MS = 5000;
const UNREAD_BY_READER_MS = 30_000;

type Reader = ReadableStreamDefaultReader<Uint8Array>;

/** `fetch` frees the connection of a response that is dropped, but not once it has a reader. */
const dropped = new FinalizationRegistry<Feed>((feed) => feed.cancel(undefined).catch(() => {}));

/** The constructor sets none of these, and takes no status above 599. */
function standingFor(original: Response, body: ReadableStream | null): Response {
  const response = new Response(body, { headers: original.headers });
  const fields = ['url', 'redirected', 'type', 'status', 'statusText', 'ok', 'headers'] as const;
  for (const field of fields) Object.defineProperty(response, field, { value: original[field] });
  const clone = () => standingFor(original, Response.prototype.clone.call(response).body);
  return Object.defineProperty(response, 'clone', { value: clone });
}

/** Reads the original body. It holds nothing of the stream that it fills, so that a dropped one is collected. */
class Feed {
  /** They get what passes, and hold nothing back. */
  readonly copies = new Set<ReadableStreamDefaultController<Uint8Array>>();
  readonly #reader: Reader;
  readonly #onEnd: (isWhole: boolean) => void;
  #timer: NodeJS.Timeout | undefined;

  constructor(reader: Reader, onEnd: (isWhole: boolean) => void) {
    this.#reader = reader;
    this.#onEnd = onEnd;
    reader.closed.catch((error) => this.#end(false, (copy) => copy.error(error)));
  }

  #end(isWhole: boolean, endCopy = (copy: ReadableStreamDefaultController) => copy.close()): void {
    clearTimeout(this.#timer);
    this.#onEnd(isWhole);
    this.copies.forEach(endCopy);
    this.copies.clear();
  }

  cancel(reason: unknown): Promise<void> {
    this.#end(false);
    return this.#reader.cancel(reason);
  }

  async fill(target: ReadableByteStreamController, stream: ReadableStream): Promise<void> {
    clearTimeout(this.#timer);
    let read = await this.#reader.read();
    while (read.value?.byteLength === 0) read = await this.#reader.read();
    if (read.done) {
      this.#end(true);
      target.close();
      return target.byobRequest?.respond(0);
    }
    for (const copy of this.copies) copy.enqueue(read.value);
    // A byte stream takes over the buffer that it is given.
    target.enqueue(new Uint8Array(read.value));
    this.#giveUpAfter(UNREAD_MS, new WeakRef(stream));
  }

  #giveUpAfter(delayMs: number, stream?: WeakRef<ReadableStream>): void {
    const giveUp = () =>
      stream?.deref()?.locked ? this.#giveUpAfter(UNREAD_BY_READER_MS - delayMs) : this.#onEnd(false);
    this.#timer = setTimeout(giveUp, delayMs).unref();
  }
}

export interface Watched {
  readonly response: Response;
  /** Another with the same body, to be made before any is read. `drop` stops keeping it. */
  copy(): { response: Response; drop(): void };
}

/** `onEnd` can be called more than once. */
export function watchBody(original: Response, onEnd: (isWhole: boolean) => void): Watched {
  // Another `fetch` can give a Node stream, which is left alone.
  if (typeof original.body?.getReader !== 'function') {
    onEnd(true);
    return { response: original, copy: () => ({ response: original.clone(), drop() {} }) };
  }
  const feed = new Feed(original.body.getReader(), onEnd);
  const stream: ReadableStream = new ReadableStream(
    { type: 'bytes', pull: (target) => feed.fill(target, stream), cancel: (reason) => feed.cancel(reason) },
    { highWaterMark: READ_AHEAD_BYTES + 1 },
  );
  dropped.register(stream, feed);
  return { response: standingFor(original, stream), copy: () => copyOf(original, feed) };
}

function copyOf(original: Response, { copies }: Feed): ReturnType<Watched['copy']> {
  let own: ReadableStreamDefaultController<Uint8Array>;
  const drop = () => void copies.delete(own);
  const start = (controller: typeof own) => {
    own = controller;
    copies.add(own);
  };
  return { response: standingFor(original, new ReadableStream({ start, cancel: drop })), drop };
}
