// RabbitMQ in the shared lag model. A queue's consumers share one backlog, so they count as one, named by the vhost.
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Schema from "effect/Schema"
import { BoundedMap } from "../../../lib/BoundedMap.ts"
import { quote } from "../../../lib/schema/nearest.ts"
import * as Lag from "../../../toolkit/Lag.ts"
import { minStallSeconds } from "../activity/Activity.ts"
import { readConsumers, stuckHolders } from "../activity/consumers.ts"
import { type Observed, observeQueue } from "../activity/observe.ts"
import { outageOf } from "../activity/queueState.ts"
import { castsDoubt } from "../activity/sharedChannels.ts"
import { isAddressable } from "../fields.ts"
import { describeAlarm, readAlarms } from "../management/alarms.ts"
import { endpoint } from "../management/Api.ts"
import { readHasRates } from "../management/cluster.ts"
import { checkVhost } from "../management/lookup.ts"
import { pageOf, Queue } from "../management/shapes.ts"
import { maySee, qualified } from "../namespace.ts"
import { type RabbitMq, RabbitMqClusters } from "../RabbitMq.ts"
import { measurementOf, restingMeasurement, type Tally, totalsOf } from "./measurement.ts"

/** A queue that is forgotten starts its count of discards over. */
const maxQueues = 50_000
const maxVhostChecks = 100
const maxChannels = 20

const queuePage = endpoint("/queues", pageOf(Queue))
const vhostNames = endpoint("/vhosts", Schema.Array(Schema.Struct({ name: Schema.String })))

const columns = [
  ["name", "vhost", "type", "state", "members", "online", "exclusive", "consumers", "messages"],
  ["publish", "ack", "deliver_no_ack", "get_no_ack"].map((counter) => `message_stats.${counter}`),
].join(",")

const readAllQueues = Effect.fnUntraced(function* ({ api }: RabbitMq) {
  const queues: Array<Queue> = []
  for (let page = 1, pages = 1; page <= pages && queues.length < maxQueues; page++) {
    const reply = yield* api.request(queuePage, { query: { page, page_size: 500, columns } })
    queues.push(...reply.items)
    pages = reply.page_count
  }
  return queues
})

/** A stream has no backlog, and an exclusive queue ends with its connection. */
const isWatched = ({ type, exclusive, name, vhost }: Queue) =>
  type !== "stream" && !exclusive && isAddressable(name) && isAddressable(vhost)

const call = (rabbit: RabbitMq, tool: string, args: Record<string, string> = {}): Lag.NextCall => ({
  tool,
  scope: "rabbitmq:read",
  arguments: { ...rabbit.clusterArgument, ...args },
})

/** The list leaves out a vhost in which mqdesk's user has no permission, as if it had no queues. */
const findHiddenVhosts = Effect.fnUntraced(function* (rabbit: RabbitMq, queues: ReadonlyArray<Queue>) {
  const vhosts = (yield* rabbit.api.request(vhostNames)).map(({ name }) => name)
  if (vhosts.length === 0) return ["mqdesk's RabbitMQ user has no permission in any vhost"]
  const withQueues = new Set(queues.map(({ vhost }) => vhost))
  const seemEmpty = vhosts.filter((name) => !withQueues.has(name) && isAddressable(name))
  const [, failures] = yield* Effect.partition(seemEmpty.slice(0, maxVhostChecks), (name) =>
    checkVhost(rabbit, undefined, name),
  )
  return failures
    .filter(({ code }) => code !== "not_found")
    .map(({ message }) => `${message}, so its queues are missing`)
})

/** One consumer can sit on old messages while the others keep the totals moving. */
const withStuckConsumers = Effect.fnUntraced(function* (rabbit: RabbitMq, observed: Observed) {
  const { queue, activity } = observed
  if ((queue.consumers ?? 0) < 2 || activity.occupied_seconds < minStallSeconds) return observed
  const consumers = yield* readConsumers(rabbit, observed, maxChannels)
  const stuck = stuckHolders(consumers, activity)
  const oldestAgeMs = Math.max(
    observed.oldestAgeMs,
    consumers.always_held?.is_pinned ? 1000 * consumers.always_held.seconds : 0,
    ...stuck.map(({ quiet_seconds }) => 1000 * quiet_seconds),
  )
  const isChannelInDoubt = consumers.always_held !== undefined && castsDoubt(consumers.always_held)
  return { ...observed, oldestAgeMs, isChannelInDoubt }
})

