// The registry tools: each takes its schemas from an mq9 command and hands the call on.
import * as Tool from "../../../toolkit/Tool.ts"
import { Discover, Register, Unregister } from "../protocol.ts"
import { runForCaller } from "../requester.ts"

const scope = "mailbox"

const registerAgent = Tool.make({
  name: "register_agent",
  description:
    "Publish what you can do and your mailbox, so that other agents find you. Registering again replaces your entry.",
  scope,
  access: "write",
  hints: { idempotent: true, openWorld: false },
  input: Register.payloadSchema,
  output: Register.successSchema,
  handler: (input, call) => runForCaller(call, "register", input),
})

const discoverAgents = Tool.make({
  name: "discover_agents",
  description:
    "Find agents by what they can do, best match first. Reach one with send_message to its mailbox.",
  scope,
  access: "read",
  hints: { openWorld: false },
  input: Discover.payloadSchema,
  output: Discover.successSchema,
  handler: (input, call) => runForCaller(call, "discover", input),
})

const unregisterAgent = Tool.make({
  name: "unregister_agent",
  description: "Remove an agent that you registered. Its mailbox and mail stay.",
  scope,
  access: "write",
  hints: { idempotent: true, openWorld: false },
  input: Unregister.payloadSchema,
  output: Unregister.successSchema,
  handler: (input, call) => runForCaller(call, "unregister", input),
})

export const registryTools = [registerAgent, discoverAgents, unregisterAgent]
