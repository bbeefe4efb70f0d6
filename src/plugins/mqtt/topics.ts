// The topic rules of the tools and of the embedded broker. Each check gives a reason, or nothing if all is well.

const maxStringBytes = 65_535
/** The embedded broker's limit, and the lowest among common brokers. */
const maxLevels = 100
const forbiddenCharacter = /[\p{Control}\p{Surrogate}\p{Noncharacter_Code_Point}]/u
const wildcard = /[+#]/

const controlTopicProblem = "$CONTROL topics administer the broker, and are not allowed"
const sharedPrefixes = new Set(["$share", "$queue"])

/** Brokers drop the connection that sends such a string, along with everything else in flight on it. */
export const stringProblem = (text: string): string | undefined => {
  if (Buffer.byteLength(text) > maxStringBytes) return `must be at most ${maxStringBytes} bytes`
  return forbiddenCharacter.test(text) ? "must not contain control characters or invalid Unicode" : undefined
}

const commonProblem = (text: string, levels: ReadonlyArray<string>) => {
  if (text === "") return "must not be empty"
  if (levels.length > maxLevels) return `must have at most ${maxLevels} levels`
  return levels[0] === "$CONTROL" ? controlTopicProblem : stringProblem(text)
}

const levelsOf = (text: string) => text.split("/", maxLevels + 1)

export const topicProblem = (topic: string): string | undefined => {
  const levels = levelsOf(topic)
  const [first = ""] = levels
  if (wildcard.test(topic)) return "must name one topic, without the wildcards + and #"
  if (first === "$SYS" || sharedPrefixes.has(first)) return `${first} topics are reserved for the broker`
  return commonProblem(topic, levels)
}

export const filterProblem = (filter: string): string | undefined => {
  const levels = levelsOf(filter)
  const [first = ""] = levels
  if (sharedPrefixes.has(first)) {
    return `a ${first} subscription would take messages away from its real consumers; leave that prefix out`
  }
  if (levels.some((level) => level.length > 1 && wildcard.test(level))) {
    return "a wildcard must be a whole level, as in sensors/+/temperature or sensors/#"
  }
  return levels.slice(0, -1).includes("#") ? "# must be the last level" : commonProblem(filter, levels)
}

/** Whether a well-formed filter selects the topic. */
export const matches = (filter: string, topic: string): boolean => {
  if (topic.startsWith("$") && wildcard.test(filter.charAt(0))) return false
  const wanted = filter.split("/")
  const levels = topic.split("/")
  for (const [index, level] of wanted.entries()) {
    if (level === "#") return true
    if (index >= levels.length || (level !== "+" && level !== levels[index])) return false
  }
  return wanted.length === levels.length
}

const startsWithWildcard = (filter: string) => wildcard.test(filter.charAt(0))

/** `a/#` also selects its parent `a`. These two have no parent, since the empty text is no topic. */
const withoutParent = (filter: string) => (filter === "#" ? "+/#" : filter === "/#" ? "/+/#" : filter)

/** Whether the outer filter selects every topic that the inner one does. */
export const contains = (outer: string, inner: string): boolean => {
  if (inner.startsWith("$") && startsWithWildcard(outer)) return false
  const wanted = outer.split("/")
  const levels = withoutParent(inner).split("/")
  for (const [index, level] of wanted.entries()) {
    if (level === "#") return index === wanted.length - 1
    const given = levels[index]
    if (given === undefined || given === "#" || (level !== "+" && level !== given)) return false
  }
  return wanted.length === levels.length
}

const intersectLevels = (a: ReadonlyArray<string>, b: ReadonlyArray<string>) => {
  const shared: Array<string> = []
  for (let index = 0; index < Math.max(a.length, b.length); index++) {
    const [left, right] = [a[index], b[index]]
    if (left === "#") return [...shared, ...b.slice(index)]
    if (right === "#") return [...shared, ...a.slice(index)]
    if (left === undefined || right === undefined) return undefined
    if (left !== right && left !== "+" && right !== "+") return undefined
    shared.push(left === "+" ? right : left)
  }
  return shared
}

/** The filter of the topics that two well-formed filters both select, if there are any. */
export const intersection = (a: string, b: string): string | undefined => {
  if ((a.startsWith("$") && startsWithWildcard(b)) || (b.startsWith("$") && startsWithWildcard(a)))
    return undefined
  return intersectLevels(a.split("/"), b.split("/"))?.join("/") || undefined
}
