// With no option but the client, a limit on Redis admits its limit.
import type { Redis } from 'ioredis';
import { describe, expect, it } from 'vitest';
import { withRedis } from 'weirgate/redis';
import { serve } from '../http/core.js';
import { hasRedis } from './server.js';
import {
  CLIENTS,
  catchWarnings,
  connect,
  countAllowed,
  local,
  ownProxy,
  ownServer,
  recovery,
  times,
  used,
} from './setup.js';

describe.skipIf(!hasRedis).each(CLIENTS)('the defaults on %s', (library) => {
  /** Each has a client and a local limiter of its own, as a process does. */
  async function machines(count: number, url: string, limit: number) {
    const rule = { name: 'monthly', limit, calendar: 'month' };
    const limiters = Array.from({ length: count }, () =>
      withRedis(local('fixedWindow', rule), { client: connect(library, url) }),
    );
    await Promise.all(limiters.map((limiter) => recovery(limiter)));
    return limiters;
  }

  it('admit what is left through a pause of Redis', async () => {
    const { url } = await ownServer();
    const limiters = await machines(4, url, 1000);
    await limiters[0].consume('k', 990);
    await (connect('ioredis', url) as Redis).client('PAUSE', 300);
    const decisions = await times(4000, (index) => limiters[index % 4].consume('k'));
    expect([countAllowed(decisions), await used(limiters[0], 'k')]).toEqual([10, 1000]);
  });

  it('admit the limit over a slow link', async () => {
    const limiters = await machines(3, (await ownProxy(await ownServer(), 150)).url, 10);
    const decisions = [];
    for (let round = 0; round < 6; round++)
      decisions.push(...(await times(3, (index) => limiters[index].consume('k'))));
    expect(countAllowed(decisions)).toBe(10);
  });

  it('admit nothing while Redis is down, with a 503', async () => {
    const server = await ownServer();
    const limiters = await machines(4, server.url, 1000);
    await limiters[0].consume('k', 996);
    catchWarnings();
    await server.kill();
    expect(countAllowed(await times(400, (index) => limiters[index % 4].consume('k')))).toBe(0);
    expect((await serve({ rules: [{ limiter: limiters[0] }] })()).status).toBe(503);
  });

  it('admit no more than the limit while connections are dropped under load', async () => {
    const { url } = await ownServer();
    const limiters = await machines(2, url, 3000);
    const admin = connect('ioredis', url) as Redis;
    catchWarnings();
    let [admitted, unanswered] = [0, 0];
    await times(16, async (caller) => {
      for (let call = 1; ; call++) {
        if (caller === 0 && call % 40 === 0) void admin.client('KILL', 'TYPE', 'normal');
        const { allowed, degraded } = await limiters[caller % 2].consume('k');
        if (allowed) admitted++;
        else if (degraded) unanswered++;
        else return;
      }
    });
    // A call whose reply was lost is refused, and may have been charged.
    expect([admitted <= 3000, admitted + unanswered >= 3000]).toEqual([true, true]);
  });
});
