// Matches URIs against the part of RFC 6570 that resources use: `{name}` and a final `{?a,b}`.

export type Variables = Readonly<Record<string, string>>

const literal = (text: string) => text.replaceAll(/[.*+?^${}()|[\]\\]/g, String.raw`\$&`)

const decodeAll = (pairs: ReadonlyArray<ReadonlyArray<string>>): Variables | undefined => {
  try {
    return Object.fromEntries(pairs.map((pair) => pair.map(decodeURIComponent)))
  } catch {
    return undefined
  }
}

/** A URI matches only if it gives every variable exactly once and nothing else. */
export const matcher = (template: string): ((uri: string) => Variables | undefined) => {
  const [path = "", queryNames] = template.split(/\{\?([\w,]+)\}$/)
  const wanted = queryNames?.split(",").toSorted() ?? []
  const pieces = path.split(/\{(\w+)\}/)
  const source = pieces.map((piece, index) => (index % 2 === 0 ? literal(piece) : `(?<${piece}>[^/?#]+)`))
  const pattern = new RegExp(`^${source.join("")}$`)

  return (uri) => {
    const mark = wanted.length === 0 ? -1 : uri.indexOf("?")
    const found = pattern.exec(mark < 0 ? uri : uri.slice(0, mark))
    if (found === null) return undefined
    const query =
      mark < 0
        ? []
        : uri
            .slice(mark + 1)
            .split("&")
            .map((pair) => pair.split("="))
    const given = query.map(([name, value, extra]) => (value && extra === undefined ? name : "")).toSorted()
    if (given.length !== wanted.length || given.some((name, index) => name !== wanted[index]))
      return undefined
    return decodeAll([...Object.entries(found.groups ?? {}), ...query])
  }
}
