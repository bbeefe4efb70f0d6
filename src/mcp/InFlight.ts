import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as FiberSet from "effect/FiberSet"
import * as Layer from "effect/Layer"
import * as Schema from "effect/Schema"
import { LinkedList } from "../lib/LinkedList.ts"
import { runInterruptibly } from "../runtime/runInterruptibly.ts"
import { Replicas } from "../store/Replicas.ts"
import { Id } from "./jsonrpc.ts"

const decodeNotice = Schema.decodeUnknownOption(
  Schema.fromJsonString(Schema.Struct({ sessionId: Schema.String, id: Schema.optionalKey(Id) })),
)

/** Why a request did not finish: its client withdrew it, or its session ended. */
export type Ending = "withdrawn" | "session_ended"

interface Running {
  readonly id: Id
  readonly fiber: Fiber.Fiber<unknown, unknown>
  ending?: Ending
}

/** The running requests of each session, so that a later message can stop them. */
export class InFlight extends Context.Service<
  InFlight,
  {
    readonly track: <A, E, R>(
      sessionId: string,
      id: Id,
      work: Effect.Effect<A, E, R>,
      orElse: (ending: Ending) => Effect.Effect<A, E>,
    ) => Effect.Effect<A, E, R>
    /** Stops one request, or with no id all of the session's, and waits for their finalizers. */
    readonly stop: (sessionId: string, id?: Id) => Effect.Effect<void>
  }
>()("mqdesk/mcp/InFlight") {
  static readonly layer = Layer.effect(
    InFlight,
    Effect.gen(function* () {
      const replicas = yield* Replicas
      const fork = yield* FiberSet.makeRuntime()
      const sessions = new Map<string, LinkedList<Running>>()

      const stopHere = (sessionId: string, id: Id | undefined) =>
        Effect.suspend(() => {
          const stopped = (sessions.get(sessionId)?.values() ?? []).filter(
            (running) => id === undefined || running.id === id,
          )
          for (const running of stopped) running.ending = id === undefined ? "session_ended" : "withdrawn"
          return Fiber.interruptAll(stopped.map((running) => running.fiber))
        })

      // Behind a load balancer, the message that stops a call may reach another replica than the call did.
      yield* replicas.subscribe("stop", (text) => {
        const notice = decodeNotice(text)
        if (notice._tag === "Some") fork(stopHere(notice.value.sessionId, notice.value.id))
      })

      return {
        track: (sessionId, id, work, orElse) => {
          let running: Running | undefined
          const register = (fiber: Running["fiber"]) => {
            const requests = sessions.get(sessionId) ?? new LinkedList()
            sessions.set(sessionId, requests)
            const link = requests.append((running = { id, fiber }))
            return () => {
              requests.remove(link)
              if (requests.size === 0) sessions.delete(sessionId)
            }
          }
          return runInterruptibly(work, register, () => orElse(running?.ending ?? "session_ended"))
        },

        stop: (sessionId, id) =>
          Effect.andThen(
            replicas.publish("stop", JSON.stringify({ sessionId, id })),
            stopHere(sessionId, id),
          ),
      }
    }),
  )
}
