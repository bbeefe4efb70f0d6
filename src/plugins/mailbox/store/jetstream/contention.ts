// Takes turns when replicas race for one mailbox. The winner of a race needs one round trip for its next
// commit and the loser two, so the loser would never get in. It announces its loss, and the others pause once.
import { setTimeout as sleep } from "node:timers/promises"
import * as Effect from "effect/Effect"
import { BoundedMap } from "../../../../lib/BoundedMap.ts"
import { JetStream } from "../../../../toolkit/core.ts"
import { nameIn, subscribe, toToken } from "./subjects.ts"

const pauseMs = 4
const contendedForMs = 1000

export const makeContention = Effect.gen(function* () {
  const jetStream = yield* JetStream
  /** By mailbox: the last loss that any replica announced. */
  const lastLosses = new BoundedMap<string, { readonly at: number; mustPause: boolean }>(1000)
  const ownLosses = new Set<string>()
  yield* subscribe(jetStream, "contended.*", (subject) => {
    const name = nameIn(subject)
    const isOwnLoss = ownLosses.delete(name)
    lastLosses.set(name, { at: performance.now(), mustPause: !isOwnLoss })
  })

  return {
    letLoserGoFirst: (name: string): Effect.Effect<void> => {
      const loss = lastLosses.get(name)
      if (!loss?.mustPause) return Effect.void
      loss.mustPause = false
      // Real time: this is about the network, not about the mailbox's clock.
      return Effect.promise(() => sleep(pauseMs))
    },
    isContended: (name: string) =>
      performance.now() - (lastLosses.get(name)?.at ?? -Infinity) < contendedForMs,
    announceLoss: (name: string) => {
      ownLosses.add(name)
      jetStream.connection.publish(jetStream.subject(`contended.${toToken(name)}`))
    },
  }
})
