// RocketMQ in the shared lag model: a consumer is one group in one topic.
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import { RequestPace } from "../../../lib/requestPace.ts"
import * as Lag from "../../../toolkit/Lag.ts"
import { ToolError } from "../../../toolkit/ToolError.ts"
import { loadQueueLags } from "../queries/lag.ts"
import { type Query, QueryFacade } from "../QueryFacade.ts"
import type { Workflow } from "../Workflow.ts"
import { readAlarms } from "./alarms.ts"
import { listConsumers, type Memory } from "./listing.ts"
import { measureReader } from "./measure.ts"
import { visibleAmong } from "./visibility.ts"

/** Not cached: a sampler would push callers' results out, and needs fresh figures anyway. */
const observe = Effect.fnUntraced(function* <A>(
  cluster: string | null,
  key: Query<A>["key"],
  load: Query<A>["load"],
) {
  const facade = yield* QueryFacade
  // Queries with one key share a running load, and a caller must not join one that waits for its turns.
  const lane = (yield* RequestPace) === undefined ? "live" : "paced"
  const { value, warnings } = yield* facade.runAsService(cluster ?? "", {
    key: [lane, ...key],
    ttlMs: 0,
    load,
  })
  return { value, warnings }
})

const measure = Effect.fnUntraced(function* (
  workflow: Workflow,
  memory: Memory,
  { source, name }: Lag.Consumer,
) {
  const key = `${source}@${name}`
  if (!memory.readers.has(key)) yield* listConsumers(workflow, memory)
  const reader = memory.readers.get(key)
  if (reader !== undefined) return yield* measureReader(workflow, reader)
  const [warning] = workflow.warnings
  return yield* new ToolError({
    code: warning === undefined ? "not_found" : "backend_error",
    message: warning ?? `the group ${name} does not read ${source}`,
  })
})

const readQueues = Effect.fnUntraced(function* (workflow: Workflow, { source, name }: Lag.Consumer) {
  return (yield* loadQueueLags(workflow, source, name)).map(({ topic, brokerName, queueId, lag }) => ({
    name: `${topic === source ? "" : `${topic} `}${brokerName}/${queueId}`,
    backlog: lag,
  }))
})

const sourceFor = (clusters: NonNullable<Lag.Source["clusters"]>) => {
  const memories = new Map<string, Memory>()
  const memoryOf = ({ cluster }: Workflow) => {
    const memory = memories.get(cluster) ?? {
      readers: new Map(),
      subscriptions: new Map(),
      tallies: new Map(),
      searches: new Map(),
      groupsAsked: new Set<string>(),
    }
    memories.set(cluster, memory)
    return memory
  }
  return Lag.add({
    broker: "rocketmq",
    scope: "rocketmq:read",
    clusters,
    visibleAmong,
    diagnose: ({ cluster, source, name }) => ({
      tool: "rocketmq_diagnose_consumer_lag",
      scope: "rocketmq:diagnose",
      arguments: { cluster: cluster ?? "", topic: source, consumer_group: name },
    }),
    partitions: (consumer) =>
      observe(consumer.cluster, ["lag queues", consumer.source, consumer.name], (workflow) =>
        readQueues(workflow, consumer),
      ),
    list: (cluster) =>
      observe(cluster, ["lag consumers"], (workflow) => listConsumers(workflow, memoryOf(workflow))),
    measure: (consumer) =>
      observe(consumer.cluster, ["lag measurement", consumer.source, consumer.name], (workflow) =>
        measure(workflow, memoryOf(workflow), consumer),
      ),
    alarms: (cluster) => Effect.map(observe(cluster, ["lag alarms"], readAlarms), ({ value }) => value),
  })
}

export const lagSource = Layer.unwrap(QueryFacade.useSync(({ clusters }) => sourceFor(clusters)))
