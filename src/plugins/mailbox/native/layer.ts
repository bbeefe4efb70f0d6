// Subscribes to `$mq9.AI.*` in a queue group, and finishes the requests in flight when the service stops.
import * as Effect from "effect/Effect"
import * as FiberSet from "effect/FiberSet"
import * as Latch from "effect/Latch"
import * as Layer from "effect/Layer"
import { natsDialer } from "../../../lib/nats/connection.ts"
import { StartupError } from "../../../lib/StartupError.ts"
import { Settings } from "../../../toolkit/core.ts"
import { Shutdown } from "../../../toolkit/Shutdown.ts"
import { makeResponder, subjectPrefix } from "./responder.ts"
import { mq9Settings } from "./settings.ts"

const tryForOneSecond = (effect: Effect.Effect<void, unknown>) =>
  Effect.ignore(Effect.timeout(effect, "1 second"))

export const layer = Layer.effectDiscard(
  Effect.gen(function* () {
    const { http } = yield* Settings
    const connected = yield* Effect.flatten(natsDialer("mq9", yield* mq9Settings.read))
    const { connection } = connected
    const stopping = yield* Latch.make()
    const respond = yield* makeResponder(connected, stopping.await)
    const requests = yield* FiberSet.make()
    const fork = yield* FiberSet.runtime(requests)()

    const subscription = connection.subscribe(`${subjectPrefix}>`, {
      queue: "mqdesk",
      callback: (error, message) =>
        void fork(
          error ? Effect.logError(`mq9 requests are not arriving: ${error.message}`) : respond(message),
        ),
    })
    const flush = Effect.tryPromise(() => connection.flush())
    if (!(yield* Effect.isSuccess(flush)) || subscription.isClosed()) {
      return yield* new StartupError({
        message: `cannot subscribe to ${subjectPrefix}> (mq9.url). Check this NATS user's permissions.`,
      })
    }

    // Waiting fetches answer only after the replica has left the queue group, so their retries go elsewhere.
    const leaveQueueGroup = yield* Effect.cached(
      Effect.andThen(tryForOneSecond(Effect.tryPromise(() => subscription.drain())), stopping.open),
    )
    yield* Effect.forkScoped(Effect.andThen((yield* Shutdown).await, leaveQueueGroup))
    yield* Effect.addFinalizer(() =>
      leaveQueueGroup.pipe(
        Effect.andThen(
          Effect.timeoutOption(FiberSet.awaitEmpty(requests), http.shutdown_grace_seconds * 1000),
        ),
        Effect.andThen(tryForOneSecond(flush)),
      ),
    )
  }),
)
