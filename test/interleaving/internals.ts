// What the test build exports.
export { END_OF_PATH, firstRow, newKeysStepAfter } from '../../assembly/table/path.js';
export { parseClock } from '../../src/clock/clock.js';
export { parseLimiterOptions } from '../../src/limiters/options.js';
export { Engine } from '../../src/stores/memory/engine/engine.js';
export { bufferOf, createMemory, formatMemory, memoryBytes } from '../../src/stores/memory/engine/memory.js';
export { seatAddress, takeSeat, vacateSeat } from '../../src/stores/memory/engine/seats.js';
