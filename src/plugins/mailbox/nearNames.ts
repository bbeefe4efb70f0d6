// The mailbox names that a missing one may be a slip for, without listing or comparing all of them each time.
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Semaphore from "effect/Semaphore"
import { BoundedMap } from "../../lib/BoundedMap.ts"
import { forEachInTurns, searchSorted, sortInTurns } from "./lists.ts"
import { MailStore } from "./store/MailStore.ts"

/** Up to this many names are listed afresh each time, and all compared. */
const maxListedEachTime = 200
const keptForMs = 60_000
const neighboursEachSide = 50

const reverse = (name: string) => name.split("").toReversed().join("")

const neighbours = (sorted: ReadonlyArray<string>, name: string) => {
  const at = searchSorted(sorted, (each) => each < name)
  return sorted.slice(Math.max(0, at - neighboursEachSide), at + neighboursEachSide)
}

export const makeNearNames = Effect.gen(function* () {
  const store = yield* MailStore
  const lock = yield* Semaphore.make(1)
  const created = new BoundedMap<string, void>(maxListedEachTime)
  let kept: { names: ReadonlyArray<string>; reversed: ReadonlyArray<string>; until: number } | undefined

  const list = Effect.gen(function* () {
    const now = yield* Clock.currentTimeMillis
    if (kept !== undefined && now < kept.until) return kept
    const names = yield* store.names
    const reversed: Array<string> = []
    if (names.length <= maxListedEachTime) return { names, reversed }
    yield* forEachInTurns(names, 5000, (name) => reversed.push(reverse(name)))
    return (kept = { names, reversed: yield* sortInTurns(reversed), until: now + keptForMs })
  }).pipe(lock.withPermits(1))

  return {
    /** Makes a new mailbox a candidate before the next listing. */
    add: (name: string) => void created.set(name),
    /** A slip leaves a name's start or its end whole. Some of the candidates may no longer exist. */
    candidatesFor: (name: string) =>
      Effect.map(list, ({ names, reversed }): ReadonlyArray<string> => {
        if (reversed.length === 0) return names
        const sameEnd = neighbours(reversed, reverse(name)).map(reverse)
        return [...new Set([...neighbours(names, name), ...sameEnd, ...created.keys()])]
      }),
  }
})
