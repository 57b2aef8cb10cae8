// One request on its way through one `rateLimit`, as the core sees it on every framework. It is kept on the request,
// for later middleware and for the handler.
import type { Eventually } from '../model/eventually.js';
import type { Callback } from '../rules/callbacks.js';
import type { RuleCharge, Subject } from '../rules/charges.js';
import type { RequestLine } from '../rules/policy.js';
import { chosenKey } from './addresses/client-key.js';
import type { Origin, ProxySetting } from './addresses/finder.js';
import type { Settings } from './options.js';

/** The status that logs show for a request whose client left before it was let in, as nginx has it. */
export const CLIENT_LEFT = 499;
export const OWN_PROXY_SETTING: ProxySetting = { name: "rateLimit's trustProxy", trustsAll: false };

/** Registered, so that a second copy of the package finds it too. The number rises when `Exchange` changes. */
const LATEST = Symbol.for('weirgate.exchange.1');
type Marked = { [LATEST]?: Exchange };

const NO_CHARGES: readonly RuleCharge[] = [];

const lowerCaseNames = new Map<string, string>();

/** For the few names that are written here. Lowering one anew, and looking the new text up, costs more than a decision. */
export function inLowerCase(name: string): string {
  return lowerCaseNames.get(name) ?? (lowerCaseNames.set(name, name.toLowerCase()).get(name) as string);
}

export interface HeaderTarget {
  /** The name is in lower case. */
  getHeader(name: string): unknown;
  setHeader(name: string, value: string): unknown;
}

export interface EndListener {
  /**
   * The handler has nothing more to do, whether or not the client is still there. It can be called more than once.
   * True asks for the response's last bytes to be held back a moment, so that Redis hears before the client does.
   */
  onEnd(status: number | undefined): boolean;
  onClientLeft(): void;
}

export abstract class Exchange<Request extends object = object> implements Subject, RequestLine, Origin, HeaderTarget {
  readonly settings: Settings;
  /** The framework's own, for callbacks. */
  readonly request: Request;
  /** That of the `rateLimit` before this one. */
  readonly earlier: Exchange | undefined;
  /** In the order of the rules that applied. */
  charges = NO_CHARGES;
  isShed = false;
  /** Only for rules that are used up, or that share a name. */
  notes: Map<RuleCharge, { resetMs?: number; label?: string }> | undefined;
  #client: string | undefined;

  constructor(settings: Settings, request: Request) {
    this.settings = settings;
    this.request = request;
    this.earlier = (request as Marked)[LATEST];
    (request as Marked)[LATEST] = this;
  }

  /** The key of the client's address. */
  get client(): string {
    this.#client ??= this.settings.addresses.keyOf(this);
    return this.#client;
  }

  defaultKey(): string {
    this.settings.addresses.checkKey(this, this.client);
    return this.client;
  }

  keyFrom(choose: Callback): Eventually<unknown> {
    // A function with default or rest parameters does not tell whether it reads the second.
    return chosenKey(choose, this, choose.length > 1 ? this.defaultKey() : this.client);
  }

  isOwnKey(key: string): boolean {
    return this.settings.addresses.isKeyOf(this, key);
  }

  note(charge: RuleCharge, note: { resetMs?: number; label?: string }): void {
    this.notes ??= new Map();
    this.notes.set(charge, { ...this.notes.get(charge), ...note });
  }

  abstract get response(): unknown;
  abstract get method(): string | undefined;
  abstract get target(): string | undefined;
  abstract get socket(): object | undefined;
  abstract get peerAddress(): string | undefined;
  abstract get frameworkAddress(): string | undefined;
  abstract get forwardedFor(): unknown;
  abstract get proxySetting(): ProxySetting | undefined;
  abstract get hasClientLeft(): boolean;
  /** The response's status, once that is final. */
  abstract get status(): number | undefined;

  abstract getHeader(name: string): unknown;
  abstract setHeader(name: string, value: string): void;
  /** Calls back once, if the client leaves or something else answers it. Returns a way to stop. */
  abstract onClose(listener: () => void): () => void;
  abstract watchEnd(listener: EndListener): void;
  /** Takes what the handler returned. */
  abstract follow(handling: unknown): void;
}

/** Oldest first. */
export function exchangesUpTo(last: Exchange | undefined): Exchange[] {
  return last === undefined ? [] : [...exchangesUpTo(last.earlier), last];
}

export function exchangesOn(request: object): Exchange[] {
  return exchangesUpTo((request as Marked)[LATEST]);
}
