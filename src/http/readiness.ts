import * as Effect from "effect/Effect"
import * as HttpServerResponse from "effect/http/HttpServerResponse"
import { Keys } from "../access/Keys.ts"
import { Capacity } from "../store/Capacity.ts"
import type { Level } from "../store/space.ts"
import { Shutdown } from "../toolkit/Shutdown.ts"

/** Replicas share the store, and the calls that free it must reach one. So a full store is reported, but is ready. */
const ready = (level: Level) =>
  HttpServerResponse.jsonUnsafe(
    level === "ok" ? { status: "ready" } : { status: level === "full" ? "degraded" : "ready", store: level },
  )
/** With less, not even a write's audit record can be stored. */
const leastUsableBytes = 64 * 1024

const unready = (reason: string) =>
  HttpServerResponse.jsonUnsafe({ status: "unready", reason }, { status: 503 })

/** Ready means that the state can be read. An outside broker that is down fails only its own tools. */
export const readiness = Effect.gen(function* () {
  const keys = yield* Keys
  const capacity = yield* Capacity
  const shutdown = yield* Shutdown
  // Anyone may ask, so one look at the store answers all who ask at about the same time.
  const look = yield* keys.revision.pipe(
    Effect.andThen(capacity.status),
    Effect.timeout("1 second"),
    Effect.match({
      onSuccess: ({ freeBytes, level }) =>
        freeBytes < leastUsableBytes ? unready("the state store has no space left") : ready(level),
      onFailure: () => unready("the state store is unreachable"),
    }),
    Effect.cachedWithTTL("250 millis"),
  )
  return Effect.suspend(() => (shutdown.isOpen() ? Effect.succeed(unready("the service is stopping")) : look))
})
