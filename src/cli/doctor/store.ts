import * as Effect from "effect/Effect"
import type { NatsConnectionSettings } from "../../lib/nats/settings.ts"
import { JetStream } from "../../store/jetstream/JetStream.ts"
import { natsDialer } from "../../lib/nats/connection.ts"
import { check } from "../../toolkit/Check.ts"

const fixFor = (table: string) =>
  `Check that NATS is running, and the url, login and TLS files in [${table}].`

/** Logs in to the NATS system that a table of settings names. */
export const checkNats = (table: string, settings: NatsConnectionSettings) =>
  check(
    table,
    fixFor(table),
    Effect.map(
      Effect.flatten(natsDialer(table, settings)),
      ({ connection }) => `connected to NATS ${connection.info?.version} at ${connection.getServer()}`,
    ),
  )

/** Creates no stream. */
export const checkStore = check(
  "store",
  `${fixFor("store")} Its account needs JetStream.`,
  Effect.gen(function* () {
    const { attempt, manager, connection } = yield* JetStream
    const { streams } = yield* attempt(() => manager.getAccountInfo())
    return `JetStream ${connection.info?.version} at ${connection.getServer()} holds ${streams} streams`
  }).pipe(Effect.provide(JetStream.layer)),
)
