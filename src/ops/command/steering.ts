// The commands that change, save or delete a whole limiter.
import { randomUUID } from 'node:crypto';
import { lstatSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import type { HostApp } from '../../limiters/host-app.js';
import { parseUpdate } from '../../limiters/options.js';
import { ALGORITHMS } from '../../model/algorithms.js';
import type { RateLimiter } from '../../model/types.js';
import { numbersOf, type Request, usageError } from './arguments.js';
import { EXIT, Failure } from './failure.js';
import { backsRedis, noSuchApp, noSuchLimiter, withStore } from './finding.js';
import { asRateLimiter } from './keys.js';
import type { HostPlace } from './place.js';
import { numberText, quoted, type Result } from './text.js';

const VIEWS_NOTE =
  'This has no effect on callers that bring their own numbers in a view, as this app does. Change what it gives to with(), ' +
  'or keep the limits in a policy, whose file has plans and overrides.';
const REDIS_NOTE = 'Other machines that share this Redis keep their own numbers.';

export function update(app: HostApp, { operands: { LIMITER: name }, options }: Request): Result {
  const given = numbersOf(options);
  if (Object.keys(given).length === 0) throw usageError('update takes --limit, --burst or --capacity.');
  return withStore(app, name, (store) => {
    if (store.uses.has('policy'))
      throw new Failure(EXIT.failed, `${quoted(name)} takes its numbers from a policy. Change them in its file.`);
    const { capacityOption } = ALGORITHMS[store.spec.kind];
    const numbers = (): Record<string, number> => ({
      limit: store.limits().limit,
      ...(capacityOption && { [capacityOption]: store.capacity(undefined) }),
    });
    const before = numbers();
    store.update(parseUpdate(store.spec, given));
    const after = numbers();
    const changes = Object.keys(after).map((of) => `${of} ${numberText(after[of])} (was ${numberText(before[of])})`);
    const notes = [store.uses.has('views') ? VIEWS_NOTE : [], backsRedis(store) ? REDIS_NOTE : []].flat();
    const text = `${quoted(name)} has ${changes.join(' and ')}.`;
    return { data: { name, before, after }, text, note: notes.join(' ') || undefined };
  });
}

/** An earlier snapshot stays whole until the new one is, and only the user can read either. */
function save(path: string, bytes: Uint8Array): void {
  if (lstatSync(path, { throwIfNoEntry: false })?.isFile() === false) {
    throw new Failure(EXIT.failed, `${JSON.stringify(path)} is not a plain file. For a pipe, give - as FILE.`);
  }
  const draft = `${path}.${randomUUID()}`;
  try {
    writeFileSync(draft, bytes, { mode: 0o600, flag: 'wx', flush: true });
    renameSync(draft, path);
  } finally {
    rmSync(draft, { force: true });
  }
}

export function snapshot(place: HostPlace, { operands: { LIMITER: name, FILE: file }, options }: Request): Result {
  if (file === '-' && (process.stdout.isTTY || options.json)) {
    throw usageError('A snapshot is bytes, for a file or a pipe. It goes neither to a terminal nor with JSON.');
  }
  return place.withCounts(name, (store) => {
    const bytes = (asRateLimiter(store, 'snapshot') as RateLimiter).snapshot();
    if (file === '-') process.stdout.write(bytes);
    else save(file, bytes);
    const text = `Saved ${numberText(bytes.length)} bytes to ${quoted(file)}. Keep it private: it holds the hash's secret.`;
    return { data: { name, file, bytes: bytes.length }, text: file === '-' ? '' : text };
  });
}

export function remove(app: HostApp, { operands: { LIMITER: name }, options }: Request): Result {
  const removed = app.remove(name);
  // Another limiter's file may be damaged, and that is no reason to fail now.
  const isDone = removed.length > 0 && !options.all && app.visit(name, () => true) === undefined;
  const kept = isDone ? [] : app.list().filter((each) => options.all || each.name === name);
  if (kept.length > 0) {
    const others = removed.length > 0 ? ` Removed: ${removed.map(quoted).join(', ')}.` : '';
    const names = kept.map((each) => quoted(each.name)).join(', ');
    throw new Failure(EXIT.failed, `Not removed, since a process has it open: ${names}.${others}`);
  }
  if (removed.length === 0) throw options.all ? noSuchApp(app) : noSuchLimiter(app, name);
  return { data: { removed }, text: `Removed ${removed.map(quoted).join(', ')}.` };
}
