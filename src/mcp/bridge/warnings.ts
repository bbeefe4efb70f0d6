import * as Clock from "effect/Clock"
import * as Console from "effect/Console"
import * as Effect from "effect/Effect"

/** Makes a function that warns on stderr at most once a second, and counts the warnings that it skips. */
export const makeWarn = Effect.map(Clock.Clock, (clock) => {
  let quietUntil = -Infinity
  let skipped = 0
  return (text: string) =>
    Effect.suspend(() => {
      const now = clock.currentTimeMillisUnsafe()
      if (now < quietUntil) {
        skipped++
        return Effect.void
      }
      const suffix = skipped === 0 ? "" : ` (and ${skipped} more warnings)`
      quietUntil = now + 1000
      skipped = 0
      const oneLine = text.slice(0, 1000).replaceAll(/\p{Cc}+/gu, " ")
      return Console.error(`mqdesk bridge: ${oneLine}${suffix}`)
    })
})
