// One of the processes. Each has its own client and its own fallback; the limiter's name joins them in Redis.
import cluster from 'node:cluster';
import { createServer } from 'node:http';
import { Redis } from 'ioredis';
import { fixedWindow } from 'weirgate';
import { rateLimit } from 'weirgate/http';
import { withRedis } from 'weirgate/redis';

const client = new Redis(process.env.REDIS_URL);
client.on('error', (error) => console.error(`Process ${cluster.worker.id} limits by itself for now: ${error.code}`));

const perIp = withRedis(fixedWindow({ name: 'example-per-ip', limit: 20, window: '1 min' }), { client, timeout: '1s' });
const limit = rateLimit({ rules: [{ limiter: perIp }] });

createServer((request, response) => {
  limit(request, response, (error) => {
    response.writeHead(error ? 500 : 200, { 'x-process': cluster.worker.id }).end();
  });
}).listen(Number(process.env.PORT ?? 0), '127.0.0.1');
