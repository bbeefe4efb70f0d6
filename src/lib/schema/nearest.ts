import { distance } from "fastest-levenshtein"

const maxComparedLength = 256

/** The known names that `name` is most likely a slip for, best first. */
export const nearest = (name: string, known: Iterable<string>, limit = 3): Array<string> => {
  const wanted = name.slice(0, maxComparedLength).toLowerCase()
  const tolerance = Math.max(2, Math.floor(wanted.length / 3))
  const matches: Array<{ name: string; edits: number }> = []
  for (const candidate of known) {
    const lower = candidate.toLowerCase()
    const overlaps =
      Math.min(wanted.length, lower.length) >= 3 && (lower.includes(wanted) || wanted.includes(lower))
    if (!overlaps && Math.abs(lower.length - wanted.length) > tolerance) continue
    const edits = distance(wanted, lower)
    if (overlaps || edits <= tolerance) matches.push({ name: candidate, edits })
  }
  return matches
    .toSorted((a, b) => a.edits - b.edits || a.name.localeCompare(b.name))
    .slice(0, limit)
    .map((match) => match.name)
}

/** The end of a message about an unknown name, which is empty if none is near. */
export const didYouMean = (name: string, known: Iterable<string>): string => {
  const near = nearest(name, known).map(quote).join(" or ")
  return near && `; did you mean ${near}?`
}

/** Quotes a caller's text for a message, so that it stays one short line. */
export const quote = (text: string): string =>
  JSON.stringify(text.length > 120 ? `${text.slice(0, 120).toWellFormed()}…` : text)
