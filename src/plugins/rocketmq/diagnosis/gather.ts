// Collects the evidence in one session. Requests wait only for the answers that they need.
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Diagnosis from "../../../toolkit/Diagnosis.ts"
import type { Recall } from "../../../toolkit/Lag.ts"
import type { AdminError } from "../AdminError.ts"
import { deadLetterTopic, retryTopic } from "../names.ts"
import { findMastersOfClients } from "../queries/heldQueues.ts"
import { measureInvisible } from "../queries/invisible.ts"
import { lagSummary, measureLag } from "../queries/lag.ts"
import { sum } from "../wire.ts"
import type { Workflow } from "../Workflow.ts"
import { askClients, type Client, consumersOf, queuesHeld, statusOf, type Subject } from "./clients.ts"
import { disabledGroup } from "./enableGroup.ts"
import type { evidenceKinds, Fact, Snapshot } from "./evidence.ts"
import { measurePop } from "./pop.ts"
import {
  examinedFirst,
  measureBacklog,
  measureProduction,
  measureProgress,
  measureRetries,
  positionsOf,
  storedIn,
} from "./queues.ts"
import { lagDiagnosis } from "./rules.ts"
import { isAnswered, type Watch, watchOf } from "./watch.ts"

type Observations = Diagnosis.Observations<typeof evidenceKinds>

/** What a diagnosis needs of the service. */
export interface Surroundings {
  readonly recall: Recall
  readonly stopping: Effect.Effect<void>
}

const { present } = Diagnosis
const permission = { read: 4, write: 2 }

const statuses = {
  unavailable: "unavailable",
  timeout: "timeout",
  unauthorized: "unauthorized",
  unsupported: "missing",
  refused: "unavailable",
  invalid: "invalid",
} as const satisfies Record<AdminError["reason"], Diagnosis.Absence["status"]>

const absent = (workflow: Workflow, what: string, error: AdminError): Diagnosis.Absence => {
  const summary = error.message
  workflow.warnings.add(`${summary}; the diagnosis lacks ${what}`)
  return { status: statuses[error.reason], errorCode: error.reason, summary }
}

/** The evidence that measuring the lag has already given. */
const observeBasics = (subject: Subject, unseen: ReadonlyArray<AdminError>): Observations => {
  const { measured, topic, group } = subject
  const { route, queues } = measured
  const failures = [...measured.failures, ...unseen]
  const { totals } = lagSummary(measured, topic, group, subject.invisible)
  const isDown = ({ reason }: AdminError) => reason === "unavailable" || reason === "timeout"
  const disabled = measured.groupConfigs
    .filter(({ config }) => !config.consumeEnable)
    .filter(({ broker }) => route.queues.some((layout) => layout.brokerName === broker.brokerName))
    .map(({ broker, config }) => disabledGroup(broker.brokerName, config))
  const brokers = route.queues.map(({ brokerName, perm, readQueueNums, writeQueueNums }) => ({
    broker_name: brokerName,
    readable: (perm & permission.read) !== 0,
    writable: (perm & permission.write) !== 0,
    lag: sum(queues.filter((queue) => queue.brokerName === brokerName).map((queue) => queue.lag)),
    write_only_queues: Math.max(0, writeQueueNums - readQueueNums),
  }))
  const brokerCount = new Set([
    ...measured.brokers.map(({ broker }) => broker.brokerName),
    ...failures.map(({ source }) => source),
  ]).size
  return {
    consumer_lag: present(
      {
        cluster: subject.workflow.cluster,
        topic,
        total_lag: totals.total_lag,
        max_queue_lag: totals.max_queue_lag,
        consume_tps: totals.consume_tps,
        expired_total: totals.expired_total,
        queue_count: queues.length,
        queues_ahead: queues.filter((queue) => queue.consumerOffset > queue.maxOffset).length,
        broadcast: measured.broadcast,
      },
      [`${queues.length} queues.`, ...totals.notes].join(" "),
    ),
    topic_description: present(
      {
        read_queue_count: sum(route.queues.map((layout) => layout.readQueueNums)),
        write_queue_count: sum(route.queues.map((layout) => layout.writeQueueNums)),
        stored_messages: sum(queues.map(storedIn)),
      },
      "Its size.",
    ),
    topic_route: present({ brokers }, `${brokers.length} brokers.`),
    broker_summary: present(
      {
        broker_count: brokerCount,
        unavailable: failures.filter(isDown).map(({ source }) => source),
        unmeasured: failures.filter((failure) => !isDown(failure)).map(({ source }) => source),
      },
      `${brokerCount - failures.length} of ${brokerCount} answered.`,
    ),
    group_config: present(
      {
        disabled_on: disabled.map((each) => each.broker_name),
        settings: disabled,
        ordered: measured.groupConfigs.some(({ config }) => config.consumeMessageOrderly),
      },
      `Consumption is disabled on ${disabled.length} brokers.`,
    ),
    consumers: present(consumersOf(subject), `${measured.clientCount} clients are connected.`),
  }
}

