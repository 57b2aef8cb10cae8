// What is known of one request, in the forms that keys and conditions need.
import { addressKey, parseSubnetBits } from '../http/addresses/client-key.js';
import { LimiterError } from '../model/errors.js';
import { invalidArgument, isKey, kindOf } from '../model/input.js';
import type { Key } from '../model/types.js';
import type { RequestLine } from '../rules/policy.js';
import { pathsOf } from './paths.js';
import { shown } from './source.js';

const SUBNET_BITS = parseSubnetBits(undefined);

export class Facts {
  readonly given: Readonly<Record<string, unknown>>;
  readonly #request: RequestLine | undefined;
  #paths: readonly string[] | undefined;
  #ip: string | undefined;

  /** The request supplies `ip`, `method` and `path` where they are not given. */
  constructor(given: unknown, request?: RequestLine) {
    if (typeof given !== 'object' || given === null || 'then' in given)
      throw invalidArgument('facts', kindOf(given), 'an object, such as { tenant, plan }');
    this.given = given as Record<string, unknown>;
    this.#request = request;
  }

  protected absent(name: string, neededBy: string): null {
    const message = `The fact ${shown(name)} is missing, and ${neededBy} needs it. Give null where there is none.`;
    throw new LimiterError('ERR_INVALID_ARGUMENT', message);
  }

  value(name: string, neededBy: string): unknown {
    const value = this.given[name];
    return value === undefined ? (this.#supplied(name) ?? this.absent(name, neededBy)) : value;
  }

  #supplied(name: string): string | undefined {
    if (name === 'ip') return this.#request?.defaultKey() as string | undefined;
    if (name === 'path') return this.#request?.target;
    return name === 'method' ? this.#request?.method : undefined;
  }

  key(name: string, neededBy: string): Key | null {
    if (name === 'ip' && this.#ip !== undefined) return this.#ip;
    if (name === 'path') return this.paths(neededBy)?.at(-1) ?? null;
    const value = this.#checked(name, neededBy);
    if (typeof value !== 'string') return value;
    if (name === 'method') return value.toUpperCase();
    if (name !== 'ip') return value;
    this.#ip = value.startsWith('<ip:') ? value : addressKey(value, SUBNET_BITS);
    return this.#ip;
  }

  #checked(name: string, neededBy: string): Key | null {
    const value = this.value(name, neededBy);
    if (value === null || isKey(value)) return value as Key | null;
    if (typeof value === 'boolean') return `${value}`;
    throw invalidArgument(
      `fact ${shown(name)}`,
      kindOf(value),
      'a string, a safe integer, a bigint, a boolean or null',
    );
  }

  paths(neededBy: string): readonly string[] | undefined {
    if (this.#paths !== undefined) return this.#paths;
    const target = this.#checked('path', neededBy);
    if (target !== null) this.#paths = pathsOf(`${target}`);
    return this.#paths;
  }
}

/** For the command, which knows only some facts. The others count as null. */
export class PartialFacts extends Facts {
  readonly #onAbsent: (name: string, neededBy: string) => void;

  constructor(given: object, onAbsent: (name: string, neededBy: string) => void) {
    super(given);
    this.#onAbsent = onAbsent;
  }

  protected override absent(name: string, neededBy: string): null {
    this.#onAbsent(name, neededBy);
    return null;
  }
}
