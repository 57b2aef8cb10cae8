// From the words of a command line to a request.
import { isIP, isIPv6 } from 'node:net';
import { parseArgs } from 'node:util';
import { bareAddress, clientKey } from '../../http/addresses/client-key.js';
import { EXIT, Failure } from './failure.js';
import { quoted } from './text.js';

const TEXT = { type: 'string' } as const;
const FLAG = { type: 'boolean' } as const;
const COMMON_OPTIONS = {
  host: TEXT,
  directory: TEXT,
  policy: TEXT,
  redis: TEXT,
  prefix: TEXT,
  json: FLAG,
  help: { ...FLAG, short: 'h' },
  version: FLAG,
} as const;
const KEY_OPTIONS = { ip: FLAG, quoted: FLAG, 'no-key': FLAG } as const;
const OWN_OPTIONS = { count: TEXT, watch: FLAG, limit: TEXT, burst: TEXT, capacity: TEXT, all: FLAG } as const;

export function parseWords(args: string[]) {
  return parseArgs({ args, options: { ...COMMON_OPTIONS, ...KEY_OPTIONS, ...OWN_OPTIONS }, allowPositionals: true });
}

export type Options = ReturnType<typeof parseWords>['values'];
type Operand = 'LIMITER' | 'KEY' | 'DURATION' | 'FILE';

export interface Syntax {
  readonly operands: readonly Operand[];
  /** Any number of these follow. */
  readonly rest?: string;
  readonly options?: readonly (keyof typeof OWN_OPTIONS)[];
}

export interface Request {
  readonly options: Options;
  /** Only those of the command's syntax are set. */
  readonly operands: Record<Operand, string>;
  readonly rest: readonly string[];
  readonly key: string | undefined;
}

export const NUMBER_OPTIONS = ['limit', 'burst', 'capacity'] as const;

/** As `update` and `with` take them. */
export function numbersOf(options: Options): Record<string, unknown> {
  return Object.fromEntries(NUMBER_OPTIONS.filter((name) => name in options).map((name) => [name, options[name]]));
}

export function usageError(message: string): Failure {
  return new Failure(EXIT.usage, `${message} See weirgate --help.`);
}

export function keyOfAddress(text: string): string {
  const [, address, bits] = /^(.*?)(?:\/(\d+))?$/s.exec(text) as RegExpExecArray;
  if (bits === undefined ? isIP(bareAddress(address)) : isIPv6(address)) {
    return clientKey(address, bits === undefined ? undefined : Number(bits));
  }
  throw usageError(`With --ip, ${quoted(text)} must be an address, such as 203.0.113.7 or 2001:db8::/56.`);
}

function unquote(text: string): string {
  try {
    const key: unknown = JSON.parse(text);
    if (typeof key === 'string') return key;
  } catch {}
  throw usageError(`With --quoted, KEY must be a JSON string, with its double quotes, such as '"a\\tb"'.`);
}

function keyOf(text: string | undefined, options: Options): string | undefined {
  if ([options.ip, options.quoted, options['no-key']].filter(Boolean).length > 1) {
    throw usageError('Give only one of --ip, --quoted and --no-key.');
  }
  if (text === undefined) return undefined;
  if (options.ip) return keyOfAddress(text);
  return options.quoted ? unquote(text) : text;
}

export function parseRequest(name: string, syntax: Syntax, words: string[], options: Options): Request {
  const keyOptions = syntax.operands.includes('KEY') ? Object.keys(KEY_OPTIONS) : [];
  const known = [...Object.keys(COMMON_OPTIONS), ...keyOptions, ...(syntax.options ?? [])];
  const stray = Object.keys(options).find((option) => !known.includes(option));
  if (stray !== undefined) throw usageError(`${name} does not take --${stray}.`);
  const expected = syntax.operands.filter((each) => !options[each === 'KEY' ? 'no-key' : 'all']);
  if (words.length < expected.length || (words.length > expected.length && syntax.rest === undefined)) {
    const given = words.map(quoted).join(' ') || 'nothing';
    throw usageError(
      `${name} takes ${[...expected, syntax.rest ?? []].flat().join(' ') || 'nothing more'} here, and was given ${given}.`,
    );
  }
  const operands = Object.fromEntries(expected.map((each, index) => [each, words[index]])) as Request['operands'];
  return { options, operands, rest: words.slice(expected.length), key: keyOf(operands.KEY, options) };
}
