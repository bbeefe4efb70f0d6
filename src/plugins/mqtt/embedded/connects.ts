// What a CONNECT packet and its socket said, which aedes doesn't keep.
import type { Aedes, Client } from "aedes"
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import { socketOf } from "./aedesAdapter.ts"
import type { Refused } from "./logRefusals.ts"
import type { Visit } from "./stored/tables.ts"

/** An anonymous client may claim any name, of up to 64 KiB. */
const maxShownNameLength = 1024

const needsVersion5 =
  "it speaks MQTT 5, and the embedded broker only 3.1 and 3.1.1. Set the device to 3.1.1, or run an MQTT 5 " +
  "broker and give its URL to --mqtt"

export const recordConnects = Effect.fnUntraced(function* (broker: Aedes, refused: Refused) {
  const clock = yield* Clock.Clock
  const visits = new WeakMap<Client, Visit>()
  broker.preConnect = (client, { username, keepalive = 0, protocolVersion = 4 }, done) => {
    const { remoteAddress = "", remotePort: port = 0 } = socketOf(client)
    const address = remoteAddress.replace(/^::ffff:/, "")
    if (protocolVersion === 5) refused(address, needsVersion5)
    visits.set(client, {
      username: username?.slice(0, maxShownNameLength),
      address,
      port,
      keepalive,
      version: protocolVersion,
      connectedAt: clock.currentTimeMillisUnsafe(),
    })
    done(null, true)
  }
  return visits
})
