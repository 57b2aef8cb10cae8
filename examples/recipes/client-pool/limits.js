import { shared, slidingWindow, tokenBucket } from 'weirgate';

export const TOKENS_PER_MINUTE = 20_000;

export const requests = shared('requests', () => tokenBucket({ limit: 6000, window: '1 min', burst: 5 }));
export const tokens = shared('tokens', () => slidingWindow({ limit: TOKENS_PER_MINUTE, window: '1 min' }));
