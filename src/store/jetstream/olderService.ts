// 0.1.0 ignores what confines a key and misreads newer mail, so nothing may change a store on which it runs.
import { errors } from "@nats-io/transport-node"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import { StartupError } from "../../lib/StartupError.ts"
import { JetStream } from "./JetStream.ts"

const probeTimeoutMs = 1000

/** 0.1.0 never replies. But where nobody subscribes, the server says so at once. */
const hasSubscriber = ({ connection }: JetStream["Service"], subject: string) =>
  Effect.promise(() =>
    connection.request(subject, "", { timeout: probeTimeoutMs }).then(
      () => true,
      (error) => error instanceof errors.TimeoutError,
    ),
  )

export const refuseOlderService = Layer.effectDiscard(
  Effect.gen(function* () {
    const jetStream = yield* JetStream
    // Only 0.1.0 listens for notices here, and it ignores an empty one. A subscriber to both has a wildcard.
    const [onItsTopic, onUnusedTopic] = yield* Effect.forEach(
      ["session_ended", "unused"],
      (topic) => hasSubscriber(jetStream, jetStream.subject(`notice.${topic}.probe`)),
      { concurrency: 2 },
    )
    if (onItsTopic && !onUnusedTopic)
      return yield* new StartupError({
        message:
          "the store is in use by an older mqdesk. Stop 0.1.0 on every replica first, or use that version's command.",
      })
  }),
)
