// The real engine and both its kernels, bundled with every memory access on the bus.
import { readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { relative, resolve, sep } from 'node:path';
import { build, type Plugin } from 'esbuild';
import { route, watchedAtomics, watchViews } from './bus.js';
import { instrument } from './instrument.js';

/** Changes a source file, named by its path from the root. */
export type Rewrite = (path: string, source: string) => string;

export type Build = typeof import('./internals.js');

const require = createRequire(import.meta.url);

export function replaceOnce(path: string, source: string, anchor: string, replacement: string): string {
  const parts = source.split(anchor);
  if (parts.length !== 2) throw new Error(`${path} has ${parts.length - 1} copies, not one, of: ${anchor}`);
  return parts.join(replacement);
}

function readSource(file: string, rewrite: Rewrite): string {
  return rewrite(relative('.', file).replaceAll(sep, '/'), readFileSync(file, 'utf8'));
}

/** Puts the views on the bus, and gives any limiter for more than twelve keys a small table of one row and a middle one of two. */
function adapted(path: string, source: string): string {
  if (path.endsWith('/engine/geometry.ts')) {
    const sizes = {
      '[8192, 40_960]': '[1, 2]',
      '[1_000_000, 3_000_000]': '[10]',
      'TABLE_KEYS = 100_000': 'TABLE_KEYS = 90',
    };
    return Object.entries(sizes).reduce((text, [real, small]) => replaceOnce(path, text, real, small), source);
  }
  if (!path.endsWith('/engine/views.ts')) return source;
  const watched = 'export const viewsOf = (buffer) => watchViews(plainViewsOf(buffer));\nfunction plainViewsOf(';
  return replaceOnce(path, source, 'export function viewsOf(', watched);
}

async function compileRewritten(rewrite: Rewrite): Promise<Uint8Array> {
  const { compileKernel } = await import('../../scripts/compile-kernel.js');
  return compileKernel({
    readFile(name: string, baseDir: string) {
      try {
        return readSource(resolve(baseDir, name), rewrite);
      } catch (error) {
        // The compiler tries several paths for each import.
        if ((error as NodeJS.ErrnoException).code === 'ENOENT') return null;
        throw error;
      }
    },
  });
}

function swapSources(binary: Uint8Array, rewrite: Rewrite): Plugin {
  return {
    name: 'swap-sources',
    setup({ onLoad }) {
      onLoad({ filter: /\.wasm$/ }, () => ({ contents: instrument(binary), loader: 'base64' }));
      onLoad({ filter: /\.ts$/ }, ({ path }) => ({ contents: readSource(path, rewrite), loader: 'ts' }));
    },
  };
}

/** Without `rewrite`, the WASM kernel is the very binary that ships. */
export async function buildEngine(rewrite?: Rewrite): Promise<Build> {
  const binary = rewrite ? await compileRewritten(rewrite) : readFileSync('build/kernel.wasm');
  const { outputFiles } = await build({
    entryPoints: ['test/interleaving/internals.ts'],
    bundle: true,
    write: false,
    format: 'cjs',
    platform: 'node',
    target: 'node20.19',
    packages: 'external',
    minifySyntax: true,
    plugins: [swapSources(binary, (path, source) => adapted(path, rewrite?.(path, source) ?? source))],
  });

  const standIns: Record<string, unknown> = {
    '@assemblyscript/loader': {
      instantiateSync: (module: unknown, imports: { env: object }) =>
        require('@assemblyscript/loader').instantiateSync(module, { ...imports, env: { ...imports.env, route } }),
    },
  };
  const module = { exports: {} };
  const load = new Function('module', 'require', 'Atomics', 'watchViews', outputFiles[0].text);
  load(module, (name: string) => standIns[name] ?? require(name), watchedAtomics, watchViews);
  return module.exports as Build;
}
