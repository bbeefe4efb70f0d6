// Loads the optional embedding model.
import { createRequire } from "node:module"
import { join } from "node:path"
import * as Effect from "effect/Effect"
import { StartupError } from "../../../lib/StartupError.ts"
import { type MailboxError, mailboxError } from "../MailboxError.ts"

/** Gives a vector of length 1. */
export type Embed = (text: string) => Effect.Effect<Float32Array, MailboxError>

/** The part that we use of a package that may be absent. */
interface Transformers {
  pipeline(
    task: "feature-extraction",
    model: string,
    options: { dtype: "q8"; cache_dir: string },
  ): Promise<{
    (text: string, options: { pooling: "mean"; normalize: true }): Promise<{ data: Float32Array }>
    dispose(): Promise<void>
  }>
}

const packageName = "@huggingface/transformers"
const firstLine = (cause: unknown) => String(cause instanceof Error ? cause.message : cause).split("\n")[0]

export const loadModel = Effect.fnUntraced(function* (model: string, dataFolder: string) {
  const transformers = yield* Effect.try({
    // Unlike `import`, this also looks in NODE_PATH, so the package can live outside the installation.
    try: (): Transformers => createRequire(import.meta.url)(packageName),
    catch: (cause) =>
      new StartupError({
        message: `mailbox.embedding_model needs the package ${packageName} (${firstLine(cause)}). Install it, or remove the setting.`,
      }),
  })
  const extract = yield* Effect.tryPromise({
    try: () =>
      transformers.pipeline("feature-extraction", model, {
        dtype: "q8",
        cache_dir: join(dataFolder, "models"),
      }),
    catch: (cause) =>
      new StartupError({
        message: `cannot load the embedding model ${model} (${firstLine(cause)}). Check mailbox.embedding_model, or remove it.`,
      }),
  })
  yield* Effect.addFinalizer(() => Effect.promise(() => extract.dispose()))
  const embed: Embed = (text) =>
    Effect.tryPromise({
      try: async () => (await extract(text, { pooling: "mean", normalize: true })).data,
      catch: (cause) =>
        mailboxError(
          "unavailable",
          `the embedding model failed: ${firstLine(cause)}`,
          "Retry, or search with tag:NAME.",
        ),
    }).pipe(Effect.uninterruptible)
  return embed
})
