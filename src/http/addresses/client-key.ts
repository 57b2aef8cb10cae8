// From address text to a key, and the wall between those keys and the ones that rules choose.
import { isIPv4 } from 'node:net';
import ipaddr from 'ipaddr.js';
import { setImmediate } from '../../clock/timers.js';
import type { Eventually } from '../../model/eventually.js';
import { parseCount } from '../../model/input.js';
import { warnOnce } from '../../model/warnings.js';
import { adopt, type Callback } from '../../rules/callbacks.js';

/** A home or a small site is usually given a /56, and can send from any address in it. */
const DEFAULT_SUBNET_BITS = 56;
/** Twice what an address with brackets, zone and port needs. Longer text is not parsed. */
const MAX_ADDRESS_LENGTH = 140;
const MAPPED_PREFIX = '::ffff:';
/** With any number of `<` in front, so that adding one more maps no two keys together. */
const LOOKS_LIKE_CLIENT_KEY = /^<+ip:[^>]*>$/;

let lastClientKey: string | undefined;
let pendingKeyFunctions = 0;
/** What `clientKey` has made in this turn of the event loop, while async `key` functions were pending. */
const madeInThisTurn: string[] = [];

export function parseSubnetBits(ipv6Subnet: unknown = DEFAULT_SUBNET_BITS): number {
  return parseCount('ipv6Subnet', ipv6Subnet, 1, 128);
}

/** Without brackets, port and zone. */
export function bareAddress(address: unknown): string {
  if (typeof address !== 'string' || address.length > MAX_ADDRESS_LENGTH) return '';
  const text = address.trim();
  const host = /^\[(.*)\](?::\d+)?$/.exec(text)?.[1] ?? /^(.*\.\d+):\d+$/.exec(text)?.[1] ?? text;
  return host.split('%', 1)[0];
}

function dotted(high: number, low: number): string {
  return `${high >> 8}.${high & 0xff}.${low >> 8}.${low & 0xff}`;
}

/** Counted by subnet, these would put many IPv4 clients under one key, or one client under many. */
function embeddedIPv4(address: ipaddr.IPv6): string | undefined {
  const { parts } = address;
  const range = address.range();
  if (range === '6to4') return dotted(parts[1], parts[2]);
  if (range === 'teredo') return dotted(parts[6] ^ 0xffff, parts[7] ^ 0xffff);
  const isTranslated = range === 'ipv4Mapped' || range === 'rfc6145' || (range === 'rfc6052' && parts[2] === 0);
  const isCompatible = parts.findIndex((part) => part !== 0) === 6;
  return isTranslated || isCompatible ? dotted(parts[6], parts[7]) : undefined;
}

function networkOf(address: unknown, subnetBits: number): string {
  if (typeof address === 'string') {
    // The two forms that sockets give IPv4 clients need no parsing.
    const unmapped = address.startsWith(MAPPED_PREFIX) ? address.slice(MAPPED_PREFIX.length) : address;
    if (isIPv4(unmapped)) return unmapped;
  }
  const host = bareAddress(address);
  if (isIPv4(host)) return host;
  if (!ipaddr.IPv6.isValid(host)) return 'unknown';
  const parsed = ipaddr.IPv6.parse(host);
  const ipv4 = embeddedIPv4(parsed);
  if (ipv4 !== undefined) return ipv4;
  const mask = ipaddr.IPv6.subnetMaskFromPrefixLength(subnetBits).parts;
  return `${new ipaddr.IPv6(parsed.parts.map((part, index) => part & mask[index]))}/${subnetBits}`;
}

export function addressKey(address: unknown, subnetBits: number): string {
  return `<ip:${networkOf(address, subnetBits)}>`;
}

/**
 * The key under which rules count an address. Every spelling of an address gives one key, IPv6 addresses share
 * their subnet's, and whatever is not an address gives one common key.
 *
 * @example
 * perIp.block(clientKey('2001:db8::1'), '1h');
 */
export function clientKey(address: string | undefined, ipv6Subnet?: number): string {
  lastClientKey = addressKey(address, parseSubnetBits(ipv6Subnet));
  if (pendingKeyFunctions > 0 && madeInThisTurn.push(lastClientKey) === 1) setImmediate(() => madeInThisTurn.splice(0));
  return lastClientKey;
}

/** Whether `key` is this address's, counted by a subnet of whatever size the key names. */
export function isKeyOfAddress(key: string, address: unknown): boolean {
  const subnetBits = Number(/\/(\d+)>$/.exec(key)?.[1] ?? DEFAULT_SUBNET_BITS);
  return subnetBits <= 128 && key === addressKey(address, subnetBits);
}

/** Each call of `clientKey` vouches for one request, so a client that copies the text gains nothing by it. */
function takeMadeKey(key: string): boolean {
  const index = madeInThisTurn.indexOf(key);
  return index >= 0 && madeInThisTurn.splice(index, 1).length > 0;
}

/** A request, as far as its keys go. */
interface Keyed {
  readonly request: object;
  isOwnKey(key: string): boolean;
}

function keptApart(keyed: Keyed, madeAtOnce: string | undefined, key: unknown): unknown {
  const isLookalike = typeof key === 'string' && key[0] === '<' && LOOKS_LIKE_CLIENT_KEY.test(key);
  if (!isLookalike || key === madeAtOnce || keyed.isOwnKey(key)) return key;
  warnOnce(
    'WEIRGATE_CLIENT_KEY',
    '',
    "A rule's key spells the key of an address that is not the request's own, and is counted apart from that address. " +
      'If it is meant to count there, call clientKey inside the key function, after its last await.',
  );
  return `<${key}`;
}

async function keptApartLater(keyed: Keyed, madeAtOnce: string | undefined, chosen: Promise<unknown>) {
  pendingKeyFunctions++;
  const key = await chosen.finally(() => pendingKeyFunctions--);
  return key !== madeAtOnce && takeMadeKey(key as string) ? key : keptApart(keyed, madeAtOnce, key);
}

/**
 * Runs a rule's `key` function. Its result is often text that the client sent, so one that spells an address's key is
 * moved aside, unless the address is the client's own or the function got the key from `clientKey`.
 */
export function chosenKey(choose: Callback, keyed: Keyed, client: string): Eventually<unknown> {
  lastClientKey = undefined;
  const chosen = adopt(choose(keyed.request, client));
  if (chosen instanceof Promise) return keptApartLater(keyed, lastClientKey, chosen);
  return chosen === client ? client : keptApart(keyed, lastClientKey, chosen);
}
