// One log, plain, gzipped or piped, read a piece at a time.
import { createReadStream, statSync } from 'node:fs';
import { pipeline, Readable } from 'node:stream';
import { StringDecoder } from 'node:string_decoder';
import { createGunzip } from 'node:zlib';
import { EXIT, Failure } from '../command/failure.js';
import { quoted } from '../command/text.js';
import { type Entry, LineParser } from './lines.js';

const LONGEST_LINE = 2 ** 20;
const PIECE_BYTES = 2 ** 17;

export interface Listener {
  onEntry(entry: Entry): void;
  onUnreadable(where: string, why: string): void;
}

export class Log {
  /** Undefined for a pipe. */
  readonly bytes: number | undefined;
  bytesRead = 0;
  /** How far it has come: the latest time that two lines in a row have reached, so that one wrong time moves nothing. */
  reachedMs = -Infinity;
  readonly #path: string;
  readonly #pieces = this.#read();
  readonly #parser = new LineParser();
  readonly #decoder = new StringDecoder();
  #rest = '';
  #lines = 0;
  #lastMs = Infinity;

  constructor(path: string) {
    this.#path = path;
    const stats = path === '-' ? undefined : this.#failing(() => statSync(path));
    this.bytes = stats?.isFile() ? stats.size : undefined;
  }

  #failure(error: unknown): Failure {
    return new Failure(EXIT.failed, `The log ${quoted(this.#path)} cannot be read: ${(error as Error).message}.`);
  }

  #failing<T>(work: () => T): T {
    try {
      return work();
    } catch (error) {
      throw this.#failure(error);
    }
  }

  async *#readBytes(): AsyncGenerator<Buffer> {
    for await (const piece of this.#path === '-'
      ? process.stdin
      : createReadStream(this.#path, { highWaterMark: PIECE_BYTES })) {
      this.bytesRead += piece.length;
      yield piece;
    }
  }

  async *#read(): AsyncGenerator<Buffer> {
    const rest = this.#readBytes();
    const { value: first, done } = await rest.next();
    if (done) return;
    const all = (async function* () {
      yield first;
      yield* rest;
    })();
    // No text begins with gzip's first byte.
    yield* first[0] === 0x1f ? pipeline(Readable.from(all), createGunzip({ chunkSize: PIECE_BYTES }), () => {}) : all;
  }

  /** False once it has ended. */
  async readMore(listener: Listener): Promise<boolean> {
    const { value, done } = await this.#pieces.next().catch((error) => Promise.reject(this.#failure(error)));
    const text = done ? this.#decoder.end() : this.#decoder.write(value);
    const lines = text.split(text.includes('\n') ? '\n' : '\r');
    lines[0] = this.#rest.length > LONGEST_LINE ? this.#rest : this.#rest + lines[0];
    this.#rest = done ? '' : (lines.pop() as string);
    for (const line of lines) this.#take(line.trim(), listener);
    return !done;
  }

  #take(line: string, listener: Listener): void {
    this.#lines++;
    if (line === '') return;
    const entry = line.length > LONGEST_LINE ? 'it is over 1 MiB' : this.#parser.parse(line);
    if (typeof entry === 'string') return void listener.onUnreadable(`${this.#path}:${this.#lines}`, entry);
    if (this.#lastMs !== Infinity) this.reachedMs = Math.max(this.reachedMs, Math.min(this.#lastMs, entry.timeMs));
    this.#lastMs = entry.timeMs;
    listener.onEntry(entry);
  }
}
