// What the test build exports.
export { homeLine, keyTag, MAX_REACH_LINES } from '../../assembly/table/probe.js';
export { Engine } from '../../src/engine/engine.js';
export { bufferOf, createMemory } from '../../src/engine/memory.js';
export { seatAddress, takeSeat, vacateSeat } from '../../src/engine/seats.js';
export { parseLimiterOptions } from '../../src/input/options.js';
