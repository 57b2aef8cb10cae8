// Node's real request and response objects, handed to a server's handler with no socket to write to. Through one, a
// microsecond is lost in the noise of the system calls.
import { IncomingMessage, ServerResponse } from 'node:http';
import { Socket } from 'node:net';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { CONTENDERS, createContender } from '../http/contenders.js';

const AT_ONCE = 32;

/** Thousands of them would teach V8 to put every stream in the old heap, so a few take each address in turn. */
const sockets = Array.from({ length: AT_ONCE }, () =>
  Object.defineProperty(new Socket(), 'remoteAddress', { writable: true }),
);
let sent = 0;

function send(handle, address) {
  const socket = sockets[sent++ % AT_ONCE];
  socket.remoteAddress = address;
  const request = Object.assign(new IncomingMessage(socket), { method: 'GET', url: '/', complete: true });
  request.rawHeaders = ['Host', 'localhost', 'X-Api-Key', address];
  request.headers = { host: 'localhost', 'x-api-key': address };
  const response = new ServerResponse(request);
  handle(request, response);
  return response;
}

function finish(response) {
  response.emit('finish');
  return response.writableEnded && response.statusCode === 200 ? 1 : 0;
}

/** For a handler that answers at once. */
export function eachRequest(handle) {
  return (addresses) => addresses.reduce((passed, address) => passed + finish(send(handle, address)), 0);
}

/** One of the servers of `npm run bench:http`. */
export function behind(framework, name) {
  return async () => {
    const index = CONTENDERS.findIndex((each) => each.framework === framework && each.name === name);
    const [handle] = (await createContender(index, 1e6)).listeners('request');
    return async (addresses) => {
      let passed = 0;
      for (let first = 0; first < addresses.length; first += AT_ONCE) {
        const responses = addresses.slice(first, first + AT_ONCE).map((address) => send(handle, address));
        await nextTurn();
        for (const response of responses) passed += finish(response);
      }
      return passed;
    };
  };
}
