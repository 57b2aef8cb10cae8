// Prints the bytes that a call of tryAcquire allocates, on the clock named by the argument.
import { GCProfiler, getHeapStatistics } from 'node:v8';
import { tokenBucket } from 'weirgate';

const CALLS = 200_000;

function bytesPerCall(limiter) {
  const profiler = new GCProfiler();
  profiler.start();
  const before = getHeapStatistics().used_heap_size;
  for (let call = 0; call < CALLS; call++) limiter.tryAcquire('10.0.0.1');
  const bytes = getHeapStatistics().used_heap_size - before;
  // A round in which memory was freed says nothing.
  return profiler.stop().statistics.length > 0 || bytes < 0 ? Infinity : bytes / CALLS;
}

const limiter = tokenBucket({ limit: 1000, window: '1s', clock: process.argv[2] });
// Only optimised code allocates nothing, and on a busy machine it comes late.
let least = Infinity;
for (let round = 0; round < 200 && least >= 1; round++) least = Math.min(least, bytesPerCall(limiter));
console.log(Math.floor(least));
