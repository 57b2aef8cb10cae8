import { shared, slidingWindow, tokenBucket } from 'weirgate';

export const REQUESTS_PER_MINUTE = 6000;
export const REQUEST_BURST = 5;
export const TOKENS_PER_MINUTE = 20_000;

export const requests = shared('requests', () =>
  tokenBucket({ limit: REQUESTS_PER_MINUTE, window: '1 min', burst: REQUEST_BURST }),
);
export const tokens = shared('tokens', () => slidingWindow({ limit: TOKENS_PER_MINUTE, window: '1 min' }));
