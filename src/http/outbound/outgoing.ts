// The arguments of one call to `fetch`, kept so that they can be sent later, and again.
import type { Eventually } from '../../model/eventually.js';
import { adopt, type Callback } from '../../rules/callbacks.js';
import type { Subject } from '../../rules/charges.js';

export type Fetch = typeof globalThis.fetch;
type Input = Parameters<Fetch>[0];
type Body = RequestInit['body'];

const INIT_FIELDS = [
  ...['method', 'headers', 'body', 'signal', 'redirect', 'duplex', 'keepalive', 'integrity'],
  ...['cache', 'credentials', 'mode', 'referrer', 'referrerPolicy', 'dispatcher'],
];

/** The options can be another Request, whose fields a spread would miss. */
function ownFieldsOf(init: RequestInit): RequestInit {
  const fields = INIT_FIELDS.map((name) => [name, Reflect.get(init, name)]);
  return { ...init, ...Object.fromEntries(fields.filter(([, value]) => value !== undefined)) };
}

function isStream(body: Body): boolean {
  return typeof body === 'object' && body !== null && (Symbol.asyncIterator in body || 'getReader' in body);
}

/** `fetch` reads its arguments at once, so its caller may go on to change them. */
function copyOf(body: Body): Body {
  if (ArrayBuffer.isView(body)) return new Uint8Array(body.buffer, body.byteOffset, body.byteLength).slice();
  if (body instanceof ArrayBuffer) return body.slice(0);
  if (body instanceof URLSearchParams) return new URLSearchParams(body);
  if (!(body instanceof FormData)) return body;
  const form = new FormData();
  for (const [name, value] of body) form.append(name, value);
  return form;
}

/** A Request does not show where its body comes from, but the standard refuses this mode for a stream alone. */
function hasStreamedBody(request: Request): boolean {
  let probe = request.clone();
  try {
    probe = new Request(probe, { method: 'POST', mode: 'no-cors' });
    return false;
  } catch {
    return true;
  } finally {
    probe.body?.cancel().catch(() => {});
  }
}

export class Outgoing implements Subject {
  readonly origin: string;
  readonly signal: AbortSignal | undefined;
  /** False if its body is a stream. */
  readonly isRepeatable: boolean;
  /** A Request's own signal follows its maker's only while the Request lives. */
  readonly #input: Input;
  readonly #init: RequestInit;
  readonly #original: Request;
  #shown: Request | undefined;

  /** Throws what `fetch` would reject with. */
  constructor(input: Input, given: RequestInit | undefined) {
    const init = given && ownFieldsOf(given);
    const isRequest = input instanceof Request;
    const body = init?.body ?? undefined;
    this.#input = input;
    this.#original = new Request(input, init);
    this.origin = new URL(this.#original.url).origin;
    this.signal = (init?.signal === undefined && isRequest ? input.signal : init?.signal) ?? undefined;
    this.isRepeatable = body === undefined ? !this.#original.body || !hasStreamedBody(this.#original) : !isStream(body);
    // Another `fetch` may not know this Request class, so it gets a URL if it was given one.
    if (isRequest) {
      const { referrer, referrerPolicy } = this.#original;
      this.#init = {
        ...init,
        referrer,
        referrerPolicy,
        headers: undefined,
        body: undefined,
        signal: this.signal ?? null,
      };
    } else this.#init = { ...init, headers: init?.headers && new Headers(init.headers), body: copyOf(body) };
  }

  get method(): string {
    return this.#original.method;
  }

  /** Each callback can read the body, unless that is a stream. */
  get request(): Request {
    if (!this.isRepeatable) return this.#original;
    if (this.#shown === undefined || this.#shown.bodyUsed) this.#shown = this.#original.clone();
    return this.#shown;
  }

  defaultKey(): string {
    return this.origin;
  }

  keyFrom(choose: Callback): Eventually<unknown> {
    return adopt(choose(this.request, this.origin));
  }

  sendBy(send: Fetch): Promise<Response> {
    const original = this.#original;
    if (this.#input instanceof Request) return send(this.isRepeatable ? original.clone() : original, this.#init);
    return send(original.url, this.isRepeatable ? this.#init : { ...this.#init, body: original.body });
  }
}
