// Answers nginx's auth_request: 204 if the request may go on, and 403 if not.
//
//   node examples/recipes/nginx/guard.js limits.yaml
import { createServer } from 'node:http';
import { fileURLToPath } from 'node:url';
import { rateLimit } from 'weirgate/http';
import { loadPolicy } from 'weirgate/policy';

export function createGuard(policy) {
  const limit = rateLimit({
    policy,
    trustProxy: 'loopback',
    facts: ({ headers }) => ({ method: headers['x-original-method'], path: headers['x-original-uri'] }),
    // nginx would turn a 429 into a 500.
    respond: (_request, response) => response.writeHead(403).end(),
  });
  return createServer((request, response) =>
    limit(request, response, (error) => {
      if (error) console.error(error);
      response.writeHead(error ? 500 : 204).end();
    }),
  );
}

if (process.argv[1] === fileURLToPath(import.meta.url))
  createGuard(loadPolicy(process.argv[2])).listen(3000, '127.0.0.1');