const observe = <A>({ workflow }: Subject, what: string, measure: Effect.Effect<A, AdminError>) =>
  Diagnosis.observe(measure, `Measured ${what}.`, (error) => absent(workflow, what, error))

const snapshotOf = ({ workflow, topic, group, time }: Subject, observations: Observations) =>
  lagDiagnosis.takeSnapshot(observations, [workflow.cluster, topic, group], time)

/** The clients' status counts as absent only if none of them answered. */
const observeClients = Effect.fnUntraced(function* (subject: Subject) {
  const { workflow, topic, measured } = subject
  const { clients, failures } = yield* askClients(subject)
  const absence = failures[0] && absent(workflow, "some clients' status", failures[0])
  const status = present(
    { unanswered: failures.length, clients: statusOf(clients, topic) },
    `${clients.length} of ${measured.clientCount} clients reported.`,
  )
  return { clients, status: absence && clients.length === 0 ? absence : status }
})

const observePop = Effect.fnUntraced(function* (subject: Subject, clients: ReadonlyArray<Client>) {
  const { topic, measured } = subject
  // A POP client holds no queue of its own.
  const holdsQueues = clients.some((client) => queuesHeld(client, topic).length > 0)
  const hasLeftovers =
    subject.invisible.messages.length > 0 || measured.retryQueues.some(({ lag }) => lag > 0)
  if (measured.broadcast || (holdsQueues && !hasLeftovers)) return {}
  return yield* Effect.match(measurePop(subject), {
    onSuccess: (pop): Observations => (pop ? { pop: present(pop, "Measured POP's acknowledgements.") } : {}),
    onFailure: (error): Observations => ({ pop: absent(subject.workflow, "POP's acknowledgements", error) }),
  })
})

/** A broadcast group's backlog is known only if every client reports every queue. */
const hasEveryOffset = ({ measured, topic }: Subject, clients: ReadonlyArray<Client>) =>
  clients.length > 0 &&
  clients.length === measured.clientCount &&
  clients.every((client) => queuesHeld(client, topic).length >= measured.queues.length)

const watch = (look: Effect.Effect<Fact<"progress">, AdminError>, { pauseMs, maxLooks }: Watch) =>
  Effect.repeat(Effect.delay(look, pauseMs), {
    times: maxLooks - 1,
    until: ({ consumed, redelivered }) => consumed + redelivered > 0,
  })

/** The history counts the group's dead letters as losses, so only a key that may see those gets it. */
const observeHistory = Effect.fnUntraced(function* ({ workflow, topic, group }: Subject, recall: Recall) {
  const history = yield* recall("rocketmq", { cluster: workflow.cluster, source: topic, name: group })
  const mayKnow =
    history && (yield* Effect.orElseSucceed(workflow.mayUse(deadLetterTopic(group)), () => false))
  return Diagnosis.observeHistory(mayKnow ? history : undefined)
})

