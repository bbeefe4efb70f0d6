import * as Effect from "effect/Effect"
import { natsDialer } from "./connection.ts"
import type { NatsConnectionSettings } from "./settings.ts"

/** For `doctor`: logs in to the NATS system that a table of settings names, and says what it found. */
export const probeNats = (table: string, settings: NatsConnectionSettings) =>
  Effect.map(
    Effect.flatten(natsDialer(table, settings)),
    ({ connection }) => `connected to NATS ${connection.info?.version} at ${connection.getServer()}`,
  )

export const natsFix = (table: string): string =>
  `Check that NATS is running, and the url, login and TLS files in [${table}].`
