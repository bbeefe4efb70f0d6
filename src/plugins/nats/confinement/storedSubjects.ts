// Which subjects a stream stores, worked out from its configuration and that of the streams it copies.
import type { StreamConfig, StreamSource } from "@nats-io/jetstream"
import { contains, intersection, overlaps } from "../subjects.ts"

export interface Stored {
  readonly filter: string
  /** The stream may store far less than the filter matches, so an overlap with it proves nothing. */
  readonly isUpperBound: boolean
}

/** A mapping function gives one token, apart from those that split or slice. */
const outputOf = (destination: string): Stored => {
  const tokens = destination.replaceAll(/\{\{.*?\}\}/g, (call) => call.replaceAll(".", "")).split(".")
  const splitAt = tokens.findIndex((token) => /\{\{\s*(split|slice)/i.test(token))
  const filter = (splitAt < 0 ? tokens : [...tokens.slice(0, splitAt), ">"])
    .map((token) => (/\{\{|^\$\d+$/.test(token) ? "*" : token))
    .join(".")
  return { filter, isUpperBound: /^[*>]/.test(filter) }
}

const within = (stored: ReadonlyArray<Stored>, selector: string) =>
  stored.flatMap(({ filter, isUpperBound }) => {
    const part = intersection(filter, selector)
    return part === undefined ? [] : { filter: part, isUpperBound }
  })

export const sourcesOf = (config: StreamConfig): ReadonlyArray<StreamSource> =>
  [config.mirror ?? [], config.sources ?? []].flat()

const copiedFrom = (
  source: StreamSource,
  all: ReadonlyArray<StreamConfig>,
  visited: ReadonlyArray<string>,
): ReadonlyArray<Stored> => {
  const origin = source.external ? undefined : all.find(({ name }) => name === source.name)
  // Streams may copy each other in a circle.
  if (origin && visited.includes(origin.name)) return []
  const offered = origin ? storedSubjects(origin, all, visited) : [{ filter: ">", isUpperBound: true }]
  const selections = source.subject_transforms?.length
    ? source.subject_transforms
    : [{ src: source.filter_subject, dest: "" }]
  return selections.flatMap(({ src, dest }) =>
    dest && dest !== src ? [outputOf(dest)] : within(offered, src || ">"),
  )
}

export const storedSubjects = (
  config: StreamConfig,
  all: ReadonlyArray<StreamConfig>,
  visited: ReadonlyArray<string> = [],
): ReadonlyArray<Stored> => {
  const arriving = [
    ...(config.subjects ?? []).map((filter) => ({ filter, isUpperBound: false })),
    ...sourcesOf(config).flatMap((source) => copiedFrom(source, all, [...visited, config.name])),
  ]
  const { src, dest } = config.subject_transform ?? {}
  if (!dest || dest === src) return arriving
  const selector = src || ">"
  return [
    ...arriving.filter(({ filter }) => !contains(selector, filter)),
    ...(arriving.some(({ filter }) => overlaps(filter, selector)) ? [outputOf(dest)] : []),
  ]
}
