// From a policy's file to its values, each of which knows where it stands.
import { closeSync, fstatSync, openSync, readFileSync } from 'node:fs';
import { closest, distance } from 'fastest-levenshtein';
import { Composer, type CST, type Document, isAlias, isMap, isScalar, isSeq, LineCounter, Parser, visit } from 'yaml';
import { nextTurn } from '../clock/timers.js';
import { LimiterError } from '../model/errors.js';
import type { Eventually } from '../model/eventually.js';

const MOST_BYTES = 2 * 2 ** 20;
const MOST_ALIASES = 20_000;
/** Aliases let a small file stand for many more. */
const MOST_VALUES = 1_000_000;
/** About 10 ms of work. */
const SLICE_LENGTH = 8192;
const LONGEST_NAME_SHOWN = 60;

function invalidPolicy(place: string, message: string, cause?: unknown): LimiterError {
  return new LimiterError('ERR_INVALID_OPTION', `${place}: ${message}`, cause === undefined ? undefined : { cause });
}

export function readPolicyText(path: string): string {
  let fd: number | undefined;
  try {
    fd = openSync(path, 'r');
    if (fstatSync(fd).size > MOST_BYTES) throw new Error(`It is over ${MOST_BYTES / 2 ** 20} MiB`);
    const bytes = readFileSync(fd);
    if (bytes.includes(0)) throw new Error('It is not UTF-8 text');
    return new TextDecoder().decode(bytes).replace(/\r\n?/g, '\n');
  } catch (error) {
    throw invalidPolicy(path, `The policy cannot be read. ${(error as Error).message}.`, error);
  } finally {
    if (fd !== undefined) closeSync(fd);
  }
}

export function shown(name: string): string {
  return JSON.stringify(name.length > LONGEST_NAME_SHOWN ? `${name.slice(0, LONGEST_NAME_SHOWN)}…` : name);
}

/** The nearest of the names, and all of them if they are few. */
export function hintAmong(name: string, names: readonly string[]): string {
  if (names.length === 0) return 'There are none.';
  const [typed, lowered] = [name.slice(0, LONGEST_NAME_SHOWN).toLowerCase(), names.map((each) => each.toLowerCase())];
  const nearest = closest(typed, lowered);
  const guess = `${distance(typed, nearest) <= typed.length / 2 ? 'Did you mean' : 'The nearest is'}`;
  const all = names.length > 1 && names.length <= 20 ? ` The choices are: ${names.join(', ')}.` : '';
  return `${guess} ${shown(names[lowered.indexOf(nearest)])}${guess.startsWith('Did') ? '?' : '.'}${all}`;
}

/** A file's text, split into YAML's tokens, which is most of the work of reading it. */
export class Tokens {
  readonly path: string;
  readonly text: string;
  readonly lines = new LineCounter();
  readonly #found: CST.Token[] = [];
  readonly #parser = new Parser(this.lines.addNewLine);
  #length: number | undefined = 0;

  constructor(path: string, text: string) {
    this.path = path;
    this.text = text;
  }

