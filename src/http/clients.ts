// Finds out which client sent a request.
import type { IncomingMessage } from 'node:http';
import proxyaddr from 'proxy-addr';
import { fromBooleanText, fromDigits, invalidArgument, invalidOption, parseCount } from '../model/input.js';
import { warnOnce } from '../model/warnings.js';
import { adopt } from './callbacks.js';
import { addressKey, bareAddress, isKeyOfAddress, parseSubnetBits } from './client-key.js';
import type { Exchange } from './exchange.js';

type Trust = (address: string, hop: number) => boolean;

const MAX_HOPS = 100;
const UNKNOWN_KEY = addressKey(undefined, 0);
const LOOPBACK = ['127.0.0.1', '::1'];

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

export class Clients {
  readonly #trust: Trust | undefined;
  readonly #hasRanges: boolean = false;
  readonly #subnetBits: number;
  #watchesProxySetting: boolean;
  #isFirstRequest = true;
  /** The address is kept too, since a proxy's connection carries many clients. */
  readonly #lastBySocket = new WeakMap<object, { address: string | undefined; key: string }>();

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

  #addressOf(exchange: Exchange): string | undefined {
    const trust = this.#trust;
    if (trust === undefined) return exchange.frameworkAddress || exchange.peerAddress;
    const request = {
      socket: { remoteAddress: exchange.peerAddress },
      headers: { 'x-forwarded-for': exchange.forwardedFor },
    };
    return proxyaddr(request as unknown as IncomingMessage, (address, hop) => {
      if (address !== undefined) return trust(address, hop);
      // A Unix socket's peer is on this machine. With no socket at all, the peer is the platform that runs the app.
      return (this.#hasRanges && exchange.socket === undefined) || LOOPBACK.some((local) => trust(local, hop));
    });
  }

  /** The framework's idea of the client counts too, since earlier middleware goes by that. */
  isKeyOf(exchange: Exchange, key: string): boolean {
    const { frameworkAddress } = exchange;
    return (
      isKeyOfAddress(key, this.#addressOf(exchange)) || (!!frameworkAddress && isKeyOfAddress(key, frameworkAddress))
    );
  }

  keyOf(exchange: Exchange): string {
    exchange.client ??= this.#findKey(exchange);
    return exchange.client;
  }

  /** Nothing can be done about either but to say so: only the owner knows which proxies are theirs. */
  #checkProxySetting(exchange: Exchange): void {
    if (this.#isFirstRequest || exchange.forwardedFor !== undefined) {
      const { name, trustsAll } = exchange.proxySetting ?? {};
      const isMisled = trustsAll || (name !== undefined && exchange.forwardedFor !== undefined);
      const problem = trustsAll
        ? `${name} is true, so a client can choose its own address with X-Forwarded-For. Set it to the number of proxies.`
        : `A request has X-Forwarded-For and no proxy is trusted, so all clients of a proxy share its count. Set ${name}, or give rateLimit trustProxy: false if there is no proxy.`;
      if (isMisled) warnOnce('WEIRGATE_TRUST_PROXY', `${name}`, problem);
      this.#watchesProxySetting = !isMisled && name !== undefined;
    }
    this.#isFirstRequest = false;
  }

  /** For a rule that counts by address. */
  defaultKeyOf(exchange: Exchange): string {
    const key = this.keyOf(exchange);
    if (this.#watchesProxySetting) this.#checkProxySetting(exchange);
    if (key === UNKNOWN_KEY && !exchange.hasClientLeft) {
      const message =
        "A request has no client address, so it shares one count with all others like it. Set rateLimit's " +
        "trustProxy (to 'loopback' behind a proxy on a Unix socket), or give the rule a key.";
      warnOnce('WEIRGATE_NO_ADDRESS', '', message);
    }
    return key;
  }

  #findKey(exchange: Exchange): string {
    const { socket } = exchange;
    const address = this.#addressOf(exchange);
    const last = socket && this.#lastBySocket.get(socket);
    if (last !== undefined && last.address === address) return last.key;
    const key = addressKey(address, this.#subnetBits);
    if (socket !== undefined) this.#lastBySocket.set(socket, { address, key });
    return key;
  }
}
