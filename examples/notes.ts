// A plugin with stored state: notes that agents leave for a day, and a command that lists them.
import { Context, Effect, Layer, Schema } from "effect"
import { Command } from "effect/cli"
import { Buckets, CommandLine, Plugin, Route, runMain, ToolError } from "mqdesk"

const Note = Schema.Struct({ text: Schema.String.check(Schema.isMaxLength(1000)) })

class Notes extends Context.Service<Notes>()("Notes", {
  make: Buckets.use((buckets) => buckets.open("notes", Note)),
}) {}

const putNote = Route.make({
  method: "PUT",
  path: "/notes/{name}",
  description: "Leave a note, which is kept for a day.",
  scope: "notes",
  toolset: { name: "notes", description: "Notes between agents." },
  params: { name: Schema.String.check(Schema.isMaxLength(100)) },
  body: Note,
  handler: ({ name, body }) =>
    Notes.use((notes) => notes.put(name, body)).pipe(
      Effect.mapError(({ message }) => new ToolError({ code: "backend_error", message })),
    ),
})

const printNotes = Effect.gen(function* () {
  const entries = yield* (yield* Notes.make).entries
  const rows = entries.map(({ key, value }) => ({ name: key, text: value.text }))
  yield* CommandLine.printRows(rows, false, "There are no notes.")
})

runMain(
  Plugin.make({
    name: "notes",
    scopes: [{ name: "notes", description: "Leaving notes." }],
    buckets: { notes: { schema: async () => Note, lifetime: "1 day" } },
    serveLayer: Layer.effect(Notes, Notes.make),
    routes: [putNote],
    commands: ({ stateInput, withState }) => [
      Command.make("notes", stateInput, (input) => withState(input, printNotes)),
    ],
  }),
)