const whyUnmeasured = (queue: Queue, hasRates: boolean) => {
  if (totalsOf(queue) === undefined) return ["RabbitMQ has no statistics for it yet"]
  // Consumers that work, but don't gain on the backlog, would pass for stuck.
  return !hasRates && queue.consumers && queue.messages
    ? ["RabbitMQ keeps no rates (management.rates_mode)"]
    : []
}

const makeClusterSource = (rabbit: RabbitMq) => {
  const tallies = new BoundedMap<string, Tally>(maxQueues)
  let outages: ReadonlyArray<Lag.Alarm> = []
  let hasRates = true

  const toListed = (queue: Queue): Lag.Listed => ({
    cluster: rabbit.name,
    source: queue.name,
    name: queue.vhost,
    measured: hasRates
      ? restingMeasurement(queue, tallies.get(qualified(queue.vhost, queue.name)))
      : undefined,
  })

  const toOutage = (queue: Queue): Array<Lag.Alarm> => {
    const { name, vhost } = queue
    const outage = outageOf(queue)
    if (outage === undefined) return []
    const summary = `The queue ${quote(name)} is out of service: ${outage}.`
    const next = call(rabbit, "rabbitmq_diagnose_queue", { vhost, queue: name })
    return [{ name: `unavailable ${qualified(vhost, name)}`, summary, next }]
  }

  const list = Effect.gen(function* () {
    const queues = yield* readAllQueues(rabbit)
    hasRates = yield* readHasRates(rabbit)
    outages = queues.flatMap(toOutage)
    const warnings = yield* findHiddenVhosts(rabbit, queues)
    return { value: queues.filter(isWatched).map(toListed), warnings }
  })

  const measure = Effect.fnUntraced(function* ({ source: queue, name: vhost }: Lag.Consumer) {
    const observed = yield* withStuckConsumers(rabbit, yield* observeQueue(rabbit, { vhost, queue }))
    const key = qualified(vhost, queue)
    const { measurement, tally } = measurementOf(
      observed,
      tallies.get(key),
      yield* Clock.currentTimeMillis,
      hasRates,
    )
    tallies.set(key, tally)
    return { value: measurement, warnings: whyUnmeasured(observed.queue, hasRates) }
  })

  const alarms = Effect.map(readAlarms(rabbit), (raised) => [
    ...raised.map((alarm) => ({
      name: `${alarm.resource} ${alarm.node}`,
      summary: `There is ${describeAlarm(alarm)}, which blocks every publisher.`,
      next: call(rabbit, "rabbitmq_describe_cluster"),
    })),
    ...outages,
  ])

  return { list, measure, alarms }
}

export const lagSource = Layer.unwrap(
  RabbitMqClusters.useSync((clusters) => {
    const sources = new Map<string | null, ReturnType<typeof makeClusterSource>>()
    const sourceOf = (cluster: string | null) => {
      const source = sources.get(cluster) ?? makeClusterSource(clusters.get(cluster))
      sources.set(cluster, source)
      return source
    }
    return Lag.add({
      broker: "rabbitmq",
      scope: "rabbitmq:read",
      clusters,
      list: (cluster) => sourceOf(cluster).list,
      measure: (consumer) => sourceOf(consumer.cluster).measure(consumer),
      alarms: (cluster) => sourceOf(cluster).alarms,
      visibleAmong: (caller, queues) =>
        Effect.succeed(queues.filter(({ source, name }) => maySee(caller, name, source))),
      diagnose: ({ cluster, source, name }) =>
        call(clusters.get(cluster), "rabbitmq_diagnose_queue", {
          ...(name !== "/" && { vhost: name }),
          queue: source,
        }),
    })
  }),
)
