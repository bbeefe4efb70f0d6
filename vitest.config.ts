import { defineConfig } from "vitest/config"

export default defineConfig({
  test: {
    include: ["test/**/*.test.ts"],
    globalSetup: ["test/support/brokersSetup.ts"],
    // Tests start real brokers and services, often on a busy machine.
    testTimeout: 60_000,
    hookTimeout: 60_000,
  },
})
