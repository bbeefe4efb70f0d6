import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Schema from "effect/Schema"
import { StartupError } from "../../lib/StartupError.ts"
import { Buckets } from "../../store/Buckets.ts"
import { ownStreams } from "../../store/jetstream/copies.ts"
import { JetStream } from "../../store/jetstream/JetStream.ts"
import { Sqlite } from "../../store/sqlite/Sqlite.ts"
import { describePlace, type Place } from "../../store/unreadable.ts"
import type { Plugins } from "../plugins.ts"
import { auditParts, type IsReadable, makeIsReadable } from "./schemas.ts"

const fromAudit = Effect.fnUntraced(function* ({ bucket, key }: Place, isReadable: IsReadable) {
  if (!/^[1-9]\d{0,14}$/.test(key)) return false
  const position = Number(key)
  const sqlite = Option.getOrUndefined(yield* Effect.serviceOption(Sqlite))
  if (sqlite !== undefined)
    return yield* sqlite.write(() => {
      const row = sqlite.database.prepare("SELECT records FROM audit WHERE id = ?").get(position)
      if (row === undefined || isReadable(bucket, row.records)) return false
      return sqlite.database.prepare("DELETE FROM audit WHERE id = ?").run(position).changes > 0
    })
  const { attempt, manager, nameOf } = Option.getOrThrow(yield* Effect.serviceOption(JetStream))
  return yield* attempt(async () => {
    const message = await manager.streams.getMessage(nameOf(bucket), { seq: position })
    if (message === null || isReadable(bucket, message.string())) return false
    return manager.streams.deleteMessage(nameOf(bucket), position, false)
  })
})

const fromBucket = Effect.fnUntraced(function* ({ bucket: name, key }: Place, isReadable: IsReadable) {
  // Opening a mistyped bucket in JetStream would make it.
  const jetStream = Option.getOrUndefined(yield* Effect.serviceOption(JetStream))
  if (
    jetStream &&
    !(yield* ownStreams(jetStream)).some(({ config }) => config.name === `KV_${jetStream.nameOf(name)}`)
  )
    return false
  const bucket = yield* (yield* Buckets).open<Schema.Json | undefined>(
    name,
    Schema.Json as Schema.Codec<Schema.Json | undefined, unknown>,
    { ifUnreadable: () => undefined },
  )
  const entry = yield* bucket.get(key)
  if (entry === undefined || isReadable(name, JSON.stringify(entry.value))) return false
  return yield* bucket.remove(key, entry.revision)
})

/** Removes a record only if it can't be read. */
export const removeUnreadable = Effect.fnUntraced(function* (plugins: Plugins, place: Place) {
  const remove = auditParts.has(place.bucket) ? fromAudit : fromBucket
  if (!(yield* remove(place, yield* makeIsReadable(plugins))))
    yield* new StartupError({
      message: `${describePlace(place)} is sound or absent. mqdesk doctor names those that can't be read.`,
    })
})
