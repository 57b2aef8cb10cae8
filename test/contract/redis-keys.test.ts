// redis-keys.json holds keys as release f6488bd wrote them, which are in users' servers. It is never edited to pass.
import { beforeEach, describe, expect, it } from 'vitest';
import * as weirgate from 'weirgate';
import { withRedis } from 'weirgate/redis';
import { withFakeTime } from '../redis/fake-time.js';
import { hasRedis } from '../redis/server.js';
import { useRedis } from '../redis/setup.js';
import sample from './redis-keys.json';
import { ask, dump, load, open, write } from './redis-sample.js';

/** A state's third number, its life, is random unless it is 0. The release ignores leading zeros, and keys beside its own. */
function asReleaseReads(keys: object): unknown {
  const own = Object.fromEntries(Object.entries(keys).filter(([name]) => !/%(sent|history)/.test(name)));
  return JSON.parse(
    JSON.stringify(own)
      .replace(/"(\d+ \d+) [1-9]\d* /g, '"$1 life ')
      .replace(/ 0+(?=\d)/g, ' '),
  );
}

describe.skipIf(!hasRedis).each(Object.entries(sample))('the released Redis keys of a %s', (rule, released) => {
  const redis = useRedis();
  const subject = () => open(weirgate, withRedis, withFakeTime(redis.client), rule);
  beforeEach(async () => {
    await redis.client.flushall();
  });

  it('give the answers that the release gave', async () => {
    await load(redis.client, released.keys);
    expect(await ask(subject())).toEqual(released.answers);
  });

  it('are what the same calls write', async () => {
    await write(subject());
    expect(asReleaseReads(await dump(redis.client))).toEqual(asReleaseReads(released.keys));
  });
});
