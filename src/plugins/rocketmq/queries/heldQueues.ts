// A client holds a stopped master's queues until it gets a new route, which for a topic on that master alone is never.
import * as Effect from "effect/Effect"
import { missingFigures } from "../../../toolkit/Clusters.ts"
import type { RunningInfo } from "../AdminSession.ts"
import { notRegistered, type Workflow } from "../Workflow.ts"

/** A client chooses this text. A static topic's queues have a made-up broker, whose name starts with `__`. */
const isBrokerName = (name: string) => /^(?!__)[\w.-]{1,127}$/.test(name)

/** The masters that only these clients know of, as one error each. Warns of them, and adds them to the roster. */
export const findMastersOfClients = Effect.fnUntraced(function* (
  { roster, warnings }: Workflow,
  reports: ReadonlyArray<RunningInfo>,
) {
  if (!roster.learnsFromClients) return []
  const known = yield* roster.expected([])
  const held = reports.flatMap(({ queues }) => queues).filter(({ dropped }) => !dropped)
  const unseen = [...new Set(held.map(({ brokerName }) => brokerName))].filter(
    (name) => isBrokerName(name) && !known.includes(name),
  )
  yield* roster.expected(unseen)
  const absent = unseen.map(notRegistered)
  for (const failure of absent) warnings.add(missingFigures(failure))
  return absent
})
