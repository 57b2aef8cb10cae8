// Real clients on `limitedFetch`, against servers on loopback.
import { Octokit } from '@octokit/core';
import OpenAI from 'openai';
import { expect, test } from 'vitest';
import { fixedWindow } from 'weirgate';
import { limitedFetch } from 'weirgate/fetch';
import { eventually } from '../http/client.js';
import { permits, roomy, upstream } from './upstream.js';

const JSON_TYPE = { 'Content-Type': 'application/json' };
const CHAT = { model: 'm', max_tokens: 500, messages: [{ role: 'user', content: 'hi' }] } as const;

function openAi(url: string) {
  const [tokens, calls] = [fixedWindow({ limit: 1000, window: '1h', maxKeys: 2 }), permits()];
  const cost = async (request) => (await request.json()).max_tokens;
  const settle = async (_request, response) => Number(/"total_tokens":(\d+)/.exec(await response.text())?.[1] ?? 0);
  const fetch = limitedFetch({ rules: [{ limiter: roomy() }, { limiter: tokens, cost, settle }, { limiter: calls }] });
  return { client: new OpenAI({ apiKey: 'test', baseURL: url, fetch, maxRetries: 0 }), tokens, calls };
}

test('openai: a refused call is repeated, and its tokens are settled', async () => {
  const { url, seen } = await upstream((response, number) => {
    if (number === 1) return response.writeHead(429, { 'retry-after-ms': 50 }).end();
    const body = { choices: [{ message: { content: 'hello' } }], usage: { total_tokens: 42 } };
    response.writeHead(200, JSON_TYPE).end(JSON.stringify(body));
  });
  const { client, tokens } = openAi(url);
  expect((await client.chat.completions.create(CHAT)).choices[0].message.content).toBe('hello');
  expect(seen.map(({ body }) => JSON.parse(body))).toEqual([CHAT, CHAT]);
  await eventually(() => tokens.peek(url).remaining, 958);
});

test.each(['is read to its end', 'is left'])('openai: a stream holds its permit until it %s', async (how) => {
  const open = [];
  const event = (data: object) => `data: ${JSON.stringify(data)}\n\n`;
  const { url } = await upstream((response) => {
    open.push(response);
    response
      .writeHead(200, { 'Content-Type': 'text/event-stream' })
      .write(event({ choices: [{ delta: { content: 'a' } }] }));
  });
  const { client, tokens, calls } = openAi(url);
  const held = [];
  for await (const chunk of await client.chat.completions.create({ ...CHAT, stream: true })) {
    if (chunk.usage) continue;
    held.push(calls.inFlight(url));
    if (how === 'is left') break;
    open[0].end(`${event({ choices: [], usage: { total_tokens: 42 } })}data: [DONE]\n\n`);
  }
  expect(held).toEqual([1]);
  await eventually(() => calls.inFlight(url), 0);
  if (how === 'is left') await eventually(() => open[0].destroyed, true);
  else await eventually(() => tokens.peek(url).remaining, 958);
});

test('octokit: a spent quota is waited out, and a 403 for another reason is an error', async () => {
  const resetSeconds = Math.ceil(Date.now() / 1000) + 2;
  const { url, seen } = await upstream((response, _, { request }) => {
    const isSpent = Date.now() < resetSeconds * 1000;
    const quota = {
      'x-ratelimit-remaining': isSpent ? 0 : 59,
      'x-ratelimit-reset': resetSeconds + (isSpent ? 0 : 3600),
    };
    response.writeHead(isSpent || request.url === '/secret' ? 403 : 200, { ...JSON_TYPE, ...quota }).end('{"id":1}');
  });
  const fetch = limitedFetch({ rules: [{ limiter: roomy() }, { limiter: permits() }] });
  const octokit = new Octokit({ baseUrl: url, request: { fetch } });
  expect(await octokit.request('GET /user')).toMatchObject({ status: 200, url: `${url}/user`, data: { id: 1 } });
  await expect(octokit.request('GET /secret')).rejects.toMatchObject({ status: 403 });
  expect(seen.filter(({ request }) => request.url === '/secret').length).toBe(1);
});
