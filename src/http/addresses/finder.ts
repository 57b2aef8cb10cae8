// Finds out which client sent a request.
import type { IncomingMessage } from 'node:http';
import proxyaddr from 'proxy-addr';
import { fromBooleanText, fromDigits, invalidArgument, invalidOption, parseCount } from '../../model/input.js';
import { warnOnce } from '../../model/warnings.js';
import { adopt } from '../../rules/callbacks.js';
import { addressKey, bareAddress, isKeyOfAddress, parseSubnetBits } from './client-key.js';

type Trust = (address: string, hop: number) => boolean;

const MAX_HOPS = 100;
const UNKNOWN_KEY = addressKey(undefined, 0);
const LOOPBACK = ['127.0.0.1', '::1'];

/** On the socket, which is quicker than a WeakMap. The address is kept too, since a proxy's carries many clients. */
const LAST_KEY = Symbol('weirgate.lastKey');
type Remembering = { [LAST_KEY]?: { address: string | undefined; subnetBits: number; key: string } };

function trustRanges(given: unknown): Trust {
  const ranges = typeof given === 'string' ? given.split(',').map((range) => range.trim()) : given;
  try {
    const trust = proxyaddr.compile(ranges as string[]);
    // Some proxies write a port after the address, which proxy-addr does not read.
    return (address, hop) => trust(bareAddress(address), hop);
  } catch {
    throw invalidOption(
      'trustProxy',
      given,
      "true, false, a number of hops, a function, or addresses, subnets, 'loopback', 'linklocal' and 'uniquelocal'",
    );
  }
}

/** A promise is truthy, so an async function would trust every address. */
function trustFunction(trust: Trust): Trust {
  return (address, hop) => {
    const result = adopt(trust(address, hop));
    if (!(result instanceof Promise)) return Boolean(result);
    result.catch(() => {});
    throw invalidArgument('result of trustProxy', result, 'true or false, not a promise');
  };
}

export interface ProxySetting {
  readonly name: string;
  readonly trustsAll: boolean;
}

/** Where a request came from. */
export interface Origin {
  readonly socket: object | undefined;
  readonly peerAddress: string | undefined;
  /** The client, as the framework's own proxy setting has it. */
  readonly frameworkAddress: string | undefined;
  readonly forwardedFor: unknown;
  /** The framework's setting for proxies, where it trusts none or is known to trust any. */
  readonly proxySetting: ProxySetting | undefined;
  readonly hasClientLeft: boolean;
}

export class AddressFinder {
  readonly #trust: Trust | undefined;
  readonly #hasRanges: boolean = false;
  readonly #subnetBits: number;
  #watchesProxySetting: boolean;
  #isFirstRequest = true;

  constructor(trustProxy: unknown, ipv6Subnet: unknown) {
    const given = fromBooleanText(trustProxy);
    if (typeof given === 'function') this.#trust = trustFunction(given as Trust);
    else if (typeof given === 'boolean') this.#trust = () => given;
    // Digits from an environment variable are a count, though proxy-addr would read '1' as the address 0.0.0.1.
    else if (typeof fromDigits(given) === 'number') {
      const hops = parseCount('trustProxy', given, 0, MAX_HOPS);
      this.#trust = (_address, hop) => hop < hops;
    } else if (given !== undefined) {
      this.#trust = trustRanges(given);
      this.#hasRanges = !Array.isArray(given) || given.length > 0;
    }
    this.#watchesProxySetting = given === undefined;
    this.#subnetBits = parseSubnetBits(ipv6Subnet);
  }

  #addressOf(origin: Origin): string | undefined {
    const trust = this.#trust;
    if (trust === undefined) return origin.frameworkAddress || origin.peerAddress;
    const request = {
      socket: { remoteAddress: origin.peerAddress },
      headers: { 'x-forwarded-for': origin.forwardedFor },
    };
    return proxyaddr(request as unknown as IncomingMessage, (address, hop) => {
      if (address !== undefined) return trust(address, hop);
      // A Unix socket's peer is on this machine. With no socket at all, the peer is the platform that runs the app.
      return (this.#hasRanges && origin.socket === undefined) || LOOPBACK.some((local) => trust(local, hop));
    });
  }

  /** Nothing tells where it came from. Text that is no address is the client's doing, and does not count here. */
  isUnknowable(origin: Origin, key: string): boolean {
    return key === UNKNOWN_KEY && !origin.hasClientLeft && this.#addressOf(origin) === undefined;
  }

  /** The framework's idea of the client counts too, since earlier middleware goes by that. */
  isKeyOf(origin: Origin, key: string): boolean {
    const { frameworkAddress } = origin;
    return (
      isKeyOfAddress(key, this.#addressOf(origin)) || (!!frameworkAddress && isKeyOfAddress(key, frameworkAddress))
    );
  }

  /** Nothing can be done about either but to say so: only the owner knows which proxies are theirs. */
  #checkProxySetting(origin: Origin): void {
    if (this.#isFirstRequest || origin.forwardedFor !== undefined) {
      const { name, trustsAll } = origin.proxySetting ?? {};
      const isMisled = trustsAll || (name !== undefined && origin.forwardedFor !== undefined);
      const problem = trustsAll
        ? `${name} is true, so a client can choose its own address with X-Forwarded-For. Set it to the number of proxies.`
        : `A request has X-Forwarded-For and no proxy is trusted, so all clients of a proxy share its count. Set ${name}, or give rateLimit trustProxy: false if there is no proxy.`;
      if (isMisled) warnOnce('WEIRGATE_TRUST_PROXY', `${name}`, problem);
      this.#watchesProxySetting = !isMisled && name !== undefined;
    }
    this.#isFirstRequest = false;
  }

  /** Warns of a set-up under which a rule cannot count by this key. */
  checkKey(origin: Origin, key: string): void {
    if (this.#watchesProxySetting) this.#checkProxySetting(origin);
    if (key === UNKNOWN_KEY && !origin.hasClientLeft) {
      const message =
        "A request has no client address, so it shares one count with all others like it. Set rateLimit's " +
        "trustProxy (to 'loopback' behind a proxy on a Unix socket), or give the rule a key.";
      warnOnce('WEIRGATE_NO_ADDRESS', '', message);
    }
  }

  keyOf(origin: Origin): string {
    const socket: Remembering | undefined = origin.socket;
    const address = this.#addressOf(origin);
    const last = socket?.[LAST_KEY];
    if (last !== undefined && last.address === address && last.subnetBits === this.#subnetBits) return last.key;
    const key = addressKey(address, this.#subnetBits);
    if (socket !== undefined) socket[LAST_KEY] = { address, subnetBits: this.#subnetBits, key };
    return key;
  }
}
