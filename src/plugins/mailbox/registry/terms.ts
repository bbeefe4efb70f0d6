// Turns text into the terms that search compares.
import { stemmer } from "stemmer"

const segmenter = new Intl.Segmenter("zh", { granularity: "word" })
const unspacedScript =
  /[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Thai}\p{sc=Lao}\p{sc=Khmer}\p{sc=Myanmar}]/u
const stopWords = new Set("a an and are can for i in is me of on or that the to who with 的 了 和".split(" "))
/** Normalizing can make a text 18 times as long. */
const maxNormalizedLength = 16_384

// The segmenter is slow and keeps `a.b` and `a_b` whole, so it gets only the scripts that need it.
const wordsIn = (run: string): Array<string> => {
  if (unspacedScript.test(run)) return Array.from(segmenter.segment(run), ({ segment }) => segment)
  const camelCaseParts = run.split(/(?<=\p{Ll})(?=\p{Lu})/u)
  return camelCaseParts.length > 1 ? [run, ...camelCaseParts] : camelCaseParts
}

export const termsOf = (text: string): Array<string> =>
  (
    text
      .normalize("NFKC")
      .slice(0, maxNormalizedLength)
      .match(/[\p{L}\p{M}\p{N}]{1,256}/gu) ?? []
  )
    .flatMap(wordsIn)
    .map((word) => word.toLowerCase())
    .filter((word) => !stopWords.has(word))
    .map(stemmer)

/** Unspaced scripts have no stemmer, and their compounds start with the shorter word, so that finds them too. */
export const startsOf = (term: string): Array<string> =>
  term.length > 2 && unspacedScript.test(term)
    ? Array.from({ length: Math.min(term.length - 2, 8) }, (_, extra) => term.slice(0, 2 + extra))
    : []
