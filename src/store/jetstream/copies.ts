// A stream keeps the number of copies that it was made with, unless it is told otherwise.
import * as Effect from "effect/Effect"
import { Settings } from "../../config/Settings.ts"
import { StoreError } from "../StoreError.ts"
import { untilElected } from "./connect.ts"
import { JetStream } from "./JetStream.ts"

/** Every stream of this deployment, whoever made it. A bucket is a stream whose name starts with `KV_`. */
export const ownStreams = ({ manager, attempt, nameOf }: JetStream["Service"]) =>
  attempt(async () =>
    (await Array.fromAsync(manager.streams.list())).filter(({ config }) =>
      config.name.replace(/^KV_/, "").startsWith(nameOf("")),
    ),
  )

/** Brings them all to `store.replicas`, those of plugins that are off included. */
export const applyReplicas = Effect.gen(function* () {
  const { replicas } = (yield* Settings).store
  if (replicas === undefined) return
  const jetStream = yield* JetStream
  for (const { config } of yield* untilElected(ownStreams(jetStream))) {
    if (config.num_replicas === replicas) continue
    yield* Effect.mapError(
      untilElected(
        jetStream.attempt(() => jetStream.manager.streams.update(config.name, { num_replicas: replicas })),
      ),
      ({ message }) =>
        new StoreError({ message: `cannot give the stream ${config.name} ${replicas} copies: ${message}` }),
    )
  }
})
