// The public API: define toolsets, and run mqdesk with them.
export type { Extension } from "./app.ts"
export { run, runMain } from "./cli/run.ts"
export * from "./toolkit/index.ts"
