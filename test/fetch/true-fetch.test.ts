// `limitedFetch` does all that `fetch` does.
import { Readable } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { describe, expect, test, vi } from 'vitest';
import { concurrency, fixedWindow } from 'weirgate';
import { limitedFetch } from 'weirgate/fetch';
import { limiterError } from '../api/limiters.js';
import { eventually } from '../http/client.js';
import { once, permits, roomy, upstream } from './upstream.js';

const LARGE = Buffer.alloc(4e6, 'x');
const post = (body) => ({ method: 'POST', body, duplex: 'half', headers: { 'x-own': 'yes' } });
const stream = () => ReadableStream.from([Buffer.from('a='), Buffer.from('b')]);

function form() {
  const data = new FormData();
  data.append('a', new Blob(['a=b']), 'file.txt');
  return data;
}

describe('every form of input', () => {
  const INPUTS = {
    text: [(url) => [url, post('a=b')], true],
    'a URL and bytes': [(url) => [new URL(url), post(Buffer.from('a=b'))], true],
    'an ArrayBuffer': [(url) => [url, post(new TextEncoder().encode('a=b').buffer)], true],
    'a Blob': [(url) => [url, post(new Blob(['a=b']))], true],
    'search parameters': [(url) => [url, post(new URLSearchParams('a=b'))], true],
    'a form': [(url) => [url, post(form())], true],
    'a Request': [(url) => [new Request(url, post('a=b'))], true],
    'a Request and options': [(url) => [new Request(url, { method: 'PUT', body: 'no' }), post('a=b')], true],
    'a Request as the options': [(url) => [url, new Request('http://127.0.0.1:1', post('a=b'))], false],
    'a stream': [(url) => [url, post(stream())], false],
    'a Node stream': [(url) => [url, post(Readable.from(stream()))], false],
    'a Request with a stream': [(url) => [new Request(url, post(stream()))], false],
  };

  test.each(Object.entries(INPUTS))('%s', async (_, [argumentsFor, isRepeatable]) => {
    const { url, seen } = await once(429, { 'Retry-After': 0 });
    const response = await limitedFetch({ rules: [{ limiter: roomy() }] })(...argumentsFor(url));
    expect([response.status, await response.text()]).toEqual(isRepeatable ? [200, 'ok'] : [429, 'first']);
    expect(seen.map(({ request, body }) => [request.method, request.headers['x-own'], body])).toEqual(
      Array(isRepeatable ? 2 : 1).fill(['POST', 'yes', expect.stringContaining('a=b')]),
    );
  });

  test('what the caller changes after the call is not sent', async () => {
    const { url, seen } = await upstream();
    const init = post(Buffer.from('a=b'));
    const pending = limitedFetch({ rules: [{ limiter: roomy() }] })(url, init);
    init.body.fill(0);
    init.headers['x-own'] = 'no';
    await pending;
    expect([seen[0].body, seen[0].request.headers['x-own']]).toEqual(['a=b', 'yes']);
  });

  test('a bad URL rejects as fetch does, and charges nothing', async () => {
    const limiter = roomy();
    await expect(limitedFetch({ rules: [{ limiter }] })('nowhere')).rejects.toThrow(TypeError);
    expect(limiter.stats().allowed).toBe(0);
  });

  test('options of other fetches pass through, and it can replace the global one', async () => {
    const send = vi.fn(async () => new Response('ok'));
    vi.stubGlobal('fetch', send);
    vi.stubGlobal('fetch', limitedFetch({ rules: [{ limiter: roomy() }] }));
    await fetch('http://127.0.0.1/a', { next: { revalidate: 1 } } as never).finally(vi.unstubAllGlobals);
    expect(send.mock.calls).toMatchObject([['http://127.0.0.1/a', { next: { revalidate: 1 } }]]);
  });
});

describe('the response', () => {
  test('has its url, status and immutable headers, in a clone too, and a body for a reader of bytes', async () => {
    const { url } = await upstream((response, number) =>
      response
        .writeHead(...(number === 1 ? [302, { Location: '/b' }] : [999, 'Odd', { 'Content-Type': 'a/b' }]))
        .end('ok'),
    );
    const response = await limitedFetch({ rules: [{ limiter: permits() }] })(url);
    const clone = response.clone();
    for (const each of [response, clone]) {
      expect(each).toBeInstanceOf(Response);
      expect(each).toMatchObject({ url: `${url}/b`, redirected: true, type: 'basic', status: 999, ok: false });
      expect(() => each.headers.set('a', 'b')).toThrow(TypeError);
    }
    expect((await clone.blob()).type).toBe('a/b');
    const reader = response.body.getReader({ mode: 'byob' });
    const reads = [await reader.read(new Uint8Array(9)), await reader.read(new Uint8Array(9))];
    expect(reads.map(({ value, done }) => [`${Buffer.from(value)}`, done])).toEqual([
      ['ok', false],
      ['', true],
    ]);
  });

  test('a POST that was redirected is not repeated, and another origin does not pause this one', async () => {
    const other = await once(429, { 'Retry-After': 30 });
    const { url, seen } = await upstream((response) => response.writeHead(303, { Location: other.url }).end());
    const limiter = roomy();
    const response = await limitedFetch({ rules: [{ limiter }] })(url, post('a=b'));
    expect([response.status, seen.length, limiter.peek(url).allowed]).toEqual([429, 1, true]);
  });
});

