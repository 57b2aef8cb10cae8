// Sends the demonstration's requests, and keeps count of the answers.
import { get } from 'node:http';

const PARALLEL_REQUESTS = 8;

export class Load {
  /** One `{ client, worker, admitted }` for each request. */
  answers = [];
  #host;
  #fleet;
  #turn = 0;

  constructor(host, fleet) {
    this.#host = host;
    this.#fleet = fleet;
  }

  /** Plays the load balancer: takes the ports in turn, and names the client's address in X-Forwarded-For. */
  send({ client, address, apiKey }, path = '/') {
    const { ports } = this.#fleet;
    const port = ports[this.#turn++ % ports.length];
    const headers = { 'x-forwarded-for': address, ...(apiKey && { 'x-api-key': apiKey }) };
    return new Promise((resolve, reject) => {
      // A connection for each request, since a shared port spreads connections, not requests.
      get({ host: this.#host, port, path, headers, agent: false }, (response) => {
        const status = response.statusCode;
        if (![200, 429, 503].includes(status)) reject(new Error(`The gateway answered ${status}`));
        this.answers.push({ client, worker: response.headers['x-worker'], admitted: status === 200 });
        response.resume().on('end', resolve).on('error', reject);
      }).on('error', reject);
    });
  }

  async sendAll(requests) {
    const queue = requests.values();
    const sender = async () => {
      for (const request of queue) await this.send(request);
    };
    await Promise.all(Array.from({ length: PARALLEL_REQUESTS }, sender));
  }

  count(wanted) {
    const fields = Object.entries(wanted);
    return this.answers.filter((answer) => fields.every(([name, value]) => answer[name] === value)).length;
  }
}
