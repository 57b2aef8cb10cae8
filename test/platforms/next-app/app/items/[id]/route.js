import { fixedWindow, shared } from 'weirgate';
import { withRateLimit } from 'weirgate/fetch';

const limiter = shared('per-ip', () => fixedWindow({ limit: 1, window: '1h', maxKeys: 10 }));

export const GET = withRateLimit(
  { rules: [{ limiter }], trustProxy: 1 },
  async (request, { params }) => new Response(`${request.nextUrl.pathname} ${(await params).id}`),
);