describe('a permit is held until the body has ended', () => {
  async function streaming() {
    const [limiter, open] = [permits(), []];
    const { url } = await upstream((response) => open.push(response) && response.write('a'));
    const controller = new AbortController();
    const response = await limitedFetch({ rules: [{ limiter }] })(url, { signal: controller.signal });
    const reader = response.body.getReader();
    await reader.read();
    expect(limiter.inFlight(url)).toBe(1);
    return { reader, controller, sending: open[0], isFree: () => eventually(() => limiter.inFlight(url), 0) };
  }

  test('by its end', async () => {
    const { sending, isFree } = await streaming();
    sending.end();
    await isFree();
  });

  test('by a cancel, which reaches the upstream', async () => {
    const { reader, sending, isFree } = await streaming();
    await reader.cancel();
    await isFree();
    await eventually(() => sending.destroyed, true);
  });

  test.each(['an abort', 'a broken connection'])('by %s, which reaches the reader', async (how) => {
    const { reader, controller, sending, isFree } = await streaming();
    if (how === 'an abort') controller.abort();
    else sending.destroy();
    await expect(reader.read()).rejects.toMatchObject({ name: how === 'an abort' ? 'AbortError' : 'TypeError' });
    await isFree();
  });

  test('or is small and unread, or absent, or never came', async () => {
    const { url } = await upstream((response, number) => (number === 3 ? response.destroy() : response.end('ok')));
    const send = limitedFetch({ rules: [{ limiter: permits() }], wait: '4s' });
    const [unread] = [await send(url), await send(url, { method: 'HEAD' })];
    await expect(send(url)).rejects.toThrow(TypeError);
    expect([(await send(url)).status, await unread.text()]).toEqual([200, 'ok']);
  });

  test('or is large and nobody reads it, though it can still be read', async () => {
    const { url } = await upstream((response) => response.end(LARGE));
    const send = limitedFetch({ rules: [{ limiter: permits() }], wait: '20s' });
    const unread = await send(url);
    await (await send(url)).arrayBuffer();
    expect((await unread.arrayBuffer()).byteLength).toBe(LARGE.length);
  });

  test('or is dropped, which closes its connection', async () => {
    setFlagsFromString('--expose-gc');
    const [limiter, open] = [permits(), []];
    const { url } = await upstream((response) => open.push(response) && response.write(LARGE));
    await limitedFetch({ rules: [{ limiter }] })(url).then(() => {});
    await vi.waitUntil(() => runInNewContext('gc')() ?? open[0].destroyed, { timeout: 20_000 });
    expect(limiter.inFlight(url)).toBe(0);
  });
});

describe('rules', () => {
  const daily = (limit: number) => fixedWindow({ limit, window: '1d', maxKeys: 10 });

  test('each callback can read the request, and settle the response, while the caller reads it too', async () => {
    const { url, seen } = await upstream((response) => response.end(JSON.stringify({ used: 7, text: `${LARGE}` })));
    const limiter = daily(100);
    const rule = {
      limiter,
      key: async (request) => (await request.json()).model,
      cost: async (request) => (await request.json()).most,
      settle: async (request, response, status) =>
        (await response.json()).used + (await request.json()).most - status / 4,
    };
    const body = JSON.stringify({ model: 'm', most: 50 });
    const response = await limitedFetch({ rules: [rule] })(url, post(body));
    expect([limiter.peek('m').remaining, (await response.json()).used, seen[0].body]).toEqual([50, 7, body]);
    await eventually(() => limiter.peek('m').remaining, 93);
  });

  test('origins count apart, and a call that cannot leave in time is never sent', async () => {
    const [first, second] = [await upstream(), await upstream()];
    const send = limitedFetch({ rules: [{ limiter: daily(1) }] });
    await Promise.all([send(first.url), send(`${second.url}/path`)]);
    await expect(send(`${first.url}/other`)).rejects.toEqual(limiterError('ERR_TIMEOUT', '60000 ms'));
    expect([first.seen.length, second.seen.length]).toEqual([1, 1]);
  });

  test.each(['options', 'Request'])('a signal in the %s ends a wait with its reason', async (where) => {
    const { url, seen } = await upstream();
    const [limiter, controller] = [roomy(), new AbortController()];
    limiter.block(url, '10s');
    const init = { signal: controller.signal };
    const pending = limitedFetch({ rules: [{ limiter }] })(
      ...(where === 'options' ? [url, init] : [new Request(url, init)]),
    );
    await sleep(20);
    controller.abort('enough');
    await expect(pending).rejects.toBe('enough');
    expect(seen).toEqual([]);
  });

  test('waiting calls go by priority, and then by tenant', async () => {
    const { url, seen } = await upstream();
    const limiter = permits();
    const pathOf = (request) => new URL(request.url).pathname.slice(1);
    const send = limitedFetch({
      rules: [{ limiter }],
      tenant: pathOf,
      priority: (request) => +(pathOf(request) === 'v'),
    });
    const held = limiter.tryAcquire(url);
    const all = [...'aaabv'].map((path) => send(`${url}/${path}`));
    await sleep(20);
    held.release();
    await Promise.all(all);
    expect(seen.map(({ request }) => request.url[1]).join('')).toBe('vabaa');
  });

  test('an adaptive limit hears of overload', async () => {
    const { url } = await upstream((response) => response.writeHead(503).end());
    const limiter = concurrency({ limit: 50, adaptive: true, maxKeys: 2 });
    const send = limitedFetch({ rules: [{ limiter }] });
    await vi.waitUntil(async () => (await send(url)) && limiter.stats().limit < 50, { timeout: 20_000, interval: 5 });
  });

  test.each([
    [{}],
    [{ rules: [], wait: '20' }],
    [{ rules: [], retries: -1 }],
    [{ rules: [], fetch: 1 }],
    [{ rules: [], retry: 1 }],
  ])('refuses the options %j', (options) =>
    expect(() => limitedFetch(options as never)).toThrow(limiterError('ERR_INVALID_OPTION')),
  );
});
