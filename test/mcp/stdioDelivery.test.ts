import { PassThrough } from "node:stream"
import { expect, it } from "@effect/vitest"
import { Effect, Exit, Fiber } from "effect"
import { Stdio } from "../../src/mcp/Stdio.ts"
import { begin } from "../support/effects.ts"

const deliverWhile = (reader) => {
  const output = new PassThrough()
  return Stdio.use((stdio) =>
    Effect.flatMap(begin(stdio.deliver("x".repeat(1_000_000))), (delivery) => {
      reader(output)
      return Effect.map(Fiber.await(delivery), Exit.isSuccess)
    }),
  ).pipe(Effect.provide(Stdio.layer(new PassThrough(), output)))
}

it.live("a long line on stdio is delivered only if its reader takes all of it", () =>
  Effect.gen(function* () {
    expect(yield* deliverWhile((output) => output.resume())).toBe(true)
    expect(yield* deliverWhile((output) => output.destroy(new Error("EPIPE")))).toBe(false)
  }),
)
