import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import * as Schema from "effect/Schema"
import { RevokedKey } from "../../access/revocations.ts"
import { StoredKey } from "../../access/StoredKey.ts"
import { endedSessions } from "../../mcp/Sessions.ts"
import { decodeGroup } from "../../store/AuditStore.ts"
import { textCodec } from "../../store/Buckets.ts"
import type { BucketSchemas } from "../../toolkit/Plugin.ts"
import type { Plugins } from "../plugins.ts"

const core: BucketSchemas = {
  keys: StoredKey,
  revoked_keys: RevokedKey,
  marks: Schema.Boolean,
  oauth_issuers: Schema.String,
  secrets: Schema.Uint8ArrayFromBase64,
  [endedSessions.name]: Schema.Boolean,
}

/** The audit log is one table in SQLite, and a stream for each lane in JetStream. */
export const auditParts = new Set(["audit", "audit_read", "audit_write", "audit_management"])

export type IsReadable = (bucket: string, text: unknown) => boolean

/** A bucket that no plugin declares need only hold JSON. */
export const makeIsReadable = Effect.fnUntraced(function* (plugins: Plugins) {
  const declared = yield* Effect.promise(() =>
    Promise.all(plugins.flatMap(({ buckets }) => buckets?.() ?? [])),
  )
  const codecs = new Map(
    [core, ...declared]
      .flatMap((each) => Object.entries(each))
      .map(([name, schema]) => [name, textCodec(schema)]),
  )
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
