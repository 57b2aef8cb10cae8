// Runs one command line, and prints its result.
import { createRequire } from 'node:module';
import { sleep } from '../../clock/timers.js';
import type { Eventually } from '../../model/eventually.js';
import { replay } from '../replay/command.js';
import { NUMBER_OPTIONS, parseRequest, parseWords, type Request, type Syntax, usageError } from './arguments.js';
import { HELP } from './help.js';
import { block, peek, reset } from './keys.js';
import * as onHost from './looking.js';
import * as onRedis from './on-redis.js';
import { HostPlace, hostPlaceOf, type Place, placeOf } from './place.js';
import { check, usage } from './policies.js';
import { remove, snapshot, update } from './steering.js';
import { printable, quoted, type Result } from './text.js';

const WATCH_EVERY_MS = 1000;
/** It leaves the cursor and the screen's mode alone, so however the command ends there is nothing to put back. */
const CLEAR_SCREEN = '\x1b[H\x1b[J';

type Perform = (place: Place, request: Request) => Eventually<Result>;
type Command = Syntax & ({ perform: Perform } | { performOnFiles(request: Request): Eventually<Result> });

const list: Perform = (place) => (place instanceof HostPlace ? onHost.list(place.app) : onRedis.list(place));
const top: Perform = (place, request) =>
  place instanceof HostPlace ? onHost.top(place.app, request) : onRedis.top(place, request);

function onlyOnHost(name: string, syntax: Syntax, perform: (place: HostPlace, request: Request) => Result) {
  const command: Command = { ...syntax, perform: (place, request) => perform(hostPlaceOf(place, name), request) };
  return [name, command] as const;
}

const COMMANDS = new Map<string, Command>([
  ['check', { performOnFiles: check, operands: ['FILE'] }],
  ['replay', { performOnFiles: replay, operands: ['FILE'], rest: 'LOG…' }],
  ['usage', { perform: usage, operands: [], rest: 'FACT=VALUE…' }],
  ['list', { perform: list, operands: [] }],
  ['top', { perform: top, operands: ['LIMITER'], options: ['count', 'watch'] }],
  onlyOnHost('blocked', { operands: ['LIMITER'] }, ({ app }, request) => onHost.blocked(app, request)),
  ['peek', { perform: peek, operands: ['LIMITER', 'KEY'], options: NUMBER_OPTIONS }],
  ['block', { perform: block, operands: ['LIMITER', 'KEY', 'DURATION'] }],
  ['reset', { perform: reset, operands: ['LIMITER', 'KEY'] }],
  onlyOnHost('update', { operands: ['LIMITER'], options: NUMBER_OPTIONS }, ({ app }, request) => update(app, request)),
  onlyOnHost('snapshot', { operands: ['LIMITER', 'FILE'] }, snapshot),
  onlyOnHost('remove', { operands: ['LIMITER'], options: ['all'] }, ({ app }, request) => remove(app, request)),
]);

function print({ data, text, note }: Result, { options, operands }: Request): void {
  const { stdout, stderr } = process;
  if (options.watch && !options.json) {
    const time = new Date().toLocaleTimeString('en-GB');
    stdout.write(`${stdout.isTTY ? CLEAR_SCREEN : '\n'}${quoted(operands.LIMITER)} at ${time}\n`);
  }
  // A field that is left out would be a different shape for the script that reads it.
  const output = options.json ? JSON.stringify(data, (_, value) => value ?? null) : text;
  if (output !== '') stdout.write(`${printable(output)}\n`);
  if (note !== undefined) stderr.write(`weirgate: ${printable(note)}\n`);
}

export async function run(args: string[]): Promise<void> {
  const { values: options, positionals } = parseWords(args);
  const [name, ...words] = positionals;
  if (options.help || name === 'help' || args.length === 0) return void process.stdout.write(`${HELP}\n`);
  if (options.version)
    return void process.stdout.write(`${createRequire(import.meta.url)('weirgate/package.json').version}\n`);
  const command = COMMANDS.get(name);
  if (command === undefined) {
    const problem = name === undefined ? 'Give a command' : `There is no command ${quoted(name)}`;
    throw usageError(`${problem}. The commands are: ${[...COMMANDS.keys()].join(', ')}.`);
  }
  const request = parseRequest(name, command, words, options);
  if ('performOnFiles' in command) return print(await command.performOnFiles(request), request);
  const place = await placeOf(options);
  print(await command.perform(place, request), request);
  while (options.watch) {
    await sleep(WATCH_EVERY_MS);
    print(await command.perform(place, request), request);
  }
}
