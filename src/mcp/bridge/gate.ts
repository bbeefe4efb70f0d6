import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"

/**
 * Keeps stdin's order from `initialize` until `initialized` is sent: each frame in between waits for
 * the one before it, and later ones for `initialized`.
 */
export const makeGate = () => {
  let last: Deferred.Deferred<void> | undefined
  let inHandshake = false

  return (method: string, send: Effect.Effect<void>): Effect.Effect<void> => {
    const turn = last === undefined || Deferred.isDoneUnsafe(last) ? undefined : Deferred.await(last)
    const inTurn = turn === undefined ? send : Effect.andThen(turn, send)
    if (!inHandshake && method !== "initialize") return inTurn
    inHandshake = method !== "notifications/initialized"
    const done = (last = Deferred.makeUnsafe())
    // A frame that is cancelled while it waits hands on its turn, not an open gate.
    return Effect.ensuring(
      inTurn,
      Effect.forkDetach(Effect.andThen(turn ?? Effect.void, Deferred.succeed(done, undefined)), {
        startImmediately: true,
      }),
    )
  }
}
