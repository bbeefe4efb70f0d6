import { onTestFinished } from "vitest"
import { noEmbeddedBroker, startApp } from "../support/app.ts"
import { runCli } from "../support/process.ts"
import { withAgents } from "./registrySupport.ts"

export const payloads = (reply) => reply.messages?.map((message) => message.payload) ?? reply.code

/** One caller's tool calls. `as` gives the same caller with other URL parameters. */
export const callerOf = (app, secret, query = "") => {
  const call = (tool, args = {}) => app.call(tool, args, { secret, query })
  return {
    secret,
    call,
    as: (parameters) => callerOf(app, secret, `?${new URLSearchParams(parameters)}`),
    create: (name, more?) => call("create_mailbox", { name, ...more }),
    send: (mail_address, payload, more?) => call("send_message", { mail_address, payload, ...more }),
    fetch: (mail_address?, more?) => call("fetch_messages", { mail_address, ...more }),
    register: (name, more?) => call("register_agent", { name, payload: "helps", ...more }),
    discover: async () => (await call("discover_agents")).agents.map((agent) => agent.name),
  }
}

/** The service on a store, with the keys alice and eve. */
export const startOffice = async (store, more = {}) => {
  const { settings, env } = await store()
  const start = async () => {
    const started = await startApp({ settings: { ...noEmbeddedBroker, ...settings, ...more } })
    onTestFinished(started.stop)
    return withAgents(started)
  }
  const app = await start()
  const key = async (name, options = {}) =>
    callerOf(app, (await app.createKey({ name, scopes: ["mailbox"], ...options })).api_secret)
  return {
    app,
    key,
    start,
    admin: callerOf(app, app.secret),
    alice: await key("alice"),
    eve: await key("eve"),
    cli: (...args) => runCli(args, { env }),
  }
}
