// How offsets, times and resource addresses appear in results.
import * as Schema from "effect/Schema"

/** An integer; past 2^53, its decimal text, since JSON readers would round it. */
export const Offset = Schema.Union([Schema.Int, Schema.String])

export const offset = (value: bigint): number | string =>
  Number.isSafeInteger(Number(value)) ? Number(value) : String(value)

export const Time = Schema.NullOr(Schema.String)

export const time = (epochMs: number | null): string | null =>
  epochMs === null ? null : new Date(epochMs).toISOString()

export const sum = (values: ReadonlyArray<number>): number =>
  values.reduce((total, value) => total + value, 0)

export const resourceUri = (cluster: string, ...path: ReadonlyArray<string>): string =>
  `rocketmq://clusters/${[cluster, ...path].map((segment) => encodeURIComponent(segment.toWellFormed())).join("/")}`

export const lagUri = (cluster: string, group: string, topic: string): string =>
  `${resourceUri(cluster, "consumer-groups", group, "lag")}?topic=${encodeURIComponent(topic.toWellFormed())}`
