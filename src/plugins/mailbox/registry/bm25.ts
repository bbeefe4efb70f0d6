// Ranks by shared words.
import * as Effect from "effect/Effect"
import MiniSearch from "minisearch"
import { stemmer } from "stemmer"

const segmenter = new Intl.Segmenter("zh", { granularity: "word" })
const unspacedScript =
  /[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Thai}\p{sc=Lao}\p{sc=Khmer}\p{sc=Myanmar}]/u
const stopWords = new Set("a an and are can for i in is me of on or that the to who with 的 了 和".split(" "))
const indexedPerYield = 100

// The segmenter is slow and keeps `a.b` and `a_b` whole, so it gets only the scripts that need it.
const wordsIn = (run: string): Array<string> => {
  if (unspacedScript.test(run)) return Array.from(segmenter.segment(run), ({ segment }) => segment)
  const camelCaseParts = run.split(/(?<=\p{Ll})(?=\p{Lu})/u)
  return camelCaseParts.length > 1 ? [run, ...camelCaseParts] : camelCaseParts
}

const tokenize = (text: string) =>
  text
    .normalize("NFKC")
    .match(/[\p{L}\p{M}\p{N}]{1,256}/gu)
    ?.flatMap(wordsIn) ?? []

const processTerm = (word: string) => (stopWords.has(word.toLowerCase()) ? null : stemmer(word.toLowerCase()))

export const makeBm25 = () => {
  const index = new MiniSearch<{ id: string; text: string }>({
    fields: ["text"],
    tokenize,
    processTerm,
    // These scripts have no stemmer, and their compounds start with the shorter word.
    searchOptions: { prefix: (term) => term.length > 1 && unspacedScript.test(term) },
  })
  const pending = new Map<string, string | undefined>()

  /** Yields as it goes, so that indexing a whole registry doesn't hold up other calls. */
  const catchUp = Effect.gen(function* () {
    let count = 0
    for (const [id, text] of pending) {
      pending.delete(id)
      if (index.has(id)) index.discard(id)
      if (text !== undefined) index.add({ id, text })
      if (++count % indexedPerYield === 0) yield* Effect.yieldNow
    }
  })

  return {
    update: (name: string, text: string | undefined) => {
      if (text === undefined && !index.has(name)) pending.delete(name)
      else pending.set(name, text)
    },
    /** Each matching agent's score, best first. */
    scores: (query: string) =>
      Effect.map(catchUp, () => new Map(index.search(query).map(({ id, score }) => [String(id), score]))),
  }
}
