// A process with two threads on one limiter. It passes its parent's requests to both.
import { fixedWindow, tokenBucket } from 'weirgate';
import { startThread } from './threads.js';

const { limit, ...options } = JSON.parse(process.argv[2]);
const rule = { name: 'fleet', limit, window: '366d', maxKeys: 100 };
const limiter = options.lease ? tokenBucket(rule) : fixedWindow(rule);
const threads = await Promise.all([0, 1].map(() => startThread(limiter, { onFailure: 'deny', ...options })));

process.on('message', async (request) => process.send(await Promise.all(threads.map((each) => each.ask(request)))));
process.on('disconnect', () => process.exit());
process.send('ready');
