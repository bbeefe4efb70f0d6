import { randomUUID } from "node:crypto"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import { Replicas } from "../Replicas.ts"
import * as audit from "./audit.ts"
import * as buckets from "./buckets.ts"
import * as connect from "./connect.ts"
import { JetStream } from "./JetStream.ts"
import { refuseOlderService } from "./olderService.ts"
import * as space from "./space.ts"

const replicas = Layer.effect(
  Replicas,
  Effect.map(JetStream, ({ connection, subject, attempt }) => {
    const self = randomUUID()
    return {
      publish: (topic, text) =>
        Effect.ignore(attempt(async () => connection.publish(subject(`replicas.${topic}.${self}`), text))),
      subscribe: (topic, onNotice) =>
        Effect.acquireRelease(
          Effect.sync(() =>
            connection.subscribe(subject(`replicas.${topic}.*`), {
              callback: (error, message) =>
                void (error === null && !message.subject.endsWith(self) && onNotice(message.string())),
            }),
          ),
          (subscription) => Effect.sync(() => subscription.unsubscribe()),
        ),
    }
  }),
)

export const layer = Layer.mergeAll(buckets.layer, audit.layer, replicas).pipe(
  Layer.provideMerge(space.layer),
  Layer.provide(refuseOlderService),
  Layer.provideMerge(connect.layer),
)
