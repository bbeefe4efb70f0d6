// Disconnects the clients whose API key has stopped working.
import type { Client } from "aedes"
import * as Effect from "effect/Effect"
import { Authenticator } from "../../../toolkit/core.ts"
import * as Jobs from "../../../toolkit/Jobs.ts"

/** Added to the time for which the Authenticator caches keys, this stays under a second. */
const recheckInterval = "250 millis"

/** Gives a function that has a client's key checked again and again, until its connection closes. */
export const watchKeys = Effect.fnUntraced(function* (disconnect: (client: Client) => void) {
  const authenticator = yield* Authenticator
  // Grouped by secret, so that a fleet on one key costs one check.
  const bySecret = new Map<string, Set<Client>>()

  const recheck = ([secret, clients]: [string, Set<Client>]) =>
    authenticator.recheck({ secret }).pipe(
      Effect.flatMap(Effect.fromNullishOr),
      Effect.catch(() => Effect.sync(() => clients.forEach(disconnect))),
    )

  const recheckAll = Effect.gen(function* () {
    // A defect in one key's check is raised only after the others have run.
    const exits = yield* Effect.forEach([...bySecret], (entry) => Effect.exit(recheck(entry)))
    yield* Effect.all(exits, { discard: true })
  })
  yield* Jobs.repeat("disconnect revoked MQTT keys", recheckInterval, recheckAll)

  return (client: Client, secret: string) => {
    const clients = bySecret.get(secret) ?? new Set()
    bySecret.set(secret, clients.add(client))
    client.conn.once("close", () => {
      clients.delete(client)
      if (clients.size === 0) bySecret.delete(secret)
    })
  }
})
