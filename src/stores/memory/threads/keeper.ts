// Frees the seats of workers that have ended, and with them their permits.
//
// The sign is the close of the worker's lifeline. But Node drops a direct message whose sender ends before it is read,
// so a short life can take its lifeline with it. Broadcasts are never dropped: a worker that has reported and has no
// lifeline is probed, and has ended once Node no longer knows its id. On Deno and under Jest no lifeline ever
// comes, so there the probing goes on for as long as the worker lives.
import {
  type BroadcastChannel,
  type MessagePort,
  receiveMessageOnPort,
  threadId,
  type Worker,
} from 'node:worker_threads';
import { SEAT_COUNT, SEAT_OWNERS } from '../../../../assembly/layout.js';
import { sleep } from '../../../clock/timers.js';
import { afterTestFile, RUNTIME } from '../../../model/runtime.js';
import { warnOnce } from '../../../model/warnings.js';
import { viewsOf } from '../engine/memory.js';
import { vacateSeat } from '../engine/seats.js';
import { signalAllLanes } from './lanes.js';
import {
  LIFELINE,
  MAIN_THREAD_ID,
  onDirect,
  PROBE,
  reportChannel,
  sendDirect,
  USE,
  type UseReport,
  wasNotDelivered,
} from './messages.js';

const PROBE_INTERVAL_MS = 20;
const PROBE_TIMEOUT_MS = 400;
/** A nested worker's id reaches the main thread by way of each ancestor, a turn of the event loop at a time. */
const FAILED_PROBES_THAT_MEAN_ENDED = 8;
const MS_TO_STOP = 1000;
/**
 * A lifeline closes just before its thread is taken apart. Node 20, and the first releases of 22, can crash if
 * `Atomics.notify` reaches a thread's `waitAsync` at that moment, so the wake-up keeps clear of it.
 */
const MS_TO_BE_GONE = 50;

interface WatchedWorker {
  buffers: SharedArrayBuffer[];
  hasLifeline: boolean;
}

const watched = new Map<number, WatchedWorker>();
let reports: BroadcastChannel | undefined;
let isListening = false;

function watchedWorker(workerId: number): WatchedWorker {
  let worker = watched.get(workerId);
  if (worker === undefined) {
    worker = { buffers: [], hasLifeline: false };
    watched.set(workerId, worker);
  }
  return worker;
}

/** A worker's last report can still be unread when its end is heard of. */
function takeUnreadReports(): void {
  // Deno cannot read ahead. There an end is found by probing, long after the last report has come.
  if (RUNTIME === 'Deno') return;
  // Node takes a BroadcastChannel here, though its types do not say so.
  const next = () => receiveMessageOnPort(reports as unknown as MessagePort);
  for (let unread = next(); unread !== undefined; unread = next()) takeReport(unread.message);
}

function freeSeatsOf(workerId: number): void {
  takeUnreadReports();
  for (const buffer of watched.get(workerId)?.buffers ?? []) {
    const views = viewsOf(buffer);
    vacateSeat(views, workerId);
    void sleep(MS_TO_BE_GONE, { ref: false }).then(() => signalAllLanes(views.ints));
  }
  watched.delete(workerId);
}

function watchLifeline(workerId: number, port: MessagePort): void {
  watchedWorker(workerId).hasLifeline = true;
  port.once('close', () => freeSeatsOf(workerId));
  // A port hears of the close only once it is started.
  port.start();
  port.unref();
}

async function isUnknown(workerId: number): Promise<boolean> {
  try {
    await sendDirect(workerId, { weirgate: PROBE }, PROBE_TIMEOUT_MS);
    return false;
  } catch (error) {
    return wasNotDelivered(error);
  }
}

async function probeUntilKnown(workerId: number, worker: WatchedWorker): Promise<void> {
  for (let failures = 0; failures < FAILED_PROBES_THAT_MEAN_ENDED; ) {
    await sleep(PROBE_INTERVAL_MS, { ref: false });
    if (worker.hasLifeline) return;
    failures = (await isUnknown(workerId)) ? failures + 1 : 0;
  }
  if (!worker.hasLifeline) freeSeatsOf(workerId);
}

function takeReport(report: UseReport): void {
  startKeeping();
  const worker = watchedWorker(report.threadId);
  worker.buffers.push(report.buffer);
  if (!worker.hasLifeline && worker.buffers.length === 1) void probeUntilKnown(report.threadId, worker);
}

/** Watches those already seated, whose reports nobody heard if this thread had not loaded weirgate by then. */
export function adoptSeated(buffer: SharedArrayBuffer): void {
  const owners = new Int32Array(buffer, SEAT_OWNERS, SEAT_COUNT * 2);
  for (let seat = 0; seat < SEAT_COUNT; seat++) {
    const ownerId = Atomics.load(owners, seat * 2 + 1) - 1;
    if (ownerId > MAIN_THREAD_ID) takeReport({ threadId: ownerId, buffer });
  }
}

/** Opens the channel on which workers report. */
export function startKeeping(): void {
  if (reports !== undefined) return;
  reports = reportChannel(threadId);
  reports.onmessage = (event) => takeReport((event as { data: UseReport }).data);
  reports.unref();
  afterTestFile(() => reports?.close());
}

/** Deno reports the exit of a worker that it cannot stop. That worker may yet use its seat, and so must keep it. */
function warnIfItOutlivesExit(worker: Worker): void {
  const workerId = worker.threadId;
  worker.once('exit', async () => {
    await sleep(MS_TO_STOP, { ref: false });
    if (!watched.has(workerId) || (await isUnknown(workerId))) return;
    const message =
      'A terminated worker still has its permits, and its place among the 256 threads of a limiter: ' +
      'Deno does not stop a worker that is computing, or blocked in Atomics.wait as an idle pool worker is.';
    warnOnce('WEIRGATE_WORKER_NOT_STOPPED', '', message);
  });
}

/** Only adds listeners. A worker that began before weirgate was loaded here is heard through them. */
export function listenToWorkers(): void {
  if (isListening) return;
  isListening = true;
  if (RUNTIME === 'Deno') process.on('worker', warnIfItOutlivesExit);
  onDirect(LIFELINE, ({ port }, workerId) => {
    startKeeping();
    if (port) watchLifeline(workerId, port);
  });
  onDirect(USE, ({ buffer }, workerId) => buffer && takeReport({ threadId: workerId, buffer }));
}
