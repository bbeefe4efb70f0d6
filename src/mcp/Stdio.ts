import type { Readable, Writable } from "node:stream"
import * as Context from "effect/Context"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import * as Layer from "effect/Layer"
import { type Line, lineSplitter } from "./lines.ts"

/** Waits for a stream's next chunk, or gives undefined at its end. Nothing is read ahead of the caller. */
export const nextChunk = <A>(stream: Readable): Effect.Effect<A | undefined> =>
  Effect.callback((resume) => {
    const stopListening = () => void stream.off("readable", look).off("end", look).off("close", look)
    const look = () => {
      const chunk: A | null = stream.read()
      if (chunk === null && !stream.readableEnded && !stream.destroyed) return
      stopListening()
      resume(Effect.succeed(chunk ?? undefined))
    }
    stream.on("readable", look).on("end", look).on("close", look)
    look()
    return Effect.sync(stopListening)
  })

/** Newline-delimited JSON-RPC on a pair of streams. */
export class Stdio extends Context.Service<
  Stdio,
  {
    /** Handles each line in turn, until the input ends. */
    readonly read: <R>(
      mostBytes: number,
      handle: (line: Line) => Effect.Effect<void, never, R>,
    ) => Effect.Effect<void, never, R>
    /** Waits first while the reader is behind, so that a slow one holds up writers rather than fill memory. */
    readonly write: (line: string) => Effect.Effect<void>
    /** Waits until everything written has left the process. */
    readonly flush: Effect.Effect<void>
    /** Completes when the reader has gone. */
    readonly broken: Effect.Effect<void>
  }
>()("mqdesk/wire/Stdio") {
  static readonly layer = (input: Readable, output: Writable) =>
    Layer.effect(
      Stdio,
      Effect.gen(function* () {
        const drained = yield* Latch.make(true)
        const broken = yield* Deferred.make<void>()
        output
          .on("drain", () => drained.openUnsafe())
          .on("error", () => Deferred.doneUnsafe(broken, Effect.void))
        // A failed input ends as a closed one does.
        input.on("error", () => {})
        yield* Effect.addFinalizer(() => Effect.sync(() => input.destroy()))

        const write = (line: string): Effect.Effect<void> =>
          Effect.suspend(() => {
            if (output.writableNeedDrain) return Effect.andThen(drained.await, write(line))
            // The replies of one turn of the event loop leave in one system call.
            if (output.writableCorked === 0) {
              output.cork()
              setImmediate(() => output.uncork())
            }
            if (!output.write(`${line}\n`)) drained.closeUnsafe()
            return Effect.void
          })

        const read = Effect.fnUntraced(function* <R>(
          mostBytes: number,
          handle: (line: Line) => Effect.Effect<void, never, R>,
        ) {
          const split = lineSplitter(mostBytes)
          while (true) {
            const chunk = yield* nextChunk<Buffer>(input)
            for (const line of split(chunk)) yield* handle(line)
            if (chunk === undefined) return
          }
        })

        const flush = Effect.callback<void>((resume) => void output.write("", () => resume(Effect.void)))
        return { read, write, flush, broken: Deferred.await(broken) }
      }),
    )
}
