// assembly/ to WASM.
import asc from 'assemblyscript/asc';
import binaryen from 'assemblyscript/binaryen';

/** Seldom run. Inlined, they would only take up the hot path's registers and cache lines. */
const OUT_OF_LINE = [
  '*/catchUp',
  '*/storeCarried',
  '*/productError',
  '*/transact',
  '*/searchRoom',
  '*/applyOther',
  '*/tryOnce',
  '*/insert',
  '*/sliding-log/ticksUntil',
  '*/sliding-window/ticksUntil',
  '*/takeIfFree',
  '*/refuseForRoom',
  '*/describe',
  '*/takeFrom',
  '*/takeUsed',
  '*/takeRecord',
  '*/holdsRestingKey',
  '*/likelyCellFurtherOn',
  '*/chargeKeeping',
  '*/sliding-log/used',
  '*/find',
  '*/carryHistory',
  '*/refundToBucket',
  '*/firstAfter',
  '*/slotOf',
  '*/endOfRun',
  '*/runsIn',
  '*/copyRuns',
];
/** All else, however large: `tryOnce` counts on getting its own copy of `update`. */
const INLINE_UP_TO_NODES = 1e6;
const DATA_SECTION = /^ \(data /m;

async function runCompiler(hooks) {
  let binary;
  // Binaryen optimises afterwards, while the functions still have their names.
  const { error, stderr } = await asc.main(
    ['--config', 'asconfig.json', '--optimizeLevel', '0', '--debug', '--outFile', 'kernel.wasm'],
    {
      ...hooks,
      writeFile(_name, contents) {
        binary = contents;
      },
    },
  );
  if (error) throw new Error(`${error.message}\n${stderr}`);
  return binary;
}

/** AssemblyScript names an import's module with a decorator that no TypeScript tool can parse. */
function importStringBuiltin(module) {
  const parameters = binaryen.createType([binaryen.externref, binaryen.i32]);
  const [, name] = /\(import "text" "charCodeAt" \(func \$(\S+)/.exec(module.emitText());
  // Adding an import that exists changes where it comes from.
  module.addFunctionImport(name, 'wasm:js-string', 'charCodeAt', parameters, binaryen.i32);
}

/** @param hooks Passed on to the compiler; its `readFile` lets a test build swap a source file. */
export async function compileKernel(hooks = {}) {
  const { Features } = binaryen;
  const module = binaryen.readBinary(await runCompiler(hooks));
  module.setFeatures(
    Features.Atomics |
      Features.SIMD128 |
      Features.BulkMemory |
      Features.NontrappingFPToInt |
      Features.SignExt |
      Features.ReferenceTypes |
      Features.MutableGlobals,
  );
  importStringBuiltin(module);
  binaryen.setOptimizeLevel(3);
  binaryen.setShrinkLevel(0);
  binaryen.setDebugInfo(true);
  binaryen.setLowMemoryUnused(true);
  binaryen.setFlexibleInlineMaxSize(INLINE_UP_TO_NODES);
  binaryen.setAlwaysInlineMaxSize(INLINE_UP_TO_NODES);
  binaryen.setAllowInliningFunctionsWithLoops(true);
  for (const pattern of OUT_OF_LINE) {
    binaryen.setPassArgument('no-inline', pattern);
    module.runPasses(['no-inline']);
  }
  module.optimize();
  module.optimize();
  // Every instantiation would write a data segment into the shared memory again.
  if (DATA_SECTION.test(module.emitText()))
    throw new Error('The kernel has a data section. It may use no strings, arrays or classes.');
  const binary = module.emitBinary();
  module.dispose();
  return binary;
}
