import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { describe, expect, it } from 'vitest';
import { hasRedis } from './server.js';
import { useRedis } from './setup.js';

describe.skipIf(!hasRedis)('the cluster example', () => {
  const redis = useRedis();

  it('admits 20 of 60 requests over its processes', async () => {
    const env = { ...process.env, REDIS_URL: redis.server.url, PORT: '0' };
    const { stdout } = await promisify(execFile)(process.execPath, ['examples/cluster/main.js'], { env });
    expect(stdout).toMatch(/^40 denied$/m);
    expect(stdout.match(/admitted by process/g)?.length).toBeGreaterThan(1);
  });
});
