// Times in arguments. Every tool takes RFC 3339; `Options` adds the forms that a broker's own API also takes.
import * as DateTime from "effect/DateTime"
import * as Option from "effect/Option"
import * as Schema from "effect/Schema"
import * as SchemaGetter from "effect/SchemaGetter"

export interface Options {
  /** Also accepts a whole number of seconds since 1970. */
  readonly unixSeconds?: boolean
  /** Also accepts a date alone, a time without a zone, and dates in words. With no zone given, it is UTC. */
  readonly assumeUtc?: boolean
}

const dateTimeWithZone = /^\d{4}-\d\d-\d\d[T ].+(Z|[+-]\d\d:\d\d)$/i
/** Eleven digits at most, so that milliseconds given by mistake are refused. */
const wholeSeconds = /^\d{1,11}$/

/** JavaScript reads "5" as a day in 2001, so a date must have its year, and numbers or a month's name. */
const looseDate =
  /^\d{4}([-/]\d|$)|^(?=.*\b\d{4}\b)(\d\d?\/|.*\b(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec))/i

/** JavaScript also rolls 30 February over into March. */
const hasImpossibleDay = (text: string) => {
  const [, year, month, day] = /^(\d{4})-(\d\d)-(\d\d)/.exec(text)?.map(Number) ?? []
  return (
    year !== undefined && month !== undefined && new Date(Date.UTC(year, month - 1, day)).getUTCDate() !== day
  )
}

/** Gives milliseconds since 1970, or undefined if the text is not a time. The host's zone plays no part. */
export const parse = (text: string, { unixSeconds, assumeUtc }: Options = {}): number | undefined => {
  if (unixSeconds && wholeSeconds.test(text)) return Number(text) * 1000
  if (!(assumeUtc ? looseDate : dateTimeWithZone).test(text.trim()) || hasImpossibleDay(text))
    return undefined
  return Option.getOrUndefined(DateTime.make(text))?.epochMilliseconds
}

/** What to tell a caller whose text `parse` refused. */
export const expected = ({ unixSeconds, assumeUtc }: Options = {}): string =>
  `expected ${unixSeconds ? "Unix seconds or " : ""}a time${assumeUtc ? "" : " with its zone"}, such as 2026-07-28T12:00:00Z`

/** A string argument that decodes to milliseconds since 1970. */
export const argument = (options?: Options) =>
  Schema.String.check(
    Schema.makeFilter((text) => parse(text, options) !== undefined || expected(options)),
  ).pipe(
    Schema.decodeTo(Schema.Finite, {
      decode: SchemaGetter.transform((text: string) => parse(text, options) ?? NaN),
      encode: SchemaGetter.transform((millis: number) => new Date(millis).toISOString()),
    }),
  )
