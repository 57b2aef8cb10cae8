// An ordinary express-rate-limit application, but for its store.
import { parentPort, workerData } from 'node:worker_threads';
import express from 'express';
import { rateLimit } from 'express-rate-limit';
import { WeirgateStore } from 'weirgate/express-rate-limit';

const server = express()
  .use(rateLimit({ windowMs: workerData.windowMs, limit: 20, store: new WeirgateStore(workerData) }))
  .use((_request, response) => response.end())
  .listen(0, '127.0.0.1', () => parentPort.postMessage(server.address().port));
