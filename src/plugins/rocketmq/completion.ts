import * as Effect from "effect/Effect"
import type { Completer } from "../../toolkit/Resource.ts"
import { groupNames, topicNames } from "./queries/inventory.ts"
import { type Query, QueryFacade } from "./QueryFacade.ts"

const names = (kind: string, load: Query<ReadonlyArray<string>>["load"]) => ({
  key: ["names", kind],
  ttlMs: 5000,
  load,
})

const groups = names("groups", groupNames)
const brokers = names("brokers", (workflow) =>
  Effect.map(workflow.masters, ({ sets }) => sets.map((set) => set.brokerName)),
)

const queries = new Map([
  ["topic", names("topics", topicNames)],
  ["group", groups],
  ["consumer_group", groups],
  ["broker", brokers],
  ["broker_name", brokers],
])

/** Completes the variables of resource templates and the arguments of prompts. */
export const complete: Completer<QueryFacade> = ({ name, others }, { caller }) =>
  QueryFacade.use((facade) => {
    if (name === "cluster") return Effect.succeed(facade.clusters.namesFor(caller))
    const query = queries.get(name)
    return query === undefined || (query === brokers && caller.allow !== undefined)
      ? Effect.succeed([])
      : Effect.map(facade.run(caller, others.cluster, query), (answer) => answer.value)
  })
