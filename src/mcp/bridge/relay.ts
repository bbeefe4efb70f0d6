// Relays between a stdio client and a Streamable HTTP server, in both directions.
import * as Clock from "effect/Clock"
import * as Console from "effect/Console"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as FiberSet from "effect/FiberSet"
import * as Semaphore from "effect/Semaphore"
import { Stdio } from "../Stdio.ts"
import { mostMessageBytes } from "./body.ts"
import {
  cancelledId,
  classify,
  codes,
  declaredVersion,
  errorLine,
  type Frame,
  type Notification,
  type Request,
} from "./frame.ts"
import { makeGate } from "./gate.ts"
import * as ServerRequests from "./ServerRequests.ts"
import * as Session from "./Session.ts"

export interface RelayOptions {
  readonly maxCalls: number
  readonly silenceMs: number
}

interface Call {
  readonly request: Request
  fiber?: Fiber.Fiber<void>
  sent: boolean
  cancelled: boolean
}

/** Stdin is never paused for calls, or answers and cancellations would wait behind them. So they are bounded. */
const mostOpenFrames = 10_000
const mostOpenBytes = 4 * mostMessageBytes
const grace = "5 seconds"

/** At most one line a second. */
const rateLimitedWarning = Effect.map(Clock.Clock, (clock) => {
  let quietUntil = -Infinity
  let skipped = 0
  return (text: string) =>
    Effect.suspend(() => {
      const now = clock.currentTimeMillisUnsafe()
      if (now < quietUntil) return Effect.sync(() => void skipped++)
      const more = skipped === 0 ? "" : ` (and ${skipped} more warnings)`
      ;[quietUntil, skipped] = [now + 1000, 0]
      return Console.error(`mqdesk bridge: ${text.slice(0, 1000).replaceAll(/\p{Cc}+/gu, " ")}${more}`)
    })
})

/** Runs until stdin closes and its calls are answered, or until stdout's reader has gone. */
export const relay = Effect.fnUntraced(function* ({ maxCalls, silenceMs }: RelayOptions) {
  const stdio = yield* Stdio
  const warn = yield* rateLimitedWarning
  const serverRequests = yield* ServerRequests.make()
  const show = (line: string | undefined) => (line === undefined ? Effect.void : stdio.write(line))

  const receive = (frame: Frame, origin: ServerRequests.Origin) => {
    if (frame._tag === "Request") return Effect.flatMap(serverRequests.open(frame, origin), show)
    if (frame._tag === "Notification") return Effect.flatMap(serverRequests.notify(frame, origin), show)
    return warn(
      frame._tag === "Invalid"
        ? `dropped a message from the server. ${frame.reason}`
        : `dropped the server's answer to ${frame.id}, which nothing awaits`,
    )
  }
  const session = yield* Session.make({ silenceMs, receive, warn })
  yield* Effect.addFinalizer(() => Effect.timeoutOption(session.end, "1 second"))

  const work = yield* FiberSet.make<void, never>()
  const fork = yield* FiberSet.runtime(work)()
  const slots = yield* Semaphore.make(maxCalls)
  const calls = new Map<string, Call>()
  const open = { frames: 0, bytes: 0 }
  const inOrder = makeGate()

  const start = (frame: Request | Notification, send: Effect.Effect<void>) => {
    const { method, text } = frame
    open.frames++
    open.bytes += text.length
    // 2026-07-28 has no handshake to wait for.
    const fiber = fork(declaredVersion(frame) === undefined ? inOrder(method, send) : send)
    fiber.addObserver(() => {
      open.frames--
      open.bytes -= text.length
    })
    return fiber
  }

  const startCall = (request: Request) => {
    const call: Call = { request, sent: false, cancelled: false }
    const exchange = Effect.suspend(() => {
      call.sent = true
      return session.call(request)
    }).pipe(
      Effect.match({
        onSuccess: (answer) => answer.text,
        onFailure: (error) => errorLine(request.id, codes.internal, `mqdesk bridge: ${error.message}`),
      }),
      // The slot is held until the answer is out, so a slow reader stops further calls.
      Effect.flatMap((line) => (call.cancelled ? Effect.void : stdio.write(line))),
      Effect.map(() => void (calls.get(request.id) === call && calls.delete(request.id))),
    )
    calls.set(request.id, call)
    call.fiber = start(request, slots.withPermit(exchange))
  }

  const notify = (notification: Notification) =>
    Effect.catch(session.notify(notification), (error) => warn(error.message))

  /** Closing the request's stream is itself the cancellation on 2026-07-28, and frees its slot on any revision. */
  const cancel = (id: string, notification: Notification) => {
    const call = calls.get(id)
    if (call?.fiber === undefined) return
    calls.delete(id)
    call.cancelled = true
    if (!call.sent || declaredVersion(call.request) !== undefined) call.fiber.interruptUnsafe()
    else fork(Effect.ensuring(notify(notification), Fiber.interrupt(call.fiber)))
  }

  const handle = (frame: Frame): Effect.Effect<void> => {
    // The line may be a broken answer to the server, whose ids can equal those of calls in flight.
    if (frame._tag === "Invalid")
      return stdio.write(errorLine(calls.has(frame.id) ? "null" : frame.id, frame.code, frame.reason))
    if (frame._tag === "Response") {
      return Effect.flatMap(serverRequests.settle(frame), (awaited) =>
        awaited ? Effect.void : warn(`dropped the client's answer to ${frame.id}, which nothing awaits`),
      )
    }
    const isFull = open.frames >= mostOpenFrames || open.bytes >= mostOpenBytes
    if (frame._tag === "Notification") {
      const id = cancelledId(frame)
      if (id !== undefined) cancel(id, frame)
      else if (isFull) return warn(`dropped ${frame.method}: too many messages are waiting for the server`)
      else start(frame, notify(frame))
      return Effect.void
    }
    if (calls.has(frame.id))
      return stdio.write(errorLine(frame.id, codes.invalidRequest, "A call with this id is still in flight"))
    if (isFull)
      return stdio.write(
        errorLine(frame.id, codes.internal, "mqdesk bridge: too many calls are waiting; retry shortly"),
      )
    startCall(frame)
    return Effect.void
  }

  const untilInputEnds = Effect.gen(function* () {
    yield* stdio.read(mostMessageBytes, (line) => Effect.forEach(classify(line), handle, { discard: true }))
    yield* Effect.timeoutOption(Effect.andThen(FiberSet.awaitEmpty(work), session.settled), grace)
    yield* FiberSet.clear(work)
    const abandon = (id: string) =>
      stdio.write(errorLine(id, codes.internal, "mqdesk bridge: stdin closed before the server answered"))
    yield* Effect.timeoutOption(Effect.andThen(Effect.forEach(calls.keys(), abandon), stdio.flush), grace)
  })
  yield* Effect.raceFirst(untilInputEnds, stdio.broken)
}, Effect.scoped)
