// Finding streams and consumers by name. mqdesk's own state is treated as not being there.
import * as Effect from "effect/Effect"
import * as Field from "../../lib/schema/Field.ts"
import { didYouMean, quote } from "../../lib/schema/nearest.ts"
import * as Paging from "../../toolkit/Paging.ts"
import { ToolError } from "../../toolkit/ToolError.ts"
import { Nats } from "./Nats.ts"
import { isOwnStream, Name } from "./subjects.ts"

export const streamField = Field.required(Name, "The stream's name.")

export const freshStreamNames = Nats.use((nats) =>
  nats.request("stream.names", async ({ manager }) =>
    (await Array.fromAsync(manager.streams.names()))
      .filter((name) => !isOwnStream(name))
      .toSorted(Paging.byCodePoint),
  ),
)

export const streamNames = Effect.flatMap(Nats, (nats) =>
  Effect.map(
    nats.cache.get("streams", 1000, Effect.provideService(freshStreamNames, Nats, nats)),
    ({ value }) => value,
  ),
)

export const unknownName = (
  kind: string,
  name: string,
  known: Iterable<string>,
  listing: string,
): ToolError =>
  new ToolError({
    code: "not_found",
    message: `there is no ${kind} ${quote(name)}${didYouMean(name, known)}`,
    suggestions: [listing],
  })

export const streamInfo = (stream: string, subjects_filter?: string) => {
  const unknown = Effect.flatMap(freshStreamNames, (names) =>
    Effect.fail(unknownName("stream", stream, names, "nats_list_streams lists the streams.")),
  )
  if (isOwnStream(stream)) return unknown
  return Nats.use((nats) =>
    nats.request("stream.info", ({ manager }) =>
      manager.streams.info(stream, subjects_filter === undefined ? {} : { subjects_filter }),
    ),
  ).pipe(
    Effect.catchIf(
      (error) => error.code === "not_found",
      () => unknown,
    ),
  )
}

/** For a stream that `streamInfo` has found, which is what keeps mqdesk's own streams out. */
export const listConsumers = (stream: string) =>
  Nats.use((nats) =>
    nats.request("consumer.list", ({ manager }) => Array.fromAsync(manager.consumers.list(stream))),
  )

export const consumersOf = (stream: string) => Effect.andThen(streamInfo(stream), listConsumers(stream))

/** An unknown consumer is an error with near names. */
export const consumerInfo = (stream: string, consumer: string) =>
  Nats.use((nats) =>
    nats.request("consumer.info", ({ manager }) => manager.consumers.info(stream, consumer)),
  ).pipe(
    Effect.catchIf(
      (error) => error.code === "not_found",
      () =>
        Effect.flatMap(consumersOf(stream), (all) => {
          const names = all.map((each) => each.name)
          return Effect.fail(unknownName("consumer", consumer, names, "nats_list_consumers lists them."))
        }),
    ),
  )

/** Go's zero time stands for "never". */
export const timeOrNull = (time: unknown): string | null =>
  typeof time === "string" && !time.startsWith("0001") ? time : null

export const storedMessage = (
  stream: string,
  selector: { readonly seq: number; readonly next_by_subj: string } | { readonly last_by_subj: string },
) =>
  Nats.use((nats) =>
    nats.request("stream.msg.get", ({ manager }) => manager.streams.getMessage(stream, selector)),
  )
