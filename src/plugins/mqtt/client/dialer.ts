import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import { withRequestSpan } from "../../../lib/requestSpan.ts"
import type { ToolError } from "../../../toolkit/ToolError.ts"
import type { MqttSettings } from "../settings.ts"
import { type Connection, open } from "./Connection.ts"
import { cannotConnect, type Disconnected, failureCode } from "./errors.ts"
import type { Target } from "./target.ts"

export type Dial = Effect.Effect<Connection, ToolError, Scope.Scope>

const unsupportedVersion = new Set([1, 132])
const malformedPacket = 129

/** Each use connects afresh, with MQTT 5 where the broker offers it. */
export const dialer = (target: Target, protocol: MqttSettings["protocol"]): Dial => {
  let spokeVersion5 = false

  // Some old brokers just hang up on version 5. From one that has spoken it, that is a passing fault, and falling
  // back would hide its refusals for as long as the connection lasts.
  const lacksVersion5 = ({ kind, reasonCode }: Disconnected) =>
    reasonCode === undefined || reasonCode === malformedPacket
      ? kind === "closed" && !spokeVersion5
      : unsupportedVersion.has(reasonCode)

  const negotiate = open(target, 5).pipe(
    Effect.tap(() => Effect.sync(() => (spokeVersion5 = true))),
    Effect.catchIf(lacksVersion5, () => open(target, 4)),
  )
  const dial = protocol === "auto" ? negotiate : open(target, protocol === "5" ? 5 : 4)
  return withRequestSpan(
    "mqtt connect",
    Effect.mapError(dial, (loss) => cannotConnect(target.url, loss)),
    failureCode,
  )
}
