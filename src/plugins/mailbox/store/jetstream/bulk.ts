// Reads many stream messages through a short-lived consumer, where a request for each would take too long.
import type { JsMsg } from "@nats-io/jetstream"
import * as Effect from "effect/Effect"
import type { JetStream } from "../../../../toolkit/core.ts"

const bytesPerFetch = 256 * 1024

export const consumerFrom = (filter_subject: string, opt_start_seq: number) =>
  ({
    filter_subject,
    opt_start_seq,
    deliver_policy: "by_start_sequence",
    ack_policy: "none",
    mem_storage: true,
    num_replicas: 0,
    inactive_threshold: 5e9,
  }) as const

/** Gives the function that visits each matching message from a sequence number on, until `visit` says to stop. */
export const makeVisitAll = ({ connection, manager, attempt }: JetStream["Service"], stream: string) =>
  Effect.fnUntraced(function* (filter: string, firstSeq: number, visit: (message: JsMsg) => "stop" | void) {
    const info = yield* Effect.acquireRelease(
      attempt(() => manager.consumers.add(stream, consumerFrom(filter, firstSeq))),
      ({ name }) => Effect.ignore(attempt(() => manager.consumers.delete(stream, name))),
    )
    const consumer = manager.jetstream().consumers.getConsumerFromInfo(info)
    let received = 0
    let max_bytes = bytesPerFetch

    /** Says whether there may be more. */
    const fetchSome = async () => {
      const before = received
      for await (const message of await consumer.fetch({ max_bytes, expires: 1000 })) {
        if (message.info.deliverySequence !== ++received) throw new Error("NATS dropped a message of a read")
        if (visit(message) === "stop" || message.info.pending === 0) return false
      }
      if (received > before) return true
      // The next message is larger than a fetch, or it has been erased.
      max_bytes = bytesPerFetch + (connection.info?.max_payload ?? 0)
      const { num_pending, delivered } = await consumer.info()
      if (delivered.consumer_seq !== received) throw new Error("NATS dropped a message of a read")
      return num_pending > 0
    }
    for (let hasMore = info.num_pending > 0; hasMore;) hasMore = yield* attempt(fetchSome)
  }, Effect.scoped)