  /** Up to the end of a line, or of the text. */
  #readOn(length: number): void {
    if (this.#length === undefined) return;
    const end = this.text.indexOf('\n', this.#length + length) + 1 || undefined;
    const slice = this.text.slice(this.#length, end);
    this.#length = end;
    try {
      for (const token of this.#parser.parse(slice, end !== undefined)) this.#found.push(token);
    } catch (error) {
      throw invalidPolicy(this.path, 'It is nested too deeply.', error);
    }
  }

  /** Lets the event loop turn between slices. */
  readGently(): Eventually<void> {
    this.#readOn(SLICE_LENGTH);
    return this.#length === undefined ? undefined : nextTurn().then(() => this.readGently());
  }

  all(): CST.Token[] {
    this.#readOn(Infinity);
    return this.#found;
  }
}

class Source {
  valuesRead = 0;
  readonly document: Document;
  readonly #path: string;
  readonly #lines: LineCounter;

  constructor(tokens: Tokens) {
    this.#path = tokens.path;
    this.#lines = tokens.lines;
    // Every value stays text, so that a tenant named 007 or NO is not read as something else. The library's own check
    // of keys takes time by the square of their number.
    const composer = new Composer({ schema: 'failsafe', customTags: ['null'], merge: true, uniqueKeys: false });
    const [document, second] = composer.compose(tokens.all(), true, tokens.text.length);
    if (second !== undefined) throw this.errorAt(second.range[0], 'A policy is one document.');
    this.document = document;
  }

  errorAt(offset: number, message: string): LimiterError {
    const { line, col } = this.#lines.linePos(offset);
    return invalidPolicy(`${this.#path}:${line}:${col}`, message);
  }

  /** Of the value at the end of these steps, or of its name. Failing that, of the last one that is found. */
  offsetOf(steps: readonly (string | number)[], ofName: boolean): number {
    let [node, offset] = [this.document.contents as unknown, 0];
    for (const [index, step] of steps.entries()) {
      if (isAlias(node)) node = node.resolve(this.document);
      const pair = isMap(node) ? node.items.find(({ key }) => isScalar(key) && key.value === step) : undefined;
      node = isSeq(node) ? node.items[step as number] : pair?.value;
      const wantsName = pair !== undefined && (ofName || index < steps.length - 1 || !isScalar(node));
      offset = ((wantsName ? pair.key : node) as { range?: number[] } | undefined)?.range?.[0] ?? offset;
    }
    return offset;
  }

  checkKeys(): void {
    visit(this.document, {
      Map: (_, { items }) => {
        const seen = new Set<unknown>();
        for (const { key } of items) {
          const offset = (key as { range?: number[] } | null)?.range?.[0] ?? 0;
          if (!isScalar(key) || key.value === null) throw this.errorAt(offset, 'Expected a name here.');
          if (seen.has(key.value)) throw this.errorAt(offset, `${shown(String(key.value))} is given twice.`);
          seen.add(key.value);
        }
      },
    });
  }
}

export class Value {
  readonly raw: unknown;
  readonly #source: Source;
  readonly #parent: Value | undefined;
  readonly #step: string | number;

  constructor(source: Source, raw: unknown, parent?: Value, step: string | number = '') {
    this.#source = source;
    this.raw = raw;
    this.#parent = parent;
    this.#step = step;
    if (++source.valuesRead > MOST_VALUES) this.fail(`With its aliases, the policy has over ${MOST_VALUES} values.`);
  }

  get #steps(): (string | number)[] {
    return this.#parent === undefined ? [] : [...this.#parent.#steps, this.#step];
  }

  /** As against a name with nothing after it. */
  get isWrittenNull(): boolean {
    const node = this.#source.document.getIn(this.#steps, true);
    return isScalar(node) ? Boolean(node.source) : node === undefined && !this.#source.document.hasIn(this.#steps);
  }

  fail(message: string, ofName = false): never {
    throw this.#source.errorAt(this.#source.offsetOf(this.#steps, ofName), message);
  }

  /** Runs a check that knows nothing of files. */
  checked<T>(parse: () => T): T {
    try {
      return parse();
    } catch (error) {
      return this.fail((error as Error).message);
    }
  }

  text(expected: string): string {
    if (typeof this.raw !== 'string' || this.raw.trim() === '') this.fail(`Expected ${expected}.`);
    return (this.raw as string).trim();
  }

  oneOf<Name extends string>(what: string, names: readonly Name[]): Name {
    const name = this.text(`the name of ${what}`) as Name;
    return names.includes(name) ? name : this.fail(`${shown(name)} is not ${what}. ${hintAmong(name, names)}`);
  }

  /** A single value is a list of one. */
  list(): Value[] {
    return Array.isArray(this.raw) ? this.raw.map((raw, index) => new Value(this.#source, raw, this, index)) : [this];
  }

  /** Nothing at all is a mapping with no entries. With `known`, any other name is an error. */
  entries(expected: string, known?: { what: string; names: readonly string[] }): Map<string, Value> {
    if (this.raw !== null && !(this.raw instanceof Map)) this.fail(`Expected ${expected}.`);
    const entries = new Map<string, Value>();
    for (const [name, raw] of (this.raw ?? []) as Map<string, unknown>) {
      const value = new Value(this.#source, raw, this, name);
      if (known?.names.includes(name) === false)
        value.fail(`${shown(name)} is not ${known.what}. ${hintAmong(name, known.names)}`, true);
      entries.set(name, value);
    }
    return entries;
  }
}

export function parseSource(tokens: Tokens): Value {
  const source = new Source(tokens);
  const { document } = source;
  const problem = document.errors[0] ?? document.warnings[0];
  if (problem !== undefined) {
    const [line] = tokens.text.slice(problem.pos[0]).split('\n', 1);
    throw source.errorAt(problem.pos[0], `${problem.message.slice(0, 200)}${line ? `, at ${shown(line)}` : ''}.`);
  }
  source.checkKeys();
  const root = new Value(source, undefined);
  return new Value(
    source,
    root.checked(() => document.toJS({ mapAsMap: true, maxAliasCount: MOST_ALIASES })),
  );
}
