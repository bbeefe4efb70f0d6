// Answers a JSON-RPC batch within the size of one result.
import * as Arr from "effect/Array"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import * as Scope from "effect/Scope"
import { Settings } from "../config/Settings.ts"
import { countedBytes, maxUncountedBytes, UnreadReplies } from "../runtime/UnreadReplies.ts"
import { ToolError } from "../toolkit/ToolError.ts"
import { failed, type Peer, type Reply } from "./answer.ts"
import type { Message } from "./jsonrpc.ts"
import { toRpcError } from "./Method.ts"

type Answer = Effect.Effect<Reply | undefined, never, Scope.Scope>

/** Each member is sure of this much, so that a write's receipt or an error is never the reply that is dropped. */
const reservedBytes = 1024

const noRoom = (message: string, suggestion: string) =>
  toRpcError(new ToolError({ code: "output_too_large", message, suggestions: [suggestion] }))

const notRun = noRoom("the batch's reply is full, so this call did not run", "Send it alone.")
const dropped = noRoom(
  "the call ran, but the batch's reply has no room for its result",
  "Send a read or a fetch again, alone. Any other write has taken effect.",
)

const maxStarting = 16
const parkedAfter = "50 millis"

/**
 * Members may wait for each other, so all run together in the end. They start a turn of the event loop apart, and
 * only a few at a time unless they park. That lets other clients in, and shows a full reply before the rest are built.
 */
const runStaggered = Effect.fnUntraced(function* <A, R>(members: ReadonlyArray<Effect.Effect<A, never, R>>) {
  const fibers: Array<Fiber.Fiber<A>> = []
  for (const chunk of Arr.chunksOf(members, maxStarting)) {
    const previous = Fiber.awaitAll(fibers.slice(-maxStarting))
    if (fibers.length > 0) yield* Effect.timeoutOption(previous, parkedAfter)
    for (const member of chunk) {
      fibers.push(yield* Effect.forkChild(member, { startImmediately: true }))
      yield* Effect.yieldNow
    }
  }
  return yield* Effect.forEach(fibers, Fiber.join)
})

export const makeAnswerBatch = Effect.fnUntraced(function* (
  handleOne: (message: Message, peer: Peer) => Answer,
) {
  const { limits } = yield* Settings
  const unread = yield* UnreadReplies

  return Effect.fnUntraced(function* (messages: ReadonlyArray<Message>, peer: Peer) {
    const entrance = yield* Effect.scope
    const budget = limits.result_bytes - messages.length * reservedBytes
    let used = 0
    let wasted = 0
    let isFull = false
    const onDropped = (bytes: number) => {
      wasted += bytes
      if (wasted > budget) isFull = true
    }
    const memberPeer = { ...peer, onDropped }

    const takeRoom = (text: string) => {
      const bytes = Buffer.byteLength(text)
      if (bytes <= reservedBytes) return Effect.succeed(true)
      if (used + bytes - reservedBytes > budget) return Effect.succeed(false)
      used += bytes - reservedBytes
      // A large reply is already held. Small ones count here, once they add up.
      return used > maxUncountedBytes && countedBytes(text) === 0
        ? unread.hold(peer.client.caller.name, bytes)
        : Effect.succeed(true)
    }

    const answerMember = Effect.fnUntraced(function* (message: Message) {
      const id = "id" in message ? message.id : null
      if (isFull && message._tag === "Request") return failed(id, notRun).text
      const scope = yield* Scope.fork(entrance)
      const reply = yield* Scope.provide(handleOne(message, memberPeer), scope)
      if (reply === undefined || (yield* takeRoom(reply.text))) return reply?.text
      isFull = true
      // As when a reply is cut off, a Scope that fails gives back what the call consumed.
      yield* Scope.close(scope, Exit.fail(dropped))
      return failed(id, dropped).text
    })

    const replies = yield* runStaggered(messages.map((message) => answerMember(message)))
    const texts = replies.filter((text) => text !== undefined)
    return texts.length === 0 ? undefined : { text: `[${texts.join(",")}]`, status: 200 }
  })
})
