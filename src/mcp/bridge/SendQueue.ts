// The client's requests and notifications that are waiting or being sent, each in its own fiber.
import * as Effect from "effect/Effect"
import * as FiberSet from "effect/FiberSet"
import { maxMessageBytes } from "./body.ts"
import { declaredVersion, type Notification, type Request } from "./frame.ts"
import { makeHandshakeOrder } from "./handshakeOrder.ts"

export type SendQueue = Effect.Success<typeof make>

// Pausing stdin would hold up responses and cancellations too. So the queue has limits instead.
const maxFrames = 10_000
const maxBytes = 4 * maxMessageBytes

export const make = Effect.gen(function* () {
  const fibers = yield* FiberSet.make<void, never>()
  const fork = yield* FiberSet.runtime(fibers)()
  const inHandshakeOrder = makeHandshakeOrder()
  let frames = 0
  let bytes = 0

  const add = (frame: Request | Notification, send: Effect.Effect<void>) => {
    const { method, text } = frame
    frames++
    bytes += text.length
    // A frame that declares its version (2026-07-28) has no handshake to wait for.
    const fiber = fork(declaredVersion(frame) === undefined ? inHandshakeOrder(method, send) : send)
    fiber.addObserver(() => {
      frames--
      bytes -= text.length
    })
    return fiber
  }

  return {
    add,
    /** Sends at once, without regard to the handshake or the limits. */
    addUrgent: (send: Effect.Effect<void>): void => void fork(send),
    isFull: () => frames >= maxFrames || bytes >= maxBytes,
    awaitEmpty: FiberSet.awaitEmpty(fibers),
    clear: FiberSet.clear(fibers),
  }
})
