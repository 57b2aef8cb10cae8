// A streaming reverse proxy to one upstream.
import { Agent, request as send } from 'node:http';
import { pipeline } from 'node:stream';

const UPSTREAM_TIMEOUT_MS = 30_000;
/** These describe one connection, and are not passed on (RFC 9110, section 7.6.1). */
const HOP_BY_HOP = ['connection', 'keep-alive', 'proxy-connection', 'te', 'transfer-encoding', 'upgrade'];

function endToEnd(headers) {
  const named = (headers.connection ?? '').split(',').map((name) => name.trim().toLowerCase());
  return Object.fromEntries(
    Object.entries(headers).filter(([name]) => !HOP_BY_HOP.includes(name) && !named.includes(name)),
  );
}

function upstreamHeaders({ headers, socket, httpVersion }, workerName) {
  const append = (name, value) => ({ [name]: headers[name] ? `${headers[name]}, ${value}` : value });
  // The body keeps its framing whatever was dropped, or the upstream would read it as a request that no limit saw.
  const framing = ['content-length', 'transfer-encoding'].filter((name) => name in headers);
  return {
    ...endToEnd(headers),
    ...Object.fromEntries(framing.map((name) => [name, headers[name]])),
    ...append('x-forwarded-for', socket.remoteAddress ?? 'unknown'),
    ...append('via', `${httpVersion} ${workerName}`),
  };
}

/** `onOverload` hears of each request that the upstream refused as too much, or let time out, and `onAnswer` of each answer. */
export function createProxy({ host, port }, workerName, { onOverload = () => {}, onAnswer = () => {} } = {}) {
  const agent = new Agent({ keepAlive: true, timeout: UPSTREAM_TIMEOUT_MS });

  return (request, response) => {
    const { socket } = request;
    const headers = upstreamHeaders(request, workerName);
    const outgoing = send({ agent, host, port, method: request.method, path: request.url, headers });
    let failureStatus = 502;
    outgoing.on('response', (answer) => {
      if ([429, 503].includes(answer.statusCode)) onOverload(request);
      onAnswer(request, answer);
      response.writeHead(answer.statusCode, endToEnd(answer.headers));
      if (socket.destroyed) {
        // The client has left. Ending the response is what gives its permits back.
        response.end();
        answer.destroy();
        return;
      }
      // On an error, pipeline destroys both sides, and a cut connection is all that the client can still be told.
      pipeline(answer, response, () => {});
      // A pipelined response that still waits for its turn is not told when its connection closes.
      const stop = () => answer.destroy();
      socket.setMaxListeners(0).once('close', stop);
      answer.once('close', () => socket.off('close', stop));
    });
    outgoing.on('timeout', () => {
      failureStatus = 504;
      // Once the answer has begun, it may be the client that is slow.
      if (!response.headersSent) onOverload(request);
      outgoing.destroy();
    });
    outgoing.on('error', () => {
      if (response.headersSent) response.destroy();
      else response.writeHead(failureStatus).end();
    });
    // The upstream would wait in vain for the rest of a request that was cut short.
    request.on('close', () => {
      if (!request.complete) outgoing.destroy();
    });
    request.pipe(outgoing);
  };
}
