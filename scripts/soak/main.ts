// `npm run soak -- [--seconds N] [--state jetstream|sqlite] [--seed N]` exits with 1 on a loss or a leak.
import { hash } from "node:crypto"
import { setTimeout as sleep } from "node:timers/promises"
import { parseArgs } from "node:util"
import { temporaryFolder } from "../support/cleanup.ts"
import { startBrokers } from "./brokers.ts"
import { prepareCalls } from "./calls.ts"
import { type Interruption, startService } from "./client.ts"

const callsPerSecond = 25
const maxInFlight = 64
const restartEverySeconds = 30
const settleSeconds = 20
const heapTolerance = 0.1
/** The ways in which a call may end while a broker is away. */
const expectedOutcomes = new Set(["ok", "cancelled", "dropped", "backend_error", "backend_timeout"])

const { values: flags } = parseArgs({
  options: {
    seconds: { type: "string", default: "600" },
    state: { type: "string", default: "jetstream" },
    seed: { type: "string", default: "1" },
  },
})
const seconds = Number(flags.seconds)
if (!(seconds >= 10 && seconds <= 86_400) || !["jetstream", "sqlite"].includes(flags.state)) {
  console.error("Usage: npm run soak -- [--seconds 10..86400] [--state jetstream|sqlite] [--seed N]")
  process.exit(2)
}

// While the state's store is away, no key can be checked and no call that is running can be audited.
if (flags.state === "jetstream") expectedOutcomes.add("unavailable").add("unaudited")

let draws = 0
const below = (bound: number) => hash("sha256", `${flags.seed} ${draws++}`, "buffer").readUInt32BE() % bound

const brokers = await startBrokers()
const client = await startService({
  ...brokers.settings,
  nats: { url: brokers.natsUrl },
  ...(flags.state === "jetstream" && { store: { url: brokers.natsUrl } }),
  data_dir: temporaryFolder("soak"),
  http: { port: 0 },
  log: { level: "error" },
})
const { steps, confirmed, fetched, receiveAll } = await prepareCalls(client, brokers.isResponderUp)
let serial = 0

/** Restarts each broker at least once, and none so late that the calls could not recover. */
async function restartBrokers(durationMs: number) {
  const rounds = Math.max(1, Math.floor(durationMs / 1000 / restartEverySeconds / brokers.restarts.length))
  const plan = Array.from({ length: rounds }, () => brokers.restarts).flat()
  const start = performance.now()
  for (const [index, restart] of plan.entries()) {
    await sleep(Math.max(0, start + (durationMs * (index + 1)) / (plan.length + 2) - performance.now()))
    await restart()
  }
}

async function load(durationMs: number) {
  const running = new Set<Promise<unknown>>()
  const restarting = restartBrokers(durationMs)
  for (const end = performance.now() + durationMs; performance.now() < end;) {
    const step = steps[below(steps.length)]
    const how = (["cancelled", "dropped"] as const)[below(16)]
    const interruption: Interruption | undefined = how && { how, afterMs: below(2) ? below(10) : below(500) }
    const call = step?.(++serial, interruption).finally(
      () => call && running.delete(call),
    ) as Promise<unknown>
    running.add(call)
    await sleep(1000 / callsPerSecond)
    if (running.size >= maxInFlight) await Promise.race(running)
  }
  await Promise.all([restarting, ...running])
}

const missing = (sent: Set<string>, seen: Set<string>) => sent.difference(seen).size

/** Connections open on first use, so every kind of call runs once before the service is left idle. */
async function rest() {
  await Promise.all(steps.map((step) => step(++serial)))
  const deadline = performance.now() + settleSeconds * 1000
  do await receiveAll()
  while (missing(confirmed.mail, fetched) > 0 && performance.now() < deadline)
  client.disconnect()
  await sleep(3000)
}

async function measure() {
  const { heap, ...held } = await client.usage()
  const counts: Record<string, number> = { ...held, ...(await brokers.subscriptions()) }
  return { heap, counts }
}

console.log(`Soaking for ${seconds} s with the state in ${flags.state}, seed ${flags.seed}`)
const warmUpMs = seconds * 300
await load(warmUpMs)
await rest()
const before = await measure()
await load(seconds * 1000 - warmUpMs)
await rest()

const isBack = (name: string, count: number) => count <= (before.counts[name] ?? 0)
let after = await measure()
for (let waited = 0; waited < settleSeconds; waited++) {
  if (Object.entries(after.counts).every(([name, count]) => isBack(name, count))) break
  await sleep(1000)
  after = await measure()
}

const kept = (name: string, sent: Set<string>, seen: Set<string>) =>
  [
    sent.size > 0 && missing(sent, seen) === 0,
    `${name}: ${sent.size} confirmed, ${missing(sent, seen)} lost`,
  ] as const
const megabytes = (bytes: number) => `${(bytes / 1e6).toFixed(1)} MB`
const checks: ReadonlyArray<readonly [passed: boolean, line: string]> = [
  ...[...client.outcomes].map(
    ([name, counts]) =>
      [
        "ok" in counts && Object.keys(counts).every((each) => expectedOutcomes.has(each)),
        `${name}: ${JSON.stringify(counts)}`,
      ] as const,
  ),
  kept("mail", confirmed.mail, fetched),
  kept("MQTT", confirmed.mqtt, brokers.witnessed),
  kept("NATS", confirmed.nats, await brokers.streamed()),
  ...Object.entries(after.counts).map(
    ([name, count]) =>
      [isBack(name, count), `${name}: ${before.counts[name]} after warm-up, ${count} at the end`] as const,
  ),
  [
    after.heap <= before.heap * (1 + heapTolerance),
    `heap: ${megabytes(before.heap)} after warm-up, ${megabytes(after.heap)} at the end`,
  ],
]
for (const [passed, line] of checks) console.log(`${passed ? "ok    " : "FAILED"} ${line}`)
process.exit(checks.every(([passed]) => passed) ? 0 : 1)
