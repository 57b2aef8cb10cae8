// One process of a server whose limits are shared through the host tier or Redis.
import { createServer } from 'node:http';
import { Redis } from 'ioredis';
import { concurrency, fixedWindow } from 'weirgate';
import { host } from 'weirgate/host';
import { rateLimit } from 'weirgate/http';
import { withRedis } from 'weirgate/redis';

const { directory, redisPort } = JSON.parse(process.argv[2]);
const client = redisPort && new Redis({ host: '127.0.0.1', port: redisPort });
const share = (name, create) =>
  client ? withRedis(create(name), { client, timeout: '20s' }) : host('app', { directory }).shared(name, create);

const permits = share('permits', (name) => concurrency({ name, limit: 1, maxKeys: 10 }));
const tokens = share('tokens', (name) => fixedWindow({ name, limit: 1500, window: '1m', maxKeys: 10 }));
const limit = rateLimit({
  rules: [
    { limiter: permits, key: 'all' },
    { limiter: tokens, key: 'all', cost: 1000, settle: () => 1 },
  ],
});
const server = createServer((request, response) => limit(request, response, () => response.end('ok')));
server.listen(0, '127.0.0.1', () => process.send(server.address().port));
process.on('disconnect', () => process.exit());
