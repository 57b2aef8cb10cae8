import { instantiateSync } from '@assemblyscript/loader';
import * as portable from '../../../../assembly/index.js';
import kernelBase64 from '../../../../build/kernel.wasm';
import { LimiterError } from '../../../model/errors.js';
import type { EngineChoice } from '../../../model/spec.js';
import type { Imports } from './js/imports.js';
import { enter, type Instance, isEntered } from './js/memory.js';
import { isWasmMemory, type Memory, type Views } from './views.js';

/** One thread's way into one limiter's memory. Floats go through the seat, so that no call boxes a number. */
export type Kernel = typeof portable;

/** assembly/text.ts. */
export interface TextKernel {
  tryAcquireText(key: string, length: number): number;
  identifyText(key: string, length: number): number;
  runText(verb: number, key: string, length: number): number;
}

const STRING_BUILTINS = 'wasm:js-string';

let compiled: WebAssembly.Module | undefined;

export function resolveEngine(choice: EngineChoice, memory: Memory): 'wasm' | 'js' {
  if (choice === 'js') return 'js';
  if (isWasmMemory(memory)) return 'wasm';
  if (choice === 'auto') return 'js';
  throw new LimiterError(
    'ERR_ENGINE_UNAVAILABLE',
    "This limiter was created where WASM memory could not be reserved. Attach it with engine: 'auto' or 'js'.",
  );
}

function compileWasm(): WebAssembly.Module {
  compiled ??= new WebAssembly.Module(Buffer.from(kernelBase64, 'base64'), { builtins: ['js-string'] });
  return compiled;
}

/** A runtime that has the builtins leaves them out of the imports. As ordinary imports they would be far too slow. */
export function wasmReadsStrings(): boolean {
  return !WebAssembly.Module.imports(compileWasm()).some(({ module }) => module === STRING_BUILTINS);
}

export function wasmKernel(memory: WebAssembly.Memory, imports: Imports): Kernel & TextKernel {
  // The loader's own exports wrap each function in a closure, so the instance's are used.
  const { instance } = instantiateSync(compileWasm(), {
    env: { memory },
    memory: { ...imports },
    [STRING_BUILTINS]: { charCodeAt: (text: string, index: number) => text.charCodeAt(index) },
  });
  return { ...(instance.exports as Kernel & TextKernel) };
}

export function jsKernel(views: Views, imports: Imports): Kernel {
  const instance: Instance = { ...views, ...imports };
  function kernel(): Kernel {
    if (!isEntered(instance)) enter(instance);
    return portable;
  }
  return {
    tryAcquire: (form) => kernel().tryAcquire(form),
    tryAcquireBatch: (length, holdsIntegers, isViewed) => kernel().tryAcquireBatch(length, holdsIntegers, isViewed),
    run: (verb, form) => kernel().run(verb, form),
    identify: (form) => kernel().identify(form),
    copyNextKey: (first, end) => kernel().copyNextKey(first, end),
    openRowsEnd: () => kernel().openRowsEnd(),
    copiedEntries: () => kernel().copiedEntries(),
    copiedEntryAfter: (entry) => kernel().copiedEntryAfter(entry),
    copiedTick: (entry) => kernel().copiedTick(entry),
    copiedAmount: (entry) => kernel().copiedAmount(entry),
    raiseTime: () => kernel().raiseTime(),
    countBlockedKeys: () => kernel().countBlockedKeys(),
    countBusyKeys: (estimates) => kernel().countBusyKeys(estimates),
    countBusyChunks: (pool, mostLooks) => kernel().countBusyChunks(pool, mostLooks),
    sweepSlice: (slice) => kernel().sweepSlice(slice),
  };
}
