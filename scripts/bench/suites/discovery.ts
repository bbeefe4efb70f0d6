// Discovery among 10,000 agents, one call at a time. No other product does this, so there is no peer.
import { measureInRounds } from "../compare.ts"
import { connectMcp } from "../mcp.ts"
import { startMqdesk } from "../servers.ts"
import { callOnce, timeMs } from "../single.ts"
import type { Suite } from "../Suite.ts"

const agents = 10_000
const connections = 50
const verbs = "translates reviews summarizes audits indexes classifies drafts tests monitors plans".split(" ")
const things = "contracts invoices code tickets recipes papers logs emails maps songs budgets".split(" ")

const task = (n: number) => `${verbs[n % verbs.length]} ${things[n % things.length]}`
const agent = (n: number, edition = 0) => ({
  name: `agent-${n}`,
  payload: JSON.stringify({
    description: `An agent that ${task(n)} for team ${n % 500}, edition ${edition}.`,
    mailbox: `agent.${n}`,
    skills: [{ name: task(n), description: `It also ${task(n * 7 + 3)}.`, tags: [`team${n % 500}`] }],
  }),
})

const discovery: Suite = async () => {
  await using ours = await startMqdesk()
  const mcp = await connectMcp(ours, "2025-11-25")
  const register = (n: number) => callOnce(mcp.callTool("register_agent", agent(n)))
  for (let first = 0; first < agents; first += connections) {
    await Promise.all(Array.from({ length: connections }, (_, offset) => register(first + offset)))
  }
  const prose = mcp.callTool("discover_agents", (n) => ({ query: `someone who ${task(n)}` }))
  const firstMs = await timeMs(() => callOnce(prose))
  const results = await measureInRounds(
    {
      Prose: prose,
      Tag: mcp.callTool("discover_agents", (n) => ({ query: `tag:team${n % 500}` })),
      List: mcp.callTool("discover_agents"),
      "Register again": mcp.callTool("register_agent", (n) => agent(n % agents, n)),
    },
    { connections: 1, warmUpSeconds: 0.5, rounds: 3, seconds: 0.5 },
  )
  return [
    { label: "First search, which builds the index (ms)", ours: firstMs },
    ...Object.entries(results).flatMap(([name, { p50Ms, p99Ms }]) => [
      { label: `${name}: p50 (ms)`, ours: p50Ms },
      { label: `${name}: p99 (ms)`, ours: p99Ms },
    ]),
    { label: "RSS after load (MiB)", ours: await ours.rssMib() },
  ]
}

export default discovery
