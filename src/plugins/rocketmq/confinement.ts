// A cluster as a confined key sees it. Queries run on a session that leaves out others' topics and groups,
// so their lists, counts, near names, evidence and plans can't hold any.
import * as Effect from "effect/Effect"
import type { Caller } from "../../toolkit/Caller.ts"
import { allows } from "../../toolkit/Confinement.ts"
import type { AdminError } from "./AdminError.ts"
import type { AdminSession, Endpoint } from "./AdminSession.ts"
import { groupOfTopic, isRetryOrDeadLetter } from "./names.ts"
import { namespace } from "./namespace.ts"
import { sum } from "./wire.ts"
import { askMasters, type Workflow } from "./Workflow.ts"

type IsAllowed = (name: string) => boolean

const keepKeys = <A>(table: ReadonlyMap<string, A>, keep: IsAllowed) =>
  new Map([...table].filter(([key]) => keep(key)))

/** An offset's key is `topic@group`, or `topic@group@broadcast`. */
const readerOf = (key: string) => {
  const [topic = "", group = ""] = key.split("@")
  return { topic, group }
}

const readersOn = (session: AdminSession, broker: Endpoint) =>
  Effect.map(session.committedOffsets(broker), (table) => [...table.keys()].map(readerOf))

/** Decides whose a group is, from the topics that it reads. */
const makeOwnership = Effect.fnUntraced(function* (workflow: Workflow, isAllowed: IsAllowed) {
  const { session } = workflow

  const groupsWithOffsets = (broker: Endpoint) =>
    Effect.map(readersOn(session, broker), (readers) =>
      readers.filter(({ topic }) => isAllowed(topic)).map(({ group }) => group),
    )

  const subscribedGroups = Effect.fnUntraced(function* (broker: Endpoint) {
    const topics = [...(yield* session.topicConfigs(broker)).keys()].filter(isAllowed)
    const groups = yield* Effect.forEach(topics, (topic) => session.groupsOfTopic(broker, topic), {
      concurrency: 16,
    })
    return groups.flat()
  })

  const groupFilter = yield* Effect.cached(
    askMasters(workflow, (broker) =>
      Effect.all([groupsWithOffsets(broker), subscribedGroups(broker)], { concurrency: 2 }),
    ).pipe(
      Effect.map(({ answers }): IsAllowed => {
        const readers = new Set(answers.flatMap(([, groups]) => groups.flat()))
        return (group) => readers.has(group) || isAllowed(group)
      }),
    ),
  )

  const topicsReadOn = (broker: Endpoint, group: string) =>
    Effect.zipWith(
      readersOn(session, broker),
      session.consumers(broker, group),
      (readers, consumers) =>
        [...readers.filter((each) => each.group === group), ...(consumers?.subscriptions ?? [])]
          .map(({ topic }) => topic)
          .filter((topic) => groupOfTopic(topic) !== group && !isPopRetryOf(group, topic)),
      { concurrent: true },
    )

  const ownsGroup = Effect.fnUntraced(function* (group: string) {
    const { answers, failures } = yield* askMasters(workflow, (broker) => topicsReadOn(broker, group))
    const topics = answers.flatMap(([, read]) => read)
    // A broker that didn't answer may know of another topic.
    return failures.length === 0 && topics.every(isAllowed) && (topics.length > 0 || isAllowed(group))
  })

  return {
    groupFilter,
    mayUse: (topic: string): Effect.Effect<boolean, AdminError> => {
      const group = groupOfTopic(topic)
      return group === undefined || isAllowed(topic) ? Effect.succeed(isAllowed(topic)) : ownsGroup(group)
    },
    /** For one broker's tables: the key's topics, and the retry and dead-letter topics of its groups there. */
    tableFilter: (broker: Endpoint) =>
      Effect.map(groupsWithOffsets(broker), (groups): IsAllowed => {
        const readers = new Set(groups)
        return (topic) => {
          const group = groupOfTopic(topic)
          return isAllowed(topic) || (group !== undefined && (readers.has(group) || isAllowed(group)))
        }
      }),
  }
})

/** A POP consumer has a retry topic for each of its topics, which says no more than that topic does. */
const isPopRetryOf = (group: string, topic: string) =>
  ["_", "+"].some((separator) => topic.startsWith(`%RETRY%${group}${separator}`))

type Ownership = Effect.Success<ReturnType<typeof makeOwnership>>

const confineSession = (session: AdminSession, ownership: Ownership): AdminSession => {
  const { groupFilter, mayUse, tableFilter } = ownership
  const ownRows = <Row extends { readonly topic: string }>(rows: ReadonlyArray<Row>) =>
    Effect.map(Effect.filter(new Set(rows.map(({ topic }) => topic)), mayUse), (topics) =>
      rows.filter(({ topic }) => topics.includes(topic)),
    )

  const confineStats = (read: AdminSession["consumeStats"]): AdminSession["consumeStats"] =>
    Effect.fnUntraced(function* (broker, group, topic) {
      const stats = yield* read(broker, group, topic)
      const queues = yield* ownRows(stats.queues)
      if (queues.length === stats.queues.length) return stats
      // The rate covered others' topics too.
      const topics = new Set(queues.map((queue) => queue.topic))
      const parts = yield* Effect.forEach(topics, (each) => read(broker, group, each), { concurrency: 8 })
      return { queues, consumeTps: sum(parts.map((part) => part.consumeTps)) }
    })

  return {
    ...session,
    // Every query about a topic starts with its route, and every one about a group with the group tables.
    route: (topic) =>
      Effect.flatMap(mayUse(topic), (isOwn) => (isOwn ? session.route(topic) : Effect.undefined)),
    groupConfigs: (broker) => Effect.zipWith(session.groupConfigs(broker), groupFilter, keepKeys),
    topicConfigs: (broker) => Effect.zipWith(session.topicConfigs(broker), tableFilter(broker), keepKeys),
    committedOffsets: (broker) =>
      Effect.zipWith(session.committedOffsets(broker), tableFilter(broker), (table, keep) =>
        keepKeys(table, (key) => keep(readerOf(key).topic)),
      ),
    consumeStats: confineStats(session.consumeStats),
    freshConsumeStats: confineStats(session.freshConsumeStats),
    consumers: Effect.fnUntraced(function* (broker, group) {
      const consumers = yield* session.consumers(broker, group)
      return consumers && { ...consumers, subscriptions: yield* ownRows(consumers.subscriptions) }
    }),
    runningInfo: Effect.fnUntraced(function* (broker, group, clientId) {
      const info = yield* session.runningInfo(broker, group, clientId)
      if (info === undefined) return undefined
      return {
        properties: info.properties,
        subscriptions: yield* ownRows(info.subscriptions),
        queues: yield* ownRows(info.queues),
        status: yield* ownRows(info.status),
      }
    }),
  }
}

export const confine = Effect.fnUntraced(function* (workflow: Workflow, caller: Caller) {
  const isAllowed = (name: string) => allows(namespace, caller, name)
  const ownership = yield* makeOwnership(workflow, isAllowed)
  return {
    ...workflow,
    session: confineSession(workflow.session, ownership),
    mayUse: ownership.mayUse,
    mayRead: ({ topic, properties }, isOwnTopic) => {
      if (isAllowed(topic)) return true
      const origin = properties.get("RETRY_TOPIC")
      return isRetryOrDeadLetter(topic) && (origin === undefined ? isOwnTopic : isAllowed(origin))
    },
  } satisfies Workflow
})
