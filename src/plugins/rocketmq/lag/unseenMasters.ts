// The brokers' tables show nothing of a master that stopped before the first look, so topics and clients are searched.
import * as Effect from "effect/Effect"
import { missingFigures } from "../../../toolkit/Clusters.ts"
import type { Endpoint } from "../AdminSession.ts"
import { isBuiltInGroup, isRetryOrDeadLetter } from "../names.ts"
import { findMastersOfClients } from "../queries/heldQueues.ts"
import { locateTopic } from "../queries/inventory.ts"
import type { Workflow } from "../Workflow.ts"

/** Whether each topic lacked a master. The topic that was searched longest ago is first. */
export type Searches = Map<string, boolean>

/** A search takes about ten requests, and one topic that shows a master is enough to warn of the cluster. */
const maxTopicsSearched = 20
const maxGroupsAsked = 20
const maxClientsAsked = 8

interface BrokerTables {
  readonly broker: Endpoint
  readonly topics: ReadonlyMap<string, unknown>
  readonly groups: ReadonlyMap<string, unknown>
}

/** Whether clients name a master. Each group is asked once, and its clients only if it reads a topic that no broker has. */
export const doClientsNameMaster = Effect.fnUntraced(function* (
  workflow: Workflow,
  asked: Set<string>,
  brokers: ReadonlyArray<BrokerTables>,
) {
  const { session, roster } = workflow
  if (!roster.learnsFromClients) return false
  const brokerOf = new Map(
    brokers.flatMap(({ broker, groups }) => [...groups.keys()].map((group) => [group, broker] as const)),
  )
  for (const group of asked) if (!brokerOf.has(group)) asked.delete(group)
  const isGone = (topic: string) =>
    !isRetryOrDeadLetter(topic) && !brokers.some(({ topics }) => topics.has(topic))
  const ask = Effect.fnUntraced(
    function* ([group, broker]: readonly [string, Endpoint]) {
      // If this fails, the listing goes on, and the next one asks again.
      const consumers = yield* session.consumers(broker, group)
      asked.add(group)
      if (!consumers?.subscriptions.some(({ topic }) => isGone(topic))) return []
      // Not every client library reports its state.
      const [reports] = yield* Effect.partition(
        consumers.clients.slice(0, maxClientsAsked),
        ({ clientId }) => session.runningInfo(broker, group, clientId),
        { concurrency: 4 },
      )
      return reports.filter((report) => report !== undefined)
    },
    Effect.orElseSucceed(() => []),
  )
  const due = [...brokerOf].filter(([group]) => !asked.has(group) && !isBuiltInGroup(group))
  const reports = yield* Effect.forEach(due.slice(0, maxGroupsAsked), ask, { concurrency: 8 })
  return (yield* findMastersOfClients(workflow, reports.flat())).length > 0
})

/** Gives the topics that lack a master, and warns of it. Those are searched every time, and the others in turn. */
export const findTopicsLackingMaster = Effect.fnUntraced(function* (
  workflow: Workflow,
  searches: Searches,
  topics: ReadonlyArray<string>,
) {
  const { roster, warnings } = workflow
  const open = new Set(topics.filter((topic) => !roster.isComplete && !roster.withoutUnlisted.get(topic)))
  for (const topic of searches.keys()) if (!open.has(topic)) searches.delete(topic)
  const searched = (lacksMaster: boolean) =>
    [...searches.keys()].filter((topic) => searches.get(topic) === lacksMaster)
  const inTurn = [...open].filter((topic) => !searches.has(topic)).concat(searched(false))
  const search = Effect.fnUntraced(function* (topic: string) {
    const absent = (yield* locateTopic(workflow, topic))?.absent ?? []
    for (const failure of absent) warnings.add(missingFigures(failure))
    searches.delete(topic)
    searches.set(topic, absent.length > 0)
  })
  yield* Effect.forEach([...searched(true), ...inTurn.slice(0, maxTopicsSearched)], search, {
    concurrency: 8,
  })
  return new Set(searched(true))
})
