import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Jobs from "../toolkit/Jobs.ts"
import { Capacity } from "./Capacity.ts"
import { describeSpace, howToFreeSpace, type Level } from "./space.ts"

/** Logs each change of the store's level. */
export const watchSpace = Layer.effectDiscard(
  Effect.gen(function* () {
    const capacity = yield* Capacity
    let logged: Level = "ok"
    const look = Effect.flatMap(capacity.status, (status) => {
      if (status.level === logged) return Effect.void
      logged = status.level
      const space = describeSpace(status)
      if (logged === "ok") return Effect.logInfo(`the store has room again: ${space}`)
      return logged === "low"
        ? Effect.logWarning(`the store is nearly full: ${space}. ${howToFreeSpace}`)
        : Effect.logError(`the store is full, and refuses new data: ${space}. ${howToFreeSpace}`)
    })
    // A store that is out of reach is reported by the calls that need it.
    yield* Jobs.repeat("watch the store's space", "10 seconds", Effect.ignore(look))
  }),
)
