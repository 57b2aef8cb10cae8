import { defineConfig } from 'vitest/config';

export default defineConfig({
  test: {
    include: ['test/platforms/*.check.ts'],
    testTimeout: 170_000,
    hookTimeout: 170_000,
    maxConcurrency: 2,
    globalSetup: ['test/state-home.js'],
  },
});
