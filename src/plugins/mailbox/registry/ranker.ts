// Orders agents for a query in prose, by whichever ranking the settings choose.
import * as Effect from "effect/Effect"
import { Settings } from "../../../toolkit/core.ts"
import { makeBm25 } from "./bm25.ts"
import { loadModel } from "./model.ts"
import { makeSemantic } from "./semantic.ts"

/** Unrelated texts score below this. */
const minSimilarity = 0.2
/** Shared words count a little too, since a model knows neither every name nor every language. */
const wordsWeight = 0.1

export const makeRanker = Effect.fnUntraced(function* (model: string | undefined) {
  const { data_dir } = yield* Settings
  const bm25 = makeBm25()
  const semantic =
    model === undefined ? undefined : yield* makeSemantic(model, yield* loadModel(model, data_dir))

  return {
    /** Undefined removes the agent. */
    update: (name: string, readText: (() => string) | undefined) => {
      bm25.update(name, readText)
      semantic?.update(name, readText)
    },
    rank: Effect.fnUntraced(function* (query: string) {
      const words = yield* bm25.scores(query)
      const similarities = semantic && (yield* semantic.similarities(query))
      if (similarities === undefined) return { ranking: "bm25" as const, names: [...words.keys()] }
      const [best = 1] = words.values()
      const names = similarities
        .filter(({ name, similarity }) => similarity >= minSimilarity || words.has(name))
        .map(({ name, similarity }) => ({
          name,
          score: similarity + (wordsWeight * (words.get(name) ?? 0)) / best,
        }))
        .toSorted((a, b) => b.score - a.score)
        .map(({ name }) => name)
      return { ranking: "semantic" as const, names }
    }),
  }
})
