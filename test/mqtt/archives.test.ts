import { expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import { toAnswer } from "../../src/plugins/mqtt/emqx/answer.ts"
import { unzip, zip } from "../../src/plugins/mqtt/emqx/zip.ts"
import { redactionMarker } from "../../src/toolkit/Redact.ts"

/** From Python's zipfile: a deflated log and a stored one, each with the secret hunter2. */
const archive = Buffer.from(
  "UEsDBBQAAAAIAAAAIQArMvXfIgAAACAAAAAFAAAAYS5sb2crSKzMyU9Msf3PoFCQWFxcnl+UomCroJRRmleSWmSkxAUAUEsDBBQAAAAAAAAAIQC5vinyDwAAAA8AAAAFAAAAYi5sb2d0b2tlbjogaHVudGVyMgpQSwECFAMUAAAACAAAACEAKzL13yIAAAAgAAAABQAAAAAAAAAAAAAAgAEAAAAAYS5sb2dQSwECFAMUAAAAAAAAACEAub4p8g8AAAAPAAAABQAAAAAAAAAAAAAAgAFFAAAAYi5sb2dQSwUGAAAAAAIAAgBmAAAAdwAAAAAA",
  "base64",
)

const answerTo = (bytes) => toAnswer({ status: 200, contentType: "application/x-zip", bytes })
const archiveOf = (bytes) => Effect.promise(() => zip([{ name: Buffer.from("a.log"), modified: 0, bytes }]))

it.effect("redacts the logs in a trace archive, and keeps their other bytes", () =>
  Effect.gen(function* () {
    const { text } = yield* answerTo(archive)
    const entries = yield* Effect.promise(() => unzip(Buffer.from(text, "base64"), 1000))
    expect(entries.map(({ name, bytes }) => [String(name), bytes.toString("latin1")])).toEqual([
      ["a.log", `payload=\u00FF\0 password = "${redactionMarker}"\n`],
      ["b.log", `token: ${redactionMarker}\n`],
    ])
  }),
)

it.effect("refuses an archive that is cut, or unpacks to too much", () =>
  Effect.gen(function* () {
    const problemWith = (bytes) => Effect.map(Effect.flip(answerTo(bytes)), ({ message }) => message)
    expect(yield* problemWith(archive.subarray(0, 100))).toContain("incomplete")
    expect(yield* problemWith(yield* archiveOf(Buffer.alloc(33 * 1024 * 1024)))).toContain("unpacks to over")
  }),
)
