// Finding streams and consumers by name. mqdesk's own state is treated as not being there.
import type { ConsumerInfo, StreamInfo } from "@nats-io/jetstream"
import * as Effect from "effect/Effect"
import * as Field from "../../lib/schema/Field.ts"
import { didYouMean, quote } from "../../lib/schema/nearest.ts"
import * as Paging from "../../toolkit/Paging.ts"
import { ToolError } from "../../toolkit/ToolError.ts"
import { listPages } from "./apiRequest.ts"
import { Nats } from "./Nats.ts"
import { isOwnStream, Name } from "./subjects.ts"

export const streamField = Field.required(Name, "The stream.")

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

export const unknownStream = (name: string, known: Iterable<string>) =>
  unknownName("stream", name, known, "nats_list_streams lists the streams.")

export const unknownConsumer = (name: string, known: ReadonlyArray<ConsumerInfo>) => {
  const names = known.map((each) => each.name)
  return Effect.fail(unknownName("consumer", name, names, "nats_list_consumers lists them."))
}

export const orIfNotFound = <A, R, B, R2>(
  lookUp: Effect.Effect<A, ToolError, R>,
  otherwise: Effect.Effect<B, ToolError, R2>,
) =>
  Effect.catchIf(
    lookUp,
    (error) => error.code === "not_found",
    () => otherwise,
  )

const unavailable = (stream: string, reason: string) =>
  new ToolError({ code: "backend_error", message: `the stream ${stream} is unavailable: ${reason}` })

/** Without a leader any replica answers, with figures that may be old or zero. */
const requireLeader = (info: StreamInfo) => {
  if (!info.cluster || info.cluster.leader) return Effect.succeed(info)
  return Effect.fail(unavailable(info.config.name, "it has no leader, as when most of its servers are down"))
}

export const streamInfo = (stream: string) => {
  // A server that has a stream but failed to load it says "not found" too.
  const unknown = Effect.flatMap(freshStreamNames, (names) =>
    Effect.fail(
      names.includes(stream)
        ? unavailable(stream, "its server has not loaded it")
        : unknownStream(stream, names),
    ),
  )
  if (isOwnStream(stream)) return unknown
  const found = Nats.use((nats) => nats.request("stream.info", ({ manager }) => manager.streams.info(stream)))
  return orIfNotFound(Effect.flatMap(found, requireLeader), unknown)
}

/** A consumer that exists, but gave no figures. */
export interface SilentConsumer {
  readonly name: string
  readonly reason: string
  /** The server gives it only if all of the consumer's servers are down. */
  readonly config: ConsumerInfo["config"] | undefined
}

interface ConsumerPage {
  readonly consumers: ReadonlyArray<ConsumerInfo> | null
  readonly missing?: ReadonlyArray<string>
  readonly offline?: Readonly<Record<string, string>>
}

/** One whose servers are all down is both missing and listed, with no name and zero for every figure. */
const silentIn = ({ consumers, missing = [], offline = {} }: ConsumerPage) => {
  const reasons = new Map(Object.entries(offline))
  return missing.map((name): SilentConsumer => {
    const config = consumers?.find((each) => (each.config.name ?? each.config.durable_name) === name)?.config
    const reason = config ? "its servers are offline" : "it did not answer, as when it has no leader"
    return { name, config, reason: reasons.get(name) ?? reason }
  })
}

/** For a stream that `streamInfo` has found, which is what keeps mqdesk's own streams out. */
export const listAllConsumers = (stream: string) =>
  Effect.map(listPages<ConsumerPage>("consumer.list", `CONSUMER.LIST.${stream}`), (pages) => ({
    answering: pages.flatMap(({ consumers }) => consumers ?? []).filter(({ name }) => name !== ""),
    silent: pages.flatMap(silentIn),
  }))

/** Only those that gave their figures. */
export const listConsumers = (stream: string) =>
  Effect.map(listAllConsumers(stream), ({ answering }) => answering)

const consumersOf = (stream: string) => Effect.andThen(streamInfo(stream), listConsumers(stream))

/** An unknown consumer is an error with near names. */
export const consumerInfo = (stream: string, consumer: string) =>
  orIfNotFound(
    Nats.use((nats) =>
      nats.request("consumer.info", ({ manager }) => manager.consumers.info(stream, consumer)),
    ),
    Effect.flatMap(consumersOf(stream), (all) => unknownConsumer(consumer, all)),
  )

/** Empty for a consumer that takes the whole stream. */
export const filtersOf = ({ config }: Pick<ConsumerInfo, "config">) =>
  config.filter_subjects ?? (config.filter_subject ? [config.filter_subject] : [])

/** Go's zero time stands for "never". */
export const timeOrNull = (time: unknown): string | null =>
  typeof time === "string" && !time.startsWith("0001") ? time : null
