import fc from "fast-check"
import { expect, it } from "vitest"
import { storedSubjects } from "../../src/plugins/nats/confinement/storedSubjects.ts"
import { allowedParts, namespace } from "../../src/plugins/nats/namespace.ts"

const filter = fc
  .tuple(fc.array(fc.constantFrom("a", "b", "*"), { maxLength: 2 }), fc.constantFrom("a", "b", "*", ">"))
  .map((parts) => parts.flat().join("."))

// One token more, and one longer, than any filter, so that every difference between two filters shows.
const subjectsOf = (length) =>
  length === 1
    ? ["a", "b", "c"]
    : subjectsOf(length - 1).flatMap((head) => subjectsOf(1).map((last) => `${head}.${last}`))
const subjects = [1, 2, 3, 4].flatMap(subjectsOf)
const matchedBy = (...filters) => {
  const expressions = filters.map(
    (each) => new RegExp(`^${each.replaceAll(".", "\\.").replaceAll("*", "\\w").replace(">", ".+")}$`),
  )
  return subjects.filter((subject) => expressions.some((expression) => expression.test(subject)))
}

it("a pattern covers a filter exactly when it matches every subject that the filter does", () => {
  const property = fc.property(filter, filter, (pattern, name) => {
    const allowed = new Set(matchedBy(pattern))
    expect(namespace.covers(pattern, name)).toBe(matchedBy(name).every((subject) => allowed.has(subject)))
  })
  fc.assert(property, { seed: 4222, numRuns: 2000 })
})

it("a filter's allowed parts match what both it and some pattern match", () => {
  const property = fc.property(fc.array(filter, { maxLength: 3 }), filter, (patterns, name) => {
    const parts = allowedParts({ allow: new Map([["nats", patterns]]) }, [name])
    const allowed = new Set(matchedBy(...patterns))
    expect(matchedBy(...parts)).toEqual(matchedBy(name).filter((subject) => allowed.has(subject)))
  })
  fc.assert(property, { seed: 4222, numRuns: 1000 })
})

it("patterns are subjects, and reach buckets only on purpose", () => {
  for (const pattern of ["orders.>", "*.paid", ">", "$KV.orders.>"])
    expect(namespace.problemWith(pattern)).toBeUndefined()
  for (const pattern of ["a..b", "a.>.b", "a b", "$JS.API.>", "_INBOX.>"])
    expect(namespace.problemWith(pattern)).toBeTypeOf("string")
  expect(namespace.covers("*.*.paid", "$KV.payroll.paid")).toBe(false)
  expect(namespace.covers(">", "$KV.payroll.paid")).toBe(true)
})

it("a stream's stored subjects follow transforms and circles of sources", () => {
  const all = [
    { name: "A", subjects: ["a.>"], sources: [{ name: "B" }] },
    { name: "B", subjects: ["b.>"], sources: [{ name: "A", filter_subject: "*.x" }] },
    { name: "C", subjects: ["c.*"], subject_transform: { src: "c.*", dest: "d.{{wildcard(1)}}.e" } },
    { name: "D", subjects: ["e.*"], subject_transform: { src: "e.*", dest: "f.{{split(1,-)}}.g" } },
  ]
  expect(all.map((config) => storedSubjects(config, all).map((each) => each.filter))).toEqual([
    ["a.>", "b.>"],
    ["b.>", "a.x"],
    ["d.*.e"],
    ["f.>"],
  ])
})

it.for([
  ["orders*", "orders.>"],
  ["orders>", "orders.>"],
  ["eu*.paid", "*.paid"],
  ["a.*x", "a.*"],
])("%s is refused, with the spelling %s", ([pattern, spelling]) => {
  expect(namespace.problemWith(pattern)).toContain(`as in "${spelling}"`)
  expect(namespace.problemWith(spelling)).toBeUndefined()
})
