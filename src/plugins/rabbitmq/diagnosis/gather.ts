// Collects a diagnosis's evidence, looking again until it can tell.
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Diagnosis from "../../../toolkit/Diagnosis.ts"
import { LagSources } from "../../../toolkit/Lag.ts"
import { Shutdown } from "../../../toolkit/Shutdown.ts"
import { readConsumers } from "../activity/consumers.ts"
import { discardedCount } from "../activity/discards.ts"
import { discardsOf, type Observed, observeQueue } from "../activity/observe.ts"
import { countsAllConsumers, isFull, outageOf } from "../activity/queueState.ts"
import type { QueueAddress } from "../fields.ts"
import { readAlarms } from "../management/alarms.ts"
import { readHasRates } from "../management/cluster.ts"
import type { Queue } from "../management/shapes.ts"
import type { RabbitMq } from "../RabbitMq.ts"
import type { evidenceKinds, Fact } from "./evidence.ts"
import { queueDiagnosis } from "./report.ts"
import { neededSeconds, watchSeconds } from "./watch.ts"

const { absenceOf, observe, present } = Diagnosis
type Observations = Diagnosis.Observations<typeof evidenceKinds>

const pauseSeconds = 2.5
const maxChannels = 200

const queueFact = (
  { queue, limits, isDelayQueue, isDelayUnproven, isStale, oldestAgeMs }: Observed,
  first: Queue,
): Fact<"queue"> => {
  const outage = outageOf(queue)
  const heldDeadLetters = Math.min(first.messages_dlx ?? Infinity, queue.messages_dlx ?? 0)
  return {
    type: queue.type ?? "classic",
    ...(outage !== undefined && { outage }),
    ready: queue.messages_ready ?? null,
    unacknowledged: queue.messages_unacknowledged ?? null,
    oldest_age_ms: queue.messages === undefined ? null : oldestAgeMs,
    consumers: queue.consumers ?? null,
    limits,
    is_full: isFull(queue, limits),
    is_delay_queue: isDelayQueue,
    ...(isDelayUnproven && { is_delay_unproven: true }),
    is_stale: isStale,
    ...(heldDeadLetters > 0 && { stuck_dead_letters: heldDeadLetters }),
  }
}

const missing = (summary: string): Diagnosis.Absence => ({ status: "missing", errorCode: null, summary })

const trafficOf = (observed: Observed, hasRates: boolean): NonNullable<Observations["traffic"]> => {
  const { queue, activity } = observed
  if (!hasRates || queue.messages === undefined) return missing("RabbitMQ keeps no rates for this queue.")
  if (!countsAllConsumers(queue))
    return missing("RabbitMQ counts no deliveries to a consumer that doesn't use AMQP 0-9-1.")
  const discards = discardsOf(observed)
  const traffic = {
    ...activity,
    discarded: discards?.count ?? 0,
    discarded_ago: discards?.secondsAgo ?? null,
    past_delivery_limit: observed.pastLimit ? discardedCount(observed.pastLimit) : 0,
    ...(observed.redeliversRetries && { is_retrying: true }),
    are_discards_kept: observed.keepsDiscards,
    may_discard: observed.missing?.isSuspected ?? false,
  }
  return present(traffic, "The queue's traffic in the last five minutes.")
}

const look = Effect.fnUntraced(function* (
  rabbit: RabbitMq,
  address: QueueAddress,
  first: Queue,
  hasRates: boolean,
) {
  const history = yield* LagSources.use(({ recall }) =>
    recall("rabbitmq", { cluster: rabbit.name, source: address.queue, name: address.vhost }),
  )
  const observed = yield* observeQueue(rabbit, address)
  const consumers = readConsumers(rabbit, observed, maxChannels)
  const alarms = Effect.map(readAlarms(rabbit), (all) => ({ alarms: all }))
  return {
    queue: present(queueFact(observed, first), "The queue's counts and limits."),
    traffic: trafficOf(observed, hasRates),
    consumers: yield* observe(consumers, "What its consumers hold.", absenceOf),
    alarms: yield* observe(alarms, "The cluster's alarms.", absenceOf),
    ...Diagnosis.observeHistory(history),
  } satisfies Observations
})

export const gather = Effect.fnUntraced(function* (rabbit: RabbitMq, address: QueueAddress, first: Queue) {
  const { vhost, queue } = address
  const hasRates = yield* readHasRates(rabbit)
  const startedAt = yield* Clock.currentTimeMillis
  const stopping = (yield* Shutdown).await
  let waitSeconds = outageOf(first) === undefined ? watchSeconds.min : 0
  while (true) {
    const isCutShort = yield* Effect.raceFirst(
      Effect.as(Effect.sleep(1000 * waitSeconds), false),
      Effect.as(stopping, true),
    )
    const seen = yield* look(rabbit, address, first, hasRates)
    const now = yield* Clock.currentTimeMillis
    const observations = {
      ...seen,
      ...(isCutShort && { traffic: missing("The service began to stop before the watch was over.") }),
    }
    const snapshot = queueDiagnosis.takeSnapshot(observations, [rabbit.name, vhost, queue], now)
    const leftSeconds = neededSeconds(queueDiagnosis.factsOf(snapshot)) - (now - startedAt) / 1000
    if (isCutShort || leftSeconds <= 0)
      return { ...snapshot, target: { ...rabbit.clusterArgument, vhost, queue } }
    waitSeconds = Math.min(leftSeconds, pauseSeconds)
  }
})
