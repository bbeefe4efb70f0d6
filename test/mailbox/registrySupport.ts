import { onTestFinished } from "vitest"
import { errorOf, startApp } from "../support/app.ts"

/** Tool calls that give the structured result, or the error. */
export const withAgents = (app) => {
  const call = async (tool, args, options) => {
    const result = await app.callTool(tool, args, options)
    return result.isError ? errorOf(result) : result.structuredContent
  }
  const discover = (query, args) => call("discover_agents", { query, ...args })
  return {
    ...app,
    call,
    discover,
    register: (name, payload, args, options) => call("register_agent", { name, payload, ...args }, options),
    names: async (query, args) => (await discover(query, args)).agents.map((agent) => agent.name),
    member: async (name, role = "member") => ({
      secret: (await app.createKey({ name, role, scopes: ["mailbox"] })).api_secret,
    }),
  }
}

export const startRegistry = async (options) => {
  const app = await startApp(options)
  onTestFinished(app.stop)
  return withAgents(app)
}
