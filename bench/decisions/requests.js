// Node's real request and response objects, handed to a server's handler with no socket to write to. Through one, a
// microsecond is lost in the noise of the system calls.
import { IncomingMessage, ServerResponse } from 'node:http';
import { Socket } from 'node:net';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { CONTENDERS, createContender } from '../http/contenders.js';

const AT_ONCE = 32;

/** Each address keeps a connection open. */
const sockets = new Map();

function send(handle, address) {
  let socket = sockets.get(address);
  if (socket === undefined) {
    socket = Object.defineProperty(new Socket(), 'remoteAddress', { value: address });
    sockets.set(address, socket);
  }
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
