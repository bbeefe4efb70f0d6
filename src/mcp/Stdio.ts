import type { Readable, Writable } from "node:stream"
import * as Context from "effect/Context"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import * as Layer from "effect/Layer"
import { type Line, lineSplitter } from "./lines.ts"

/** Waits for a stream's next chunk, or returns undefined at its end. Nothing is read ahead of the caller. */
export const nextChunk = <A>(stream: Readable): Effect.Effect<A | undefined> =>
  Effect.callback((resume) => {
    const stopListening = () => void stream.off("readable", tryRead).off("end", tryRead).off("close", tryRead)
    const tryRead = () => {
      const chunk: A | null = stream.read()
      if (chunk === null && !stream.readableEnded && !stream.destroyed) return
      stopListening()
      resume(Effect.succeed(chunk ?? undefined))
    }
    stream.on("readable", tryRead).on("end", tryRead).on("close", tryRead)
    tryRead()
    return Effect.sync(stopListening)
  })

const readLines = Effect.fnUntraced(function* <R>(
  input: Readable,
  maxBytes: number,
  handle: (line: Line) => Effect.Effect<void, never, R>,
) {
  const split = lineSplitter(maxBytes)
  while (true) {
    const chunk = yield* nextChunk<Buffer>(input)
    for (const line of split(chunk)) yield* handle(line)
    if (chunk === undefined) return
  }
})

const writeLine = (output: Writable, drained: Latch.Latch, line: string): Effect.Effect<void> =>
  Effect.suspend(() => {
    if (output.writableNeedDrain) return Effect.andThen(drained.await, writeLine(output, drained, line))
    // Corking sends all the lines of one turn of the event loop in one system call.
    if (output.writableCorked === 0) {
      output.cork()
      setImmediate(() => output.uncork())
    }
    if (!output.write(`${line}\n`)) drained.closeUnsafe()
    return Effect.void
  })

/** Only a line that overfills the output is waited for. If it is cut off, the writer is interrupted. */
const untilSent = (output: Writable): Effect.Effect<void> =>
  Effect.callback((resume) => {
    if (output.writableNeedDrain) output.write("", (error) => resume(error ? Effect.interrupt : Effect.void))
    else resume(Effect.void)
  })

const make = Effect.fnUntraced(function* (input: Readable, output: Writable) {
  const drained = yield* Latch.make(true)
  const outputClosed = yield* Deferred.make<void>()
  output.on("drain", () => drained.openUnsafe())
  output.on("error", () => Deferred.doneUnsafe(outputClosed, Effect.void))
  // An input that fails is treated as one that has ended.
  input.on("error", () => {})
  yield* Effect.addFinalizer(() => Effect.sync(() => input.destroy()))

  return {
    read: <R>(maxBytes: number, handle: (line: Line) => Effect.Effect<void, never, R>) =>
      readLines(input, maxBytes, handle),
    write: (line: string) => writeLine(output, drained, line),
    deliver: (line: string) => Effect.andThen(writeLine(output, drained, line), untilSent(output)),
    flush: Effect.callback<void>((resume) => void output.write("", () => resume(Effect.void))),
    outputClosed: Deferred.await(outputClosed),
  }
})

/** Newline-delimited JSON-RPC on a pair of streams. */
export class Stdio extends Context.Service<
  Stdio,
  {
    /** Handles each line in turn, until the input ends. */
    readonly read: <R>(
      maxBytes: number,
      handle: (line: Line) => Effect.Effect<void, never, R>,
    ) => Effect.Effect<void, never, R>
    /** Waits while the output is full, so that a slow reader holds up writers instead of filling memory. */
    readonly write: (line: string) => Effect.Effect<void>
    /** Like `write`, but a long line must have left the process for it to succeed. */
    readonly deliver: (line: string) => Effect.Effect<void>
    /** Waits until everything written has left the process. */
    readonly flush: Effect.Effect<void>
    /** Completes when the reader has gone. */
    readonly outputClosed: Effect.Effect<void>
  }
>()("mqdesk/wire/Stdio") {
  static readonly layer = (input: Readable, output: Writable) => Layer.effect(Stdio, make(input, output))
}
