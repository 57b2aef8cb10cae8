import { connect as connectHttp2, constants } from 'node:http2';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { concurrency } from 'weirgate';
import { eventually, get, openConnection } from './client.js';
import { FRAMEWORKS, start } from './frameworks.js';

async function serve(framework: string, limit: number, http2 = false, options = {}) {
  const limiter = concurrency({ limit, maxKeys: 1 });
  const app = await start(framework, { rules: [{ limiter, key: () => 'all' }], ...options }, { http2 });
  return { app, limiter, inFlight: () => limiter.inFlight('all') };
}

describe.each(FRAMEWORKS)('%s', (framework) => {
  test('a permit is held until the body has ended', async () => {
    const { app, inFlight } = await serve(framework, 1);
    const held = get(app, {}, '/hold');
    await eventually(() => app.holds.length, 1);
    expect((await get(app)).status).toBe(503);
    app.holds[0].end();
    expect((await held).status).toBe(200);
    await eventually(inFlight, 0);
  });

  test('a client that leaves in mid-response', async () => {
    const { app, inFlight } = await serve(framework, 1);
    const { socket, send } = openConnection(app);
    send('/hold');
    await eventually(() => socket.bytesRead > 0, true);
    expect(inFlight()).toBe(1);
    socket.destroy();
    await eventually(inFlight, 0);
  });

  test('a client that left before the middleware ran', async () => {
    const { app, limiter, inFlight } = await serve(framework, 1);
    const { socket, send } = openConnection(app);
    send('/late');
    await eventually(() => app.waiting, 1);
    socket.destroy();
    await eventually(() => app.waiting, 0);
    expect([app.handled, limiter.stats().allowed, inFlight()]).toEqual([0, 0, 0]);
  });

  test('a connection that stays open holds no permit, and gathers no listeners', async () => {
    const warn = vi.spyOn(process, 'emitWarning');
    onTestFinished(() => warn.mockRestore());
    const { app, inFlight } = await serve(framework, 1);
    const { socket, send } = openConnection(app);
    for (let sent = 1; sent <= 15; sent++) {
      send('/');
      await eventually(() => app.handled, sent);
      await eventually(inFlight, 0);
    }
    expect(socket.closed).toBe(false);
    expect(warn).not.toHaveBeenCalled();
  });

  test('pipelined requests that never get their turn', async () => {
    const { app, inFlight } = await serve(framework, 50);
    const { socket, send } = openConnection(app);
    send('/hold');
    send('/hold', 19);
    await eventually(() => app.handled, 20);
    expect(inFlight()).toBe(20);
    socket.destroy();
    for (const body of app.holds) body.end();
    await eventually(inFlight, 0);
  });
});

describe.each(['node', 'fastify', 'hono', 'fetch', 'koa'])('%s over HTTP/2', (framework) => {
  async function openSession(options = {}) {
    const served = await serve(framework, 3, true, options);
    const session = connectHttp2(`http://127.0.0.1:${served.app.port}`).on('error', () => {});
    onTestFinished(() => session.destroy());
    const send = (path: string) =>
      session
        .request({ ':path': path })
        .on('error', () => {})
        .resume();
    return { ...served, session, send };
  }

  test('each stream returns its own permit: finished, cancelled, or lost with the session', async () => {
    const { app, inFlight, session, send } = await openSession();
    const streams = [send('/hold'), send('/hold'), send('/hold')];
    await eventually(() => app.holds.length, 3);
    const refused = await new Promise((resolve) => send('/').once('response', resolve));
    expect(refused).toMatchObject({ ':status': 503, 'retry-after': '1', ratelimit: '"default";r=0' });
    app.holds[0].end();
    await eventually(inFlight, 2);
    streams[1].close(constants.NGHTTP2_CANCEL);
    await eventually(inFlight, 1);
    session.destroy();
    await eventually(inFlight, 0);
  });

  test('with holdAfterClose, a cancelled stream keeps its permit until its handler ends', async () => {
    const { app, inFlight, send } = await openSession({ holdAfterClose: '1h' });
    const stream = send('/work');
    await eventually(() => app.working.length, 1);
    stream.close(constants.NGHTTP2_CANCEL);
    // The server has seen the cancellation once it has answered a later stream.
    await new Promise((resolve) => send('/').once('end', resolve));
    await eventually(inFlight, 1);
    app.working[0]();
    await eventually(inFlight, 0);
  });

  test('a stream cancelled before the middleware ran', async () => {
    const { app, limiter, inFlight, send } = await openSession();
    const stream = send('/late');
    await eventually(() => app.waiting, 1);
    stream.close(constants.NGHTTP2_CANCEL);
    await eventually(() => app.waiting, 0);
    expect([app.handled, limiter.stats().allowed, inFlight()]).toEqual([0, 0, 0]);
  });
});
