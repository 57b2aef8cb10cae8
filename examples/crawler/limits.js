// Imported by the main thread and by every pool worker.
import { concurrency, leakyBucket, shared } from 'weirgate';

export const REQUESTS_PER_SECOND = 20;
export const MOST_IN_FLIGHT = 2;

export const pace = shared('pace', () => leakyBucket({ limit: REQUESTS_PER_SECOND, window: '1s', capacity: 100 }));
export const inFlight = shared('in-flight', () => concurrency({ limit: MOST_IN_FLIGHT }));
