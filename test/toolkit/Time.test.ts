import { Schema } from "effect"
import fc from "fast-check"
import { expect, it } from "vitest"
import * as Time from "../../src/toolkit/Time.ts"

const instants = fc.integer({ min: 0, max: Date.UTC(9000, 0) })
const anyOptions = fc.record({ unixSeconds: fc.boolean(), assumeUtc: fc.boolean() })
const check = (...property) => fc.assert(fc.property(...property), { seed: 1 })
const twoDigits = (number) => String(number).padStart(2, "0")

it("an RFC 3339 time means the same instant in any zone, spelling and options", () =>
  check(
    instants,
    fc.integer({ min: -14 * 60, max: 14 * 60 }),
    fc.constantFrom("T", "t", " "),
    anyOptions,
    (millis, minutes, separator, options) => {
      const size = Math.abs(minutes)
      const zone = `${minutes < 0 ? "-" : "+"}${twoDigits(Math.floor(size / 60))}:${twoDigits(size % 60)}`
      const write = (time, end) => new Date(time).toISOString().replace("T", separator).replace("Z", end)
      for (const text of [write(millis + minutes * 60_000, zone), write(millis, "Z"), write(millis, "z")])
        expect(Time.parse(text, options), text).toBe(millis)
    },
  ))

it("a time without a zone is UTC where that is allowed, and refused elsewhere", () =>
  check(instants, (millis) => {
    const text = new Date(millis).toISOString().slice(0, -1)
    expect([Time.parse(text, { assumeUtc: true }), Time.parse(text)]).toEqual([millis, undefined])
  }))

it("Unix seconds are read where they are allowed, and milliseconds never", () =>
  check(fc.integer({ min: 1e9, max: 99_999_999_999 }), (seconds) => {
    expect(Time.parse(String(seconds), { unixSeconds: true })).toBe(seconds * 1000)
    expect(Time.parse(String(seconds * 1000), { unixSeconds: true })).toBeUndefined()
    expect(Time.parse(String(seconds))).toBeUndefined()
  }))

it("with assumeUtc, a date or a time in numbers or words means what it does to Effect's own schema", () => {
  const decode = Schema.decodeUnknownSync(Schema.DateTimeUtcFromString)
  const lengths = fc.constantFrom(4, 7, 10, 16, 19, 23, 24)
  const texts = fc.oneof(
    fc.tuple(instants, lengths).map(([millis, length]) => new Date(millis).toISOString().slice(0, length)),
    instants.map((millis) => new Date(millis).toUTCString()),
  )
  check(texts, (text) => {
    expect(Time.parse(text, { assumeUtc: true })).toBe(decode(text).epochMilliseconds)
  })
})

it.each(["5", "order 12", "order 2012", "2026-02-30T12:00:00Z", "2026-04-31"])(
  "%j is never a time",
  (text) => {
    expect([Time.parse(text), Time.parse(text, { assumeUtc: true })]).toEqual([undefined, undefined])
  },
)

it.each(["", "tomorrow", "in 5", "2026-07-28", "2026-13-01T00:00:00Z"])(
  "an argument refuses %j, with an example",
  (text) => {
    expect(() => Schema.decodeUnknownSync(Time.argument())(text)).toThrow("such as 2026-07-28T12:00:00Z")
  },
)
