// One of the processes. It runs as it is under PM2 too: PORT=3000 pm2 start examples/cluster/server.js -i 3
import { createServer } from 'node:http';
import { fixedWindow } from 'weirgate';
import { host } from 'weirgate/host';
import { rateLimit } from 'weirgate/http';

const { LIMITS_DIRECTORY, PORT = 0, REDIS_URL } = process.env;
const create = () => fixedWindow({ name: 'example-per-ip', limit: 20, window: '1 min' });

/** For processes on several machines. The limiter's name joins them. */
async function onRedis() {
  const [{ Redis }, { withRedis }] = await Promise.all([import('ioredis'), import('weirgate/redis')]);
  const client = new Redis(REDIS_URL);
  client.on('error', (error) => console.error(`Process ${process.pid} refuses until Redis is back: ${error.code}`));
  return withRedis(create(), { client });
}

const perIp = REDIS_URL ? await onRedis() : host('example', { directory: LIMITS_DIRECTORY }).shared('per-ip', create);
const limit = rateLimit({ rules: [{ limiter: perIp }] });

createServer((request, response) => {
  response.setHeader('X-Process', process.pid);
  limit(request, response, (error) => response.writeHead(error ? 500 : 200).end());
}).listen(Number(PORT), '127.0.0.1');
