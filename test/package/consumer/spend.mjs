import { isMainThread, parentPort, Worker } from 'node:worker_threads';

/** Spends one limit from the main thread and from a worker that runs `file` again. */
export function spend({ fixedWindow, shared }, file) {
  const limiter = shared('app', () => fixedWindow({ limit: 5, window: '1 day' }));
  const admitted = [1, 2, 3].filter(() => limiter.tryAcquire('key')).length;
  const report = (inWorker) => console.log(`${limiter.engine}: ${admitted} admitted here, ${inWorker} in the worker`);
  if (isMainThread) new Worker(file).once('message', report);
  else parentPort.postMessage(admitted);
}
