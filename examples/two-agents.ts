// Two agents on the official MCP client find each other, and exchange a task and its result.
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client"
import { startMqdesk } from "../scripts/bench/servers.ts"

interface Found {
  agents: Array<{ name: string; mailbox: string }>
}
interface Fetched {
  messages: Array<{ msg_id: number; payload: string; sender_agent: string }>
}

// A service of its own on a temporary folder. With yours, use its URL and give each agent a key.
await using service = await startMqdesk()

async function connect(name: string) {
  const url = new URL(`http://127.0.0.1:${service.port}/mcp?agent=${name}&auto=inbox,presence`)
  const headers = { authorization: `Bearer ${service.secret}` }
  const transport = new StreamableHTTPClientTransport(url, { requestInit: { headers } })
  const client = new Client({ name, version: "1" })
  await client.connect(transport)

  async function call<Result>(tool: string, args: Record<string, unknown>) {
    const result = await client.callTool({ name: tool, arguments: args })
    if (result.isError) throw new Error(`${tool} failed: ${JSON.stringify(result.content)}`)
    return result.structuredContent as Result
  }
  return {
    call,
    async find(query: string) {
      const [best] = (await call<Found>("discover_agents", { query })).agents
      if (best === undefined) throw new Error(`No agent matches ${query}`)
      console.log(`${name} found ${best.name} at ${best.mailbox}`)
      return best
    },
    async receive() {
      const [message] = (await call<Fetched>("fetch_messages", { max_messages: 1, wait_seconds: 20 }))
        .messages
      if (message === undefined) throw new Error(`No mail came for ${name}`)
      console.log(`${name} got from ${message.sender_agent}: ${message.payload}`)
      return message
    },
    async [Symbol.asyncDispose]() {
      await transport.terminateSession()
      await client.close()
    },
  }
}

await using counter = await connect("counter")
await using writer = await connect("writer")
await counter.call("register_agent", { name: "counter", payload: "Counts the words in a text." })
await writer.call("register_agent", { name: "writer", payload: "Writes short stories.", tags: ["author"] })

async function work() {
  const task = await counter.receive()
  const { mailbox } = await counter.find("tag:author")
  await counter.call("send_message", {
    mail_address: mailbox,
    payload: `${task.payload.split(" ").length} words`,
  })
  // Acknowledged last, so that the task comes back if this agent fails before it has answered.
  await counter.call("ack_message", { msg_id: task.msg_id })
}

async function delegate() {
  const { mailbox } = await writer.find("who can count words?")
  await writer.call("send_message", { mail_address: mailbox, payload: "It was a dark and stormy night" })
  const result = await writer.receive()
  await writer.call("ack_message", { msg_id: result.msg_id })
}

await Promise.all([work(), delegate()])
