// One send can answer a fetch of every group at once. Those replies are built over several turns of the event loop.
import * as Effect from "effect/Effect"
import * as Semaphore from "effect/Semaphore"
import { defaultBudget, maxPayloadBytes, type Output } from "./protocol.ts"

const maxBytesPerTurn = 2 * maxPayloadBytes

/** Gives the function that holds back a fetch's large output until a turn has room for it. */
export const makeWaitForTurn = Effect.map(
  Semaphore.make(maxBytesPerTurn),
  (turn) =>
    (output: Output<"fetch">): Effect.Effect<Output<"fetch">> => {
      const bytes = output.messages.reduce((sum, { payload }) => sum + payload.length, 0)
      return bytes <= defaultBudget.mail
        ? Effect.succeed(output)
        : turn.withPermits(Math.min(bytes, maxPayloadBytes))(Effect.as(Effect.yieldNow, output))
    },
)
