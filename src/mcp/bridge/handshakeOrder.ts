import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"

/**
 * Keeps stdin's order during the handshake. From `initialize` to `initialized`, each frame waits until
 * the one before it is done. Later frames wait only for `initialized`.
 */
export const makeHandshakeOrder = () => {
  let previous: Deferred.Deferred<void> | undefined
  let inHandshake = false

  return (method: string, send: Effect.Effect<void>): Effect.Effect<void> => {
    const awaitPrevious = previous && !Deferred.isDoneUnsafe(previous) ? Deferred.await(previous) : undefined
    const sendInOrder = awaitPrevious ? Effect.andThen(awaitPrevious, send) : send
    if (!inHandshake && method !== "initialize") return sendInOrder

    inHandshake = method !== "notifications/initialized"
    const done = Deferred.makeUnsafe<void>()
    previous = done
    // Even if this frame is cancelled while it waits, the next must still wait for the one before it.
    const releaseNext = Effect.andThen(awaitPrevious ?? Effect.void, Deferred.succeed(done, undefined))
    return Effect.ensuring(sendInOrder, Effect.forkDetach(releaseNext, { startImmediately: true }))
  }
}
