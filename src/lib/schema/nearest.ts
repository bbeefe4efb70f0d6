import { distance } from "fastest-levenshtein"

const maxComparedLength = 256

/** A guess is only a hint, so the search ends after about this many characters: a few milliseconds. */
const maxWork = 300_000

/** The known names that `name` is most likely a slip for, best first. */
export const nearest = (name: string, known: Iterable<string>, limit = 3): Array<string> => {
  const wanted = name.slice(0, maxComparedLength).toLowerCase()
  const tolerance = Math.max(2, Math.floor(wanted.length / 3))
  let best: Array<Match> = []
  let work = 0
  for (const candidate of known) {
    if (work > maxWork) break
    work += 4 + candidate.length / 16
    const lower = candidate.toLowerCase()
    const overlaps =
      Math.min(wanted.length, lower.length) >= 3 && (lower.includes(wanted) || wanted.includes(lower))
    if (!overlaps && Math.abs(lower.length - wanted.length) > tolerance) continue
    // One name inside the other is as far from it as their lengths are.
    const edits = overlaps ? Math.abs(lower.length - wanted.length) : distance(wanted, lower)
    if (!overlaps) work += lower.length * Math.ceil(wanted.length / 32)
    const last = best[limit - 1]
    const match = { name: candidate, edits }
    if ((overlaps || edits <= tolerance) && (last === undefined || byCloseness(match, last) < 0))
      best = [...best, match].toSorted(byCloseness).slice(0, limit)
  }
  return best.map((match) => match.name)
}

interface Match {
  readonly name: string
  readonly edits: number
}

const byCloseness = (a: Match, b: Match) => a.edits - b.edits || a.name.localeCompare(b.name)

/** The end of a message about an unknown name, which is empty if none is near. */
export const didYouMean = (name: string, known: Iterable<string>): string => {
  const near = nearest(name, known).map(quote).join(" or ")
  return near && `; did you mean ${near}?`
}

/** Quotes a caller's text for a message, so that it stays one short line. */
export const quote = (text: string): string =>
  JSON.stringify(text.length > 120 ? `${text.slice(0, 120).toWellFormed()}…` : text)
