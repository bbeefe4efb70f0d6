// From a snapshot to a report.
import * as Schema from "effect/Schema"
import * as Diagnosis from "../../../toolkit/Diagnosis.ts"
import { Metrics } from "../../../toolkit/Flow.ts"
import { qualified } from "../namespace.ts"
import * as broker from "./brokerRules.ts"
import { causes } from "./causes.ts"
import * as consumer from "./consumerRules.ts"
import { evidenceKinds, type Facts, Snapshot } from "./evidence.ts"
import { backlogOf, flowOf, isStream, metricsOf } from "./flow.ts"

export const queueDiagnosis = Diagnosis.make({
  reportType: "consumer_lag",
  evidenceVersion: "mqdesk.evidence.rabbitmq-queue.v1",
  rulesVersion: "mqdesk.rules.rabbitmq-queue.v1",
  evidenceKinds,
  causes,
  rules: {
    queue_unavailable: broker.queueUnavailable,
    publishers_blocked: broker.publishersBlocked,
    messages_discarded: broker.messagesDiscarded,
    publishes_refused: broker.publishesRefused,
    dead_lettering_stuck: broker.deadLetteringStuck,
    consumers_offline: consumer.consumersOffline,
    requeue_loop: consumer.requeueLoop,
    single_active_consumer_stuck: consumer.singleActiveConsumerStuck,
    consumer_hoarding: consumer.consumerHoarding,
    consumers_stuck: consumer.consumersStuck,
    slow_consumers: consumer.slowConsumers,
  },
  roles: {
    stalls: ["consumers_offline", "consumers_stuck", "single_active_consumer_stuck"],
    slowness: ["slow_consumers"],
    losses: ["messages_discarded", "publishes_refused"],
    causeOfStall: ({ queue }) => (queue?.consumers === 0 ? "consumers_offline" : "consumers_stuck"),
  },
})

export const Report = Schema.Struct({
  ...Diagnosis.reportFields(causes),
  target: Snapshot.fields.target,
  metrics: Metrics,
  evidence_snapshot: Snapshot,
})

const describe = (facts: Facts) => {
  const { ready, unacknowledged, consumers, is_delay_queue, is_delay_unproven } = facts.queue ?? {}
  if (isStream(facts))
    return "It is a stream, which keeps its messages once they are read, so its length is no backlog."
  if (backlogOf(facts) === null) return "RabbitMQ has no statistics for the queue."
  const counts = `${ready} messages are ready and ${unacknowledged} unacknowledged, with ${consumers} consumers.`
  if (is_delay_unproven)
    return `${counts} If it is a work queue, start its consumers. If it is a delay queue, check the bindings and queues on its dead-letter route, which rabbitmq_describe_queue shows.`
  return is_delay_queue
    ? `${counts} It works as a delay queue: messages expire into its dead-letter route.`
    : counts
}

/** A stored snapshot replays to the same report. */
export const reportOf = (snapshot: typeof Snapshot.Type): typeof Report.Type => {
  const { target } = snapshot
  const facts = queueDiagnosis.factsOf(snapshot)
  const report = queueDiagnosis.report(snapshot, {
    policyProfile: "production-default",
    area: qualified(target.vhost, target.queue),
    flow: flowOf(facts),
    description: describe(facts),
    lagThreshold: 1000,
    incomplete: Boolean(facts.consumers?.unexamined),
    followUp: [
      { name: "messages_ready", target: "falling", reason: "Shows draining." },
      {
        name: "messages_unacknowledged",
        target: "under the prefetch",
        reason: "Shows consumers that keep up.",
      },
    ],
  })
  return { ...report, target, metrics: metricsOf(facts, Date.parse(snapshot.observed_at)) }
}
