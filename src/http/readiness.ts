import * as Effect from "effect/Effect"
import * as HttpServerResponse from "effect/http/HttpServerResponse"
import { Keys } from "../access/Keys.ts"
import { Shutdown } from "../toolkit/Shutdown.ts"

const ready = HttpServerResponse.jsonUnsafe({ status: "ready" })
const unready = (reason: string) =>
  HttpServerResponse.jsonUnsafe({ status: "unready", reason }, { status: 503 })

/** Ready means that the state can be read. An outside broker that is down fails only its own tools. */
export const readiness = Effect.gen(function* () {
  const keys = yield* Keys
  const shutdown = yield* Shutdown
  // Anyone may ask, so one look at the store answers all who ask at about the same time.
  const look = yield* keys.revision.pipe(
    Effect.timeout("1 second"),
    Effect.match({ onSuccess: () => ready, onFailure: () => unready("the state store is unreachable") }),
    Effect.cachedWithTTL("250 millis"),
  )
  return Effect.suspend(() => (shutdown.isOpen() ? Effect.succeed(unready("the service is stopping")) : look))
})
