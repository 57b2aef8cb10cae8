// The names of Redis keys: `<prefix>:v1:<name>:<rule>:<key>`. They and the values in lua/ are stored data that
// machines on different releases share, so a change to either needs a new version here.
import { createHash } from 'node:crypto';
import slotOf from 'cluster-key-slot';
import type { Spec } from '../../../model/spec.js';
import type { Key } from '../../../model/types.js';
import { REDIS_ALGORITHMS } from './algorithms.js';

const FORMAT_VERSION = 'v1';
const LONGEST_PLAIN_KEY = 128;
// Braces would be a hash tag, by which a caller could aim all keys at one node. UTF-8 would merge lone surrogates.
const UNSAFE_IN_KEY = /[%{}\p{Surrogate}]/gu;
/** Much quicker, since it need not tell pairs from lone surrogates. */
const MAY_BE_UNSAFE = /[%{}\ud800-\udfff]/;
const UNSAFE_IN_NAME = /[%{}:\p{Surrogate}]/gu;

function escapeUnit(unit: string): string {
  return `%${unit.charCodeAt(0).toString(16).padStart(4, '0')}`;
}

/** What all of a limiter's keys begin with, and the whole name of its omitted key. */
export function keyStem(prefix: string, spec: Spec): string {
  const parts = [spec.name, REDIS_ALGORITHMS[spec.kind].tag(spec)];
  return [prefix, FORMAT_VERSION, ...parts.map((part) => part.replace(UNSAFE_IN_NAME, escapeUnit))].join(':');
}

export function redisKey(stem: string, key: Key | undefined): string {
  if (key === undefined) return stem;
  if (typeof key !== 'string') return redisKey(stem, `${key}`);
  if (key.length <= LONGEST_PLAIN_KEY && !MAY_BE_UNSAFE.test(key)) return `${stem}:${key}`;
  if (key.length <= LONGEST_PLAIN_KEY) return `${stem}:${key.replace(UNSAFE_IN_KEY, escapeUnit)}`;
  return `${stem}:%#${createHash('sha256').update(key, 'utf16le').digest('base64url')}`;
}

/** The key that a name under this stem stands for. Undefined for one that was too long to keep, or that lies beside a key. */
export function keyIn(stem: string, name: string): string | undefined {
  const text = name.slice(stem.length + 1);
  if (/%(?![\da-f]{4})/.test(text)) return undefined;
  return text.replace(/%([\da-f]{4})/g, (_, unit) => String.fromCharCode(Number.parseInt(unit, 16)));
}

/** As the Redis Cluster specification has it: keys with one hash tag are in one slot. */
export function hashTagOf(name: string): string | undefined {
  return /^[^{]*\{([^}]+)\}/.exec(name)?.[1];
}

/** In the slot of the key that it belongs to. `clientPrefix` is what the client puts before every key. */
export function keyBeside(name: string, part: 'turn' | 'history', clientPrefix: string): string {
  return `${name}%${part}{${clientPrefix}${name}}`;
}

/** Holds the reply to the last command that was sent under this number. */
export function guardKey(prefix: string, linkId: string, number: number, hashTag: string): string {
  return `${prefix}:${FORMAT_VERSION}:%sent:${linkId}:${number}${hashTag}`;
}

const numbersBySlot = new Map<number, number>();
let numbersTried = 0;

/** A hash tag, with its braces, that is in this key's slot and is the same for all keys there. */
export function hashTagBeside(wholeName: string): string {
  const slot = slotOf(wholeName);
  for (; !numbersBySlot.has(slot); numbersTried++) {
    const found = slotOf(`${numbersTried}`);
    if (!numbersBySlot.has(found)) numbersBySlot.set(found, numbersTried);
  }
  return `{${numbersBySlot.get(slot)}}`;
}

/** Redis quotes keys in some errors, and a client adds the whole command. */
export function withoutKeys(error: unknown): Error {
  const { name = 'Error', message, code } = Object(error) as Partial<Error> & { code?: unknown };
  const [beforeKeys, ...rest] = `${message ?? error}`.split(`:${FORMAT_VERSION}:`);
  return Object.assign(new Error(rest.length > 0 ? `${beforeKeys}:…` : beforeKeys), { name }, code && { code });
}
