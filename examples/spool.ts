// mqdesk with one more tool, which counts the files that wait in a spool folder.
import { readdir } from "node:fs/promises"
import { join } from "node:path"
import { Config, Context, Data, Effect, Layer, Schema } from "effect"
import { Catalog, Field, runMain, Tool, ToolError, Toolset } from "mqdesk"

class Unreadable extends Data.TaggedError("Unreadable")<{ queue: string }> {}

class Spool extends Context.Service<Spool>()("Spool", {
  make: Effect.gen(function* () {
    const root = yield* Config.String("SPOOL_DIR")
    const files = (queue: string) =>
      Effect.tryPromise({ try: () => readdir(join(root, queue)), catch: () => new Unreadable({ queue }) })
    return { files }
  }),
}) {
  static readonly layer = Layer.effect(Spool, Spool.make)
}

const toToolError = ({ queue }: Unreadable) =>
  new ToolError({ code: "not_found", message: `the spool has no readable queue ${queue}` })

const depth = Tool.make({
  name: "spool_depth",
  description: "Counts the files that wait in one queue of the spool.",
  scope: "monitoring",
  access: "read",
  input: Schema.Struct({
    queue: Field.required(Schema.String.check(Schema.isPattern(/^[\w-]+$/)), "The queue's folder name."),
  }),
  output: Schema.Struct({ waiting: Schema.Int }),
  handler: ({ queue }) =>
    Spool.use((spool) => spool.files(queue)).pipe(
      Effect.map((files) => ({ waiting: files.length })),
      Effect.mapError(toToolError),
    ),
})

const toolset = Toolset.make({ name: "spool", description: "A folder of queues.", tools: [depth] })

runMain(Catalog.add(toolset).pipe(Layer.provide(Spool.layer)))
