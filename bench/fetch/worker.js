// One process of run.js. Its first message makes the client, and its second has it make all its calls at once.
import { setTimeout as sleep } from 'node:timers/promises';
import { Redis } from 'ioredis';
import pThrottle from 'p-throttle';
import { tokenBucket } from 'weirgate';
import { limitedFetch } from 'weirgate/fetch';
import { host } from 'weirgate/host';
import { withRedis } from 'weirgate/redis';

const RETRIES = 2;

/** It shares nothing, so each process has its part of the limit. A refused call waits as it is told, or backs off. */
function throttled(limit) {
  const send = pThrottle({ limit, interval: 1000 })(fetch);
  return async (url) => {
    for (let tries = 0; ; tries++) {
      const response = await send(url);
      if (response.status !== 429 || tries === RETRIES) return response;
      await response.arrayBuffer();
      await sleep(1000 * (response.headers.get('retry-after') ?? 2 ** tries));
    }
  };
}

async function open({ directory, redisUrl, name, perSecond, processes }) {
  const create = () => tokenBucket({ name, limit: perSecond, window: '1s' });
  if (directory) return limitedFetch({ rules: [{ limiter: host('bench', { directory }).shared(name, create) }] });
  if (!redisUrl) return throttled(perSecond / processes);
  const client = new Redis(redisUrl);
  await client.ping();
  return limitedFetch({ rules: [{ limiter: withRedis(create(), { client }) }] });
}

let send;
process.on('message', async (message) => {
  if (send === undefined) {
    send = await open(message);
    // Loads fetch, which is slow the first time.
    return process.send(await (await fetch('data:,ready')).text());
  }
  const call = async () => {
    const response = await send(message.url);
    return (await response.text()) && response.ok;
  };
  const results = await Promise.allSettled(Array.from({ length: message.calls }, call));
  process.send(results.filter(({ value }) => !value).length);
});
