// The public API: define plugins, and run mqdesk with them.
export type { Extension } from "./cli/plugins.ts"
export { run, runMain } from "./cli/run.ts"
export * from "./toolkit/index.ts"