/** Clients behind a proxy are not listed, but their fetches are counted. False if a broker doesn't say. */
const hasNeverFetched = ({ workflow, measured, topic, group }: Subject) =>
  Effect.forEach(
    measured.brokers,
    ({ broker }) => workflow.session.minuteCount(broker, "GROUP_GET_NUMS", topic, group),
    { concurrency: "unbounded" },
  ).pipe(
    Effect.map((counts) => counts.every((count) => count === undefined)),
    Effect.orElseSucceed(() => false),
  )

/** All but the retries. If a queue is late, or nothing shows that work is finished, this watches the offsets. */
const observeConsumption = Effect.fnUntraced(function* (
  subject: Subject,
  { recall, stopping }: Surroundings,
): Effect.fn.Return<Observations> {
  const { clientCount, broadcast } = subject.measured
  const factsIn = (observations: Observations) => lagDiagnosis.factsOf(snapshotOf(subject, observations))
  const { clients, status } = yield* observeClients(subject)
  const unseen = yield* findMastersOfClients(
    subject.workflow,
    clients.map(({ info }) => info),
  )
  const basics: Observations = {
    ...observeBasics(subject, unseen),
    ...(clientCount > 0 && { client_status: status }),
  }
  if (broadcast && !hasEveryOffset(subject, clients)) return basics

  const byWaiting = positionsOf(subject, clients)
  const [backlog, pop] = yield* Effect.all(
    [
      observe(subject, "the age of waiting messages", measureBacklog(subject, byWaiting)),
      observePop(subject, clients),
    ],
    { concurrency: 2 },
  )
  const positions = examinedFirst(byWaiting, factsIn({ backlog }).backlog)
  const production = yield* observe(
    subject,
    "the last minute's production",
    measureProduction(subject, positions),
  )
  const soFar = { ...basics, ...pop, backlog, production, ...(yield* observeHistory(subject, recall)) }
  const facts = factsIn(soFar)
  const plan = watchOf(facts)
  if (plan === undefined || isAnswered(facts, subject.time)) return soFar
  if (clientCount === 0 && !soFar.pop && (yield* hasNeverFetched(subject))) {
    const consumers = { ...consumersOf(subject), never_fetched: true }
    return { ...soFar, consumers: present(consumers, "No client is connected, and none has fetched.") }
  }
  const secondLook = watch(measureProgress(subject, positions, clients), plan)
  const progress = observe(subject, "the offsets' movement", secondLook)
  return { ...soFar, progress: yield* Diagnosis.unlessStopping(progress, stopping) }
})

const sharedRetries: Diagnosis.Absence = {
  status: "unauthorized",
  errorCode: "unauthorized",
  summary: "The group's retries and dead letters may include topics that this key may not use.",
}

const observeRetries = Effect.fnUntraced(function* (subject: Subject) {
  const { workflow, group } = subject
  const mayUseEach = yield* Effect.forEach([retryTopic(group), deadLetterTopic(group)], workflow.mayUse)
  if (mayUseEach.includes(false)) return sharedRetries
  return yield* observe(subject, "the last minute's retries and dead letters", measureRetries(subject))
})

/** Fails only if the lag can't be measured at all. Any other source that fails is recorded as absent. */
export const gather = Effect.fnUntraced(function* (
  workflow: Workflow,
  target: Snapshot["target"],
  policy: Snapshot["policy"],
  surroundings: Surroundings,
) {
  const { topic, consumer_group: group } = target
  const measured = yield* measureLag(workflow, topic, group)
  const invisible = yield* measureInvisible(workflow, measured, topic, group)
  const subject: Subject = {
    workflow,
    topic,
    group,
    measured,
    invisible,
    time: yield* Clock.currentTimeMillis,
  }
  const [consumption, retries] = yield* Effect.all(
    [
      observeConsumption(subject, surroundings),
      measured.broadcast ? Effect.undefined : observeRetries(subject),
    ],
    { concurrency: 2 },
  )
  const evidence = snapshotOf(subject, { ...consumption, ...(retries && { retries }) })
  return { cluster: workflow.cluster, target, policy, ...evidence } satisfies Snapshot
})
