import { once } from 'node:events';
import { Worker } from 'node:worker_threads';

/** Starts thread.js on a local limiter. `options` are those of `withRedis`, with `url` in place of a client. */
export async function startThread(limiter, options) {
  const worker = new Worker(new URL('thread.js', import.meta.url), {
    workerData: { handle: limiter.share(), ...options },
  });
  await once(worker, 'message');
  return {
    async ask(request) {
      worker.postMessage(request);
      return (await once(worker, 'message'))[0];
    },
    stop: () => worker.terminate(),
  };
}
