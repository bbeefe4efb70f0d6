// Writes the commits that have gathered, of any mailboxes, as one atomic batch. A server spends far
// more on a batch than on a message, and on a single node it syncs each one to disk.
import { randomUUID } from "node:crypto"
import { headers as makeHeaders } from "@nats-io/transport-node"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Queue from "effect/Queue"
import { requestTimeoutMs } from "../../../../lib/nats/jetStreamApi.ts"
import { type JetStream, StoreError } from "../../../../toolkit/core.ts"
import type { Outgoing } from "./records.ts"

/** The server's default limit. */
export const mostInBatch = 1000
const mostBatchBytes = 8 * 1024 * 1024

/** The stream sequence of the write's last message, unless an expectation failed. */
type Outcome = number | "conflict"

interface Write {
  readonly messages: ReadonlyArray<Outgoing>
  readonly done: Deferred.Deferred<Outcome, StoreError>
}

interface Ack {
  readonly seq: number
  readonly error?: { readonly err_code: number; readonly description: string }
}

/** A wrong last sequence, in its two forms, and a server too busy to start a batch. Nothing was stored. */
const worthRepeating = new Set([10_071, 10_164, 10_210])

export const makeCommitter = Effect.fnUntraced(function* ({ connection, attempt }: JetStream["Service"]) {
  const waiting = yield* Queue.unbounded<Write>()

  const publish = (messages: ReadonlyArray<Outgoing>): Effect.Effect<Outcome, StoreError> =>
    attempt(() => {
      const batchId = messages.length > 1 ? randomUUID() : undefined
      const prepared = messages.map(({ subject, data, headers: own }, index) => {
        const headers = makeHeaders()
        const batch = batchId && {
          "Nats-Batch-Id": batchId,
          "Nats-Batch-Sequence": String(index + 1),
          ...(index === messages.length - 1 && { "Nats-Batch-Commit": "1" }),
        }
        for (const [name, value] of Object.entries({ ...own, ...batch })) headers.append(name, value)
        return { subject, data, headers }
      })
      const last = prepared.pop() as (typeof prepared)[number]
      for (const { subject, data, headers } of prepared) connection.publish(subject, data, { headers })
      return connection
        .request(last.subject, last.data, { headers: last.headers, timeout: requestTimeoutMs })
        .then((reply) => reply.json<Ack>())
    }).pipe(
      Effect.flatMap(({ seq, error }) =>
        error === undefined || worthRepeating.has(error.err_code)
          ? Effect.succeed(error ? "conflict" : seq)
          : Effect.fail(new StoreError({ message: error.description })),
      ),
    )

  const alone = ({ messages, done }: Write) => Deferred.into(publish(messages), done)

  const together = Effect.fnUntraced(function* (group: ReadonlyArray<Write>) {
    const outcome = yield* Effect.exit(publish(group.flatMap((write) => write.messages)))
    // The server doesn't say whose expectation failed.
    if (Exit.isSuccess(outcome) && outcome.value === "conflict" && group.length > 1)
      return yield* Effect.forEach(group, alone, { concurrency: 8, discard: true })
    let later = 0
    for (const { messages, done } of group.toReversed()) {
      Deferred.doneUnsafe(
        done,
        Exit.map(outcome, (last) => (last === "conflict" ? last : last - later)),
      )
      later += messages.length
    }
    if (Exit.isFailure(outcome))
      for (const { done } of yield* Queue.clear(waiting)) Deferred.doneUnsafe(done, outcome)
  })

  const writeGathered = Effect.gen(function* () {
    yield* Queue.peek(waiting)
    yield* Effect.yieldNow
    const groups: Array<Array<Write>> = []
    let count = Infinity
    let bytes = 0
    for (const write of yield* Queue.takeAll(waiting)) {
      const size = write.messages.reduce((sum, message) => sum + message.data.length, 0)
      if (count + write.messages.length > mostInBatch || bytes + size > mostBatchBytes) {
        groups.push([])
        count = bytes = 0
      }
      groups.at(-1)?.push(write)
      count += write.messages.length
      bytes += size
    }
    yield* Effect.forEach(groups, together, { concurrency: 4, discard: true })
  })
  yield* Effect.forkScoped(Effect.forever(writeGathered))

  /** A single message needs no batch. Neither does a write that is likely to conflict hold up others. */
  return (messages: ReadonlyArray<Outgoing>, contended: boolean): Effect.Effect<Outcome, StoreError> =>
    Effect.suspend(() => {
      if (messages.length === 1 || contended) return publish(messages)
      const done = Deferred.makeUnsafe<Outcome, StoreError>()
      Queue.offerUnsafe(waiting, { messages, done })
      return Deferred.await(done)
    })
})
