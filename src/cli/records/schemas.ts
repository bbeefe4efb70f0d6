import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import * as Schema from "effect/Schema"
import { decodeGroup } from "../../store/AuditStore.ts"
import { textCodec } from "../../store/Buckets.ts"
import { declaredBuckets } from "../buckets.ts"
import type { Plugins } from "../plugins.ts"

/** The audit log is one table in SQLite, and a stream for each lane in JetStream. */
export const auditParts = new Set([
  "audit",
  "audit_read",
  "audit_write",
  "audit_administrator",
  "audit_management",
])

export type IsReadable = (bucket: string, text: unknown) => boolean

/** A bucket that no plugin declares need only hold JSON. */
export const makeIsReadable = Effect.fnUntraced(function* (plugins: Plugins) {
  const loading = declaredBuckets(plugins).map(
    async ([name, { schema }]) => [name, textCodec(await schema())] as const,
  )
  const codecs = new Map(yield* Effect.promise(() => Promise.all(loading)))
  const anyJson = textCodec(Schema.Json)
  const isReadable: IsReadable = (bucket, text) => {
    if (!auditParts.has(bucket))
      return Result.isSuccess(Result.try(() => (codecs.get(bucket) ?? anyJson).decode(text)))
    let isWhole = true
    decodeGroup(text, () => (isWhole = false))
    return isWhole
  }
  return isReadable
})
