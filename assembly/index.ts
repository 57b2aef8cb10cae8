// The kernel. Outside machine/ it is written in what AssemblyScript and TypeScript have in common,
// and is compiled twice: to WASM, and with a machine in JavaScript to the JS engine.
export { tryAcquireBatch } from './batch';
export { identify, run, tryAcquire } from './decide';
export { copiedAmount, copiedEntries, copiedEntryAfter, copiedTick, copyNextKey } from './snapshot';
export { countBusyChunks } from './table/pool';
export { countBlockedKeys, countBusyKeys, openRowsEnd, sweepSlice } from './table/sweep';
export { raiseTime } from './time';
