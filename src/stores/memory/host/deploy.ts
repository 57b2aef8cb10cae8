// What an opener's options mean for a file that exists already.
import { createHash } from 'node:crypto';
import { monotonicMs, sampleOriginMs } from '../../../clock/precise.js';
import { ALGORITHMS, holdsPermits } from '../../../model/algorithms.js';
import { type Limits, OPTION_NAMES, type Spec } from '../../../model/spec.js';
import { warnOnce } from '../../../model/warnings.js';
import { everySecond } from '../saving/upkeep.js';
import type { MemoryStore } from '../store.js';
import type { HostFile } from './file.js';
import { DEPLOYED, DISPLACED, OPENED_AT, WATCHED_DEPLOY } from './header.js';
import { type HostStore, isKeptByMainThread, ownOptionsOf } from './store.js';

/** A file's time is Unix time as it was when the file was made. A step of the wall clock parts the two. */
const MOST_CLOCK_DRIFT_MS = 5000;

/** What differs between the file and `wanted`, that only a new file can change. */
export function changedOptions(file: HostFile, wanted: Spec): string[] {
  const [stored, [originMs]] = [file.description.spec, file.clockOriginMs];
  // The rule is the same, though its time zone may have another name.
  const comparable: Spec = { ...wanted, ...ownOptionsOf(stored), calendar: stored.calendar };
  if (holdsPermits(stored)) comparable.evicts = stored.evicts;
  const fields = Object.keys({ ...stored, ...comparable }) as (keyof Spec)[];
  const changed = fields.filter((field) => JSON.stringify(stored[field]) !== JSON.stringify(comparable[field]));
  const hasDrifted = !holdsPermits(stored) && Math.abs(sampleOriginMs() - originMs) > MOST_CLOCK_DRIFT_MS;
  return [...new Set(changed.map((field) => OPTION_NAMES[field] ?? field)), ...(hasDrifted ? ['time of day'] : [])];
}

export function warnOfKeptOptions(file: HostFile, model: MemoryStore, failure?: string): void {
  const { path, description } = file;
  const stored = description.spec;
  // A sliding log with more room than is asked of it lacks nothing.
  const wanted = { ...model.spec, ringLength: Math.max(model.spec.ringLength, stored.ringLength) };
  const kept = changedOptions(file, wanted).join(', ');
  if (kept === '') return;
  const { limit } = limitsWithin(stored, model.limits());
  const message = [
    `The host limiter ${JSON.stringify(description.name)} keeps the ${kept} that it was made with.`,
    ...(limit < model.limits().limit ? [`So its limit stays at ${limit}.`] : []),
    failure ?? 'That changes once no process has it open.',
  ];
  warnOnce('WEIRGATE_HOST_OPTIONS_KEPT', path, message.join(' '));
}

/** A sliding log holds no more than its file was made for. */
export function limitsWithin({ kind, ringLength }: Spec, limits: Limits): Limits {
  return ALGORITHMS[kind].keepsEntries ? { ...limits, limit: Math.min(limits.limit, ringLength) } : limits;
}

export function digestOf({ limit, capacity }: Limits): bigint {
  return createHash('sha256').update(`${limit} ${capacity}`).digest().readBigInt64LE();
}

export function deployedDigest(file: HostFile): bigint {
  return Atomics.load(file.views.words, DEPLOYED >> 3);
}

export function noteDeployed(file: HostFile, digest: bigint): void {
  Atomics.store(file.views.words, DEPLOYED >> 3, digest);
}

export function openedAtNs(file: HostFile): bigint {
  return Atomics.load(file.views.words, OPENED_AT >> 3);
}

/** `digest` names the limits of the opener's code. Those that it puts in force may be an `update` of them. */
function putInForce({ store, file }: HostStore, limits: Limits, digest: bigint): void {
  // The note comes second, so that the next opener repeats an update that was cut short. If another opener's limits
  // came in between, this goes round again, so that the note and the limits agree in the end.
  do {
    noteDeployed(file, 0n);
    store.update(limits);
    Atomics.store(file.views.words, WATCHED_DEPLOY >> 3, digest);
    noteDeployed(file, digest);
  } while (digestOf(store.limits()) !== digestOf(limits));
}

/** Once all who opened the file later have ended, this opener's limits come back, with any `update` that they had. */
function takeBack(hosted: HostStore, own: Limits, ownDigest: bigint): void {
  const { store, file, processes } = hosted;
  const { words, floats } = file.views;
  const deployed = deployedDigest(file);
  if (deployed === ownDigest || deployed !== Atomics.load(words, WATCHED_DEPLOY >> 3)) return;
  if (file.hasLiveOpenerAfter(processes.ownerId)) return;
  const [limit, capacity] = floats.subarray((DISPLACED >> 3) + 1);
  const displaced = words[DISPLACED >> 3] === ownDigest && { limit, capacity: capacity < 0 ? undefined : capacity };
  const wasUpdatedSince = digestOf(store.limits()) !== deployed;
  putInForce(hosted, wasUpdatedSince ? store.limits() : displaced || own, ownDigest);
}

const hasOpened = new WeakSet<HostFile>();

/** Limits that differ from the last opener's take effect. The same ones do not undo an `update` made since. */
export function deploy(hosted: HostStore, wanted: Limits): void {
  const { store, file, processes } = hosted;
  const { words, floats } = file.views;
  Atomics.store(words, OPENED_AT >> 3, BigInt(Math.round(monotonicMs() * 1e6)));
  const isKept = isKeptByMainThread(store);
  if (!isKept && !hasOpened.has(file) && !file.hasLiveOpenerAfter(0)) store.uses.clear();
  hasOpened.add(file);
  if (!isKept) file.noteOpener(processes.ownerId);
  const limits = limitsWithin(store.spec, wanted);
  const [digest, deployed] = [digestOf(limits), deployedDigest(file)];
  if (deployed !== digest) {
    const { limit, capacity = -1 } = store.limits();
    floats.set([limit, capacity], (DISPLACED >> 3) + 1);
    Atomics.store(words, DISPLACED >> 3, deployed);
    putInForce(hosted, limits, digest);
  }
  if (isKept) return;
  everySecond(() => {
    if (!file.isClosed) takeBack(hosted, limits, digest);
    return !file.isClosed;
  });
}
