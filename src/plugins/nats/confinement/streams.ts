// Streams and consumers as one caller sees them. To a confined key, those of others are not there.
import type { ConsumerInfo, StreamConfig, StreamInfo } from "@nats-io/jetstream"
import * as Effect from "effect/Effect"
import type { Caller } from "../../../toolkit/Caller.ts"
import { byCodePoint } from "../../../toolkit/Paging.ts"
import { ToolError } from "../../../toolkit/ToolError.ts"
import { listPages } from "../apiRequest.ts"
import { forEachSubject } from "../forEachSubject.ts"
import {
  consumerInfo,
  filtersOf,
  listAllConsumers,
  listConsumers,
  orIfNotFound,
  streamInfo,
  streamNames,
  unknownConsumer,
  unknownStream,
} from "../lookup.ts"
import { allowedParts, mayUse } from "../namespace.ts"
import { Nats } from "../Nats.ts"
import { storedMessage } from "../storedMessages.ts"
import { contains, isOwnStream } from "../subjects.ts"
import { sourcesOf, storedSubjects } from "./storedSubjects.ts"

export interface StreamView extends StreamInfo {
  /** The stream also holds subjects that the caller may not use, and its figures leave those out. */
  readonly isShared?: boolean
  /** It is too large to search, so it is taken as shared. Its counts may include others', and must not be shown. */
  readonly isUnsearched?: boolean
}

/** A stream with more subjects takes too long to search in every call, so the result is kept for a while. */
const maxSubjectsSearchedEachCall = 10_000
const searchKeptMs = 600_000
/** One reply's worth. The server sorts all subjects again for each further reply, so a million take 15 seconds. */
const maxSubjectsSearched = 100_000

export const unsearchedWarning =
  "This stream has over 100,000 subjects, too many to check that all are this key's. So its counts are withheld, and so is any consumer without a filter within the key's subjects."

interface StreamPage {
  readonly streams: ReadonlyArray<StreamInfo> | null
  readonly missing?: ReadonlyArray<string>
}

/** A missing stream may still be listed with its configuration. Without that, nothing tells whose it is. */
const configsIn = (pages: ReadonlyArray<StreamPage>) => {
  const configs = pages
    .flatMap(({ streams }) => streams ?? [])
    .flatMap(({ config }) => (isOwnStream(config.name) ? [] : config))
  const known = new Set(configs.map(({ name }) => name))
  const missing = pages.flatMap((page) => page.missing ?? [])
  return { configs, isPartial: missing.some((name) => !known.has(name) && !isOwnStream(name)) }
}

const listConfigs = Nats.use((nats) => {
  const load = listPages<StreamPage>("stream.list", "STREAM.LIST").pipe(
    Effect.map(configsIn),
    Effect.provideService(Nats, nats),
  )
  return Effect.map(nats.cache.get("configs", 1000, load), ({ value }) => value)
})

const allConfigs = Effect.map(listConfigs, ({ configs }) => configs)

export const lastMessageOn = (stream: string, filters: ReadonlyArray<string>) =>
  Effect.map(
    Effect.forEach(filters, (last_by_subj) => storedMessage(stream, { last_by_subj }), { concurrency: 8 }),
    (found) => found.filter((message) => message !== null).toSorted((a, b) => b.seq - a.seq)[0],
  )

/** Whether all, some or none of what a stream stores is the caller's. */
export const shareOf = Effect.fnUntraced(function* (caller: Caller, config: StreamConfig) {
  const stored = storedSubjects(config, sourcesOf(config).length > 0 ? yield* allConfigs : [])
  if (stored.length > 0 && stored.every(({ filter }) => mayUse(caller, filter))) return "all"
  const partsOf = (entries: typeof stored) =>
    allowedParts(
      caller,
      entries.map(({ filter }) => filter),
    )
  if (partsOf(stored.filter(({ isUpperBound }) => !isUpperBound)).length > 0) return "some"
  const message = yield* orIfNotFound(lastMessageOn(config.name, partsOf(stored)), Effect.undefined)
  return message === undefined ? "none" : "some"
})

/** A stream whose share can't be read is left out, since it may be another's. */
const visibleAmong = Effect.fnUntraced(function* (caller: Caller, configs: ReadonlyArray<StreamConfig>) {
  const shares = yield* Effect.forEach(
    configs,
    (config) => Effect.orElseSucceed(shareOf(caller, config), () => "unknown" as const),
    { concurrency: 8 },
  )
  const visible = configs.filter((_, index) => shares[index] === "all" || shares[index] === "some")
  return {
    names: visible.map(({ name }) => name).toSorted(byCodePoint),
    isPartial: shares.includes("unknown"),
  }
})

const partialList =
  "This list may be partial: a stream did not answer, so whether this key may use it is unknown."

export const streamNamesFor = Effect.fnUntraced(function* (caller: Caller) {
  if (caller.allow === undefined) return { names: yield* streamNames, warning: undefined }
  const listed = yield* listConfigs
  const { names, isPartial } = yield* visibleAmong(caller, listed.configs)
  return { names, warning: isPartial || listed.isPartial ? partialList : undefined }
})

/** In a shared stream, a consumer is the caller's only if it can get nothing of others'. */
const isVisible = (
  caller: Caller,
  { isShared }: Pick<StreamView, "isShared">,
  consumer: Pick<ConsumerInfo, "config">,
) => {
  const filters = filtersOf(consumer)
  return !isShared || (filters.length > 0 && filters.every((filter) => mayUse(caller, filter)))
}

