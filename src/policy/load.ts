// From the options of `loadPolicy` to a policy in force.
import { resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { createLimiter } from '../limiters/create.js';
import { BORROW, type Borrow } from '../limiters/host-app.js';
import { invalidArgument, invalidOption, kindOf, parseChoice, parseFlag, parseOptions } from '../model/input.js';
import { RunningPolicy } from './running.js';
import { type Lender, Stock } from './stock.js';
import { Threads } from './threads.js';

const OPTIONS = ['host', 'redis', 'watch', 'ifMissing', 'perProcess'] as const;
const REDIS_OPTIONS = ['client', 'prefix', 'timeout', 'onFailure', 'instances', 'lease', 'permitTtl'];

function lenderOn(host: unknown): Lender {
  const borrow = (host as { [BORROW]?: Borrow } | null)?.[BORROW];
  if (borrow === undefined) throw invalidOption('host', kindOf(host), "the result of host('my-app')");
  return {
    identityOf: ({ shape }) => shape,
    lend: ({ name, spec, options }) => borrow(name, () => createLimiter(spec.kind, options)),
  };
}

export function startPolicy(file: unknown, given: unknown): RunningPolicy {
  if (!(file instanceof URL) && (typeof file !== 'string' || file === ''))
    throw invalidArgument('file', kindOf(file), "a path or a file's URL");
  const path = file instanceof URL ? fileURLToPath(file) : resolve(file);
  const options = parseOptions('loadPolicy', given, OPTIONS);
  const redis = options.redis === undefined ? undefined : parseOptions('redis', options.redis, REDIS_OPTIONS);
  const watches = parseFlag('watch', options.watch ?? true);
  const isPerProcess = parseFlag('perProcess', options.perProcess);
  // On Redis a thread that counts apart multiplies nothing.
  const mayLead = parseChoice('ifMissing', options.ifMissing, ['throw', 'create']) === 'create' || redis !== undefined;
  const threads = options.host === undefined ? new Threads(path, mayLead, isPerProcess) : undefined;
  const policy = new RunningPolicy(path, new Stock(threads ?? lenderOn(options.host), redis), threads);
  try {
    policy.start(watches);
  } catch (error) {
    void policy.close();
    throw error;
  }
  return policy;
}
