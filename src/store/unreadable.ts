// A stored record that breaks its schema affects only itself.
import * as Effect from "effect/Effect"
import { BoundedMap } from "../lib/BoundedMap.ts"

/** Where a record is: a bucket and a key, or a part of the audit log and a position in it. */
export interface Place {
  readonly bucket: string
  readonly key: string
}

/** Logs that a record can't be read. It never quotes the record, which may hold a secret. */
export type Report = (place: Place) => void

export const describePlace = ({ bucket, key }: Place): string =>
  `the record ${JSON.stringify(key)} in ${bucket}`

/** Each record is logged once, however often it is read. */
export const makeReport = Effect.map(Effect.context<never>(), (services): Report => {
  const logged = new BoundedMap<string, true>(10_000)
  return (place) => {
    const record = describePlace(place)
    if (logged.has(record)) return
    logged.set(record, true)
    Effect.runForkWith(services)(Effect.logError(`${record} can't be read; mqdesk doctor says what to do`))
  }
})
