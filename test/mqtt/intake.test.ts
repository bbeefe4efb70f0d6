import { expect, it } from "@effect/vitest"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import { makeIntake } from "../../src/plugins/mqtt/embedded/intake.ts"

it.live("writes a burst of retained messages in order, and only so many at once", () =>
  Effect.gen(function* () {
    const disk = yield* Deferred.make<void>()
    const begun: Array<string> = []
    const store = ({ topic }) =>
      Effect.andThen(
        Effect.sync(() => begun.push(topic)),
        Deferred.await(disk),
      )
    const intake = makeIntake({ caughtUp: async () => {} }, { store }, { withRoom: (_, write) => write })
    const topics = Array.from({ length: 1000 }, (_, n) => `t/${n}`)
    const keep = (topic: string) => intake.keep({ topic, payload: Buffer.from("x"), qos: 0, retain: true })
    const burst = yield* Effect.forkChild(Effect.forEach(topics, keep, { concurrency: "unbounded" }))
    yield* Effect.promise(() => expect.poll(() => begun.length).toBe(250))
    yield* Deferred.succeed(disk, undefined)
    yield* Fiber.join(burst)
    expect(begun).toEqual(topics)
  }),
)
