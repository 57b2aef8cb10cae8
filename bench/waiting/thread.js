// The worker of the benchmarks that need a second thread. Times are of the clock that all threads share.
import { parentPort, workerData } from 'node:worker_threads';
import { attach } from 'weirgate';

const limiter = attach(workerData);
const nowMs = () => Number(process.hrtime.bigint()) / 1e6;

const jobs = {
  spin(spanMs) {
    for (const endMs = nowMs() + spanMs; nowMs() < endMs; ) limiter.tryAcquire();
  },
  async wake() {
    const pending = limiter.acquire();
    parentPort.postMessage('waiting');
    const permit = await pending;
    const wokenAtMs = nowMs();
    permit.release();
    return wokenAtMs;
  },
  queue: (callers) => Promise.all(Array.from({ length: callers }, () => limiter.acquire().then(nowMs))),
};

parentPort.on('message', async ([job, argument]) => parentPort.postMessage(await jobs[job](argument)));
parentPort.postMessage('ready');
