import { defineConfig } from 'vitest/config';

export default defineConfig({
  test: {
    include: ['test/**/*.test.ts'],
    globalSetup: ['test/state-home.js'],
    // Each file is the main thread of its own process, as an application is.
    pool: 'forks',
    maxWorkers: '100%',
    testTimeout: 60_000,
    hookTimeout: 60_000,
    // Tests run the built package as Node loads it, the same copy that their workers load.
    server: { deps: { external: [/\/dist\//] } },
  },
});