export const consumersFor = (caller: Caller, stream: Pick<StreamView, "config" | "isShared">) =>
  Effect.map(listConsumers(stream.config.name), (all) =>
    all.filter((consumer) => isVisible(caller, stream, consumer)),
  )

/** In a shared stream, a silent consumer whose filters are unknown may be another's, so it is left out. */
export const allConsumersFor = (caller: Caller, name: string, isShared = false) =>
  Effect.map(listAllConsumers(name), ({ answering, silent }) => ({
    answering: answering.filter((consumer) => isVisible(caller, { isShared }, consumer)),
    silent: silent.filter(({ config }) => (config ? isVisible(caller, { isShared }, { config }) : !isShared)),
  }))

export const consumerFor = (caller: Caller, stream: StreamView, name: string) => {
  const found = consumerInfo(stream.config.name, name)
  if (caller.allow === undefined) return found
  const unknown = consumersFor(caller, stream).pipe(
    Effect.flatMap((all) => unknownConsumer(name, all)),
    Effect.mapError((error) =>
      stream.isUnsearched && error.code === "not_found"
        ? new ToolError({ code: error.code, message: error.message, suggestions: [unsearchedWarning] })
        : error,
    ),
  )
  return Effect.flatMap(orIfNotFound(found, Effect.undefined), (consumer) =>
    consumer && isVisible(caller, stream, consumer) ? Effect.succeed(consumer) : unknown,
  )
}

const narrowConfig = Effect.fnUntraced(function* (caller: Caller, config: StreamConfig) {
  const { mirror: _, ...rest } = config
  const copied = sourcesOf(config)
  const all = copied.length > 0 ? yield* allConfigs : []
  const origins = all.filter(({ name }) => copied.some((source) => source.name === name))
  const { names: visibleOrigins } = yield* visibleAmong(caller, origins)
  const sources = copied.filter(({ name, external }) => !external && visibleOrigins.includes(name))
  // Where the way in is hidden, the stored subjects say what the stream holds for the caller.
  const isIndirect = sources.length < copied.length || config.subject_transform !== undefined
  const stored = isIndirect ? storedSubjects(config, all).map(({ filter }) => filter) : []
  return { ...rest, sources, subjects: [...allowedParts(caller, [...(config.subjects ?? []), ...stored])] }
})

const countOwn = Effect.fnUntraced(function* (
  caller: Caller,
  stream: string,
  filters: ReadonlyArray<string>,
) {
  const own = { messages: 0, num_subjects: 0 }
  for (const filter of filters)
    yield* forEachSubject(stream, filter, (subject, messageCount) => {
      // Filters may overlap, so a subject counts under the first that matches it.
      if (!mayUse(caller, subject) || filters.find((each) => contains(each, subject)) !== filter) return
      own.messages += messageCount
      own.num_subjects++
    })
  return own
})

const narrowState = Effect.fnUntraced(function* (
  caller: Caller,
  { config, state }: StreamInfo,
  isUnsearched: boolean,
) {
  const filters = allowedParts(caller, [">"])
  const [own, last, consumers] = yield* Effect.all(
    [
      isUnsearched ? Effect.undefined : countOwn(caller, config.name, filters),
      lastMessageOn(config.name, filters),
      allConsumersFor(caller, config.name, true),
    ],
    { concurrency: 3 },
  )
  return {
    ...state,
    ...own,
    consumer_count: consumers.answering.length + consumers.silent.length,
    last_seq: last?.seq ?? 0,
    last_ts: last?.timestamp ?? "0001-01-01T00:00:00Z",
  }
})

const searchForOthers = Effect.fnUntraced(function* (caller: Caller, stream: string) {
  let holdsOthers = false
  yield* forEachSubject(stream, ">", (subject) => (holdsOthers ||= !mayUse(caller, subject)))
  return holdsOthers
})

/** Such messages date from before the stream's configuration changed. */
const holdsOthersMessages = Effect.fnUntraced(function* (
  caller: Caller,
  { config, created, state }: StreamInfo,
) {
  const subjects = state.num_subjects ?? 0
  if (state.messages === 0 || mayUse(caller, ">")) return false
  const search = searchForOthers(caller, config.name)
  if (subjects <= maxSubjectsSearchedEachCall) return yield* search
  const nats = yield* Nats
  const key = JSON.stringify(["others", created, config, allowedParts(caller, [">"])])
  return (yield* nats.cache.get(key, searchKeptMs, Effect.provideService(search, Nats, nats))).value
})

const narrowStream = Effect.fnUntraced(function* (caller: Caller, info: StreamInfo) {
  const share = yield* shareOf(caller, info.config)
  if (share === "none") return undefined
  const isUnsearched =
    share === "all" && (info.state.num_subjects ?? 0) > maxSubjectsSearched && !mayUse(caller, ">")
  const isShared = share === "some" || isUnsearched || (yield* holdsOthersMessages(caller, info))
  const config = yield* narrowConfig(caller, info.config)
  const state = isShared ? yield* narrowState(caller, info, isUnsearched) : info.state
  return { ...info, config, state, isShared, isUnsearched }
})

/** An unknown stream is an error with near names. */
export const streamFor = Effect.fnUntraced(function* (caller: Caller, name: string) {
  const found = streamInfo(name)
  const view: StreamView | undefined =
    caller.allow === undefined
      ? yield* found
      : yield* orIfNotFound(
          Effect.flatMap(found, (info) => narrowStream(caller, info)),
          Effect.undefined,
        )
  return view ?? (yield* unknownStream(name, (yield* streamNamesFor(caller)).names))
})
