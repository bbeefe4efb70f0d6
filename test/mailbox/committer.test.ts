import { expect, it } from "@effect/vitest"
import { Effect, Fiber } from "effect"
import { TestClock } from "effect/testing"
import { makeCommitter } from "../../src/plugins/mailbox/store/jetstream/committer.ts"
import { begin } from "../support/effects.ts"

/** A server that accepts every batch, since the fault under test is in the committer itself. */
const jetStream = { attempt: () => Effect.succeed({ seq: 7 }) }
const message = { subject: "a", data: new Uint8Array(1) }

it.effect("a defect in the committer fails its waiting callers, and the next write works", () =>
  Effect.gen(function* () {
    const write = yield* makeCommitter(jetStream)
    const writes = [
      yield* begin(write([message, message], false)),
      yield* begin(write([message, { subject: "without data" }], false)),
    ]
    for (const fiber of writes) expect((yield* Effect.flip(Fiber.join(fiber)))._tag).toBe("StoreError")
    const next = yield* begin(write([message, message], false))
    yield* TestClock.adjust("1 second")
    expect(yield* Fiber.join(next)).toBe(7)
  }),
)
