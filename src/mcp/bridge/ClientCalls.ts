// The client's requests that the server has yet to answer.
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Semaphore from "effect/Semaphore"
import { Stdio } from "../Stdio.ts"
import { codes, declaredVersion, errorLine, fieldsOf, type Notification, type Request } from "./frame.ts"
import type { SendQueue } from "./SendQueue.ts"
import type { Upstream } from "./Upstream.ts"

export type ClientCalls = Effect.Success<ReturnType<typeof make>>

interface Call {
  readonly request: Request
  fiber?: Fiber.Fiber<void>
  sent: boolean
  cancelled: boolean
}

const bridgeError = (id: string, reason: string) => errorLine(id, codes.internal, `mqdesk bridge: ${reason}`)

/** These never park, so they have slots of their own and don't wait behind calls that do. */
const neverParks = (method: string) =>
  method.endsWith("/list") || ["ping", "initialize", "server/discover", "logging/setLevel"].includes(method)

const isPositive = (value: unknown) => typeof value === "number" && value > 0

/** These listen for messages, wait for a reply, or watch a consumer for some seconds. */
const waitingTools =
  /_collect$|_diagnose_|^(nats_request|mqtt_request|mqtt_explore_topics|check_health|get_lag_history)$/

/** One of those tools, or a fetch that waits for mail. A short call may be what ends it. */
const isMeantToWait = ({ method, params }: Request) =>
  method === "tools/call" &&
  ((typeof params.name === "string" && waitingTools.test(params.name)) ||
    isPositive(fieldsOf(params.arguments).wait_seconds))

export const make = Effect.fnUntraced(function* (upstream: Upstream, queue: SendQueue, maxCalls: number) {
  const stdio = yield* Stdio
  const slots = yield* Semaphore.make(maxCalls)
  const quickSlots = yield* Semaphore.make(maxCalls)
  const waitingSlots = yield* Semaphore.make(maxCalls)
  const calls = new Map<string, Call>()

  const slotsFor = (request: Request) => {
    if (neverParks(request.method)) return quickSlots
    return isMeantToWait(request) ? waitingSlots : slots
  }

  const run = (call: Call) => {
    const { request } = call
    return Effect.suspend(() => {
      call.sent = true
      return upstream.call(request)
    }).pipe(
      Effect.match({
        onSuccess: (answer) => answer.text,
        onFailure: (error) => bridgeError(request.id, error.message),
      }),
      Effect.flatMap((line) => (call.cancelled ? Effect.void : stdio.write(line))),
      Effect.map(() => {
        // After a cancellation, a newer call may have the same id.
        if (calls.get(request.id) === call) calls.delete(request.id)
      }),
    )
  }

  const start = (request: Request): Effect.Effect<void> => {
    const { id } = request
    if (calls.has(id))
      return stdio.write(errorLine(id, codes.invalidRequest, "A call with this id is still in flight"))
    if (queue.isFull()) return stdio.write(bridgeError(id, "too many calls are waiting; retry shortly"))
    const call: Call = { request, sent: false, cancelled: false }
    calls.set(id, call)
    // The slot is held until the answer is written, so a slow reader stops further calls.
    call.fiber = queue.add(request, slotsFor(request).withPermit(run(call)))
    return Effect.void
  }

  /** Interrupting a call closes its stream and frees its slot. On 2026-07-28, that alone cancels it. */
  const cancel = (id: string, notification: Notification): void => {
    const call = calls.get(id)
    if (call?.fiber === undefined) return
    calls.delete(id)
    call.cancelled = true
    const mustTellServer = call.sent && declaredVersion(call.request) === undefined
    if (mustTellServer)
      queue.addUrgent(Effect.ensuring(upstream.notify(notification), Fiber.interrupt(call.fiber)))
    else call.fiber.interruptUnsafe()
  }

  return {
    start,
    cancel,
    has: (id: string) => calls.has(id),
    /** Answers every call that is left with an error. */
    failAll: (reason: string) => Effect.forEach(calls.keys(), (id) => stdio.write(bridgeError(id, reason))),
  }
})
