import * as fc from "fast-check"
import { expect, it } from "vitest"
import { topics } from "../../src/plugins/mqtt/namespace.ts"
import { touchesOf } from "../../src/plugins/mqtt/rest/touches.ts"
import { intersection, matches } from "../../src/plugins/mqtt/topics.ts"

const filter = fc
  .tuple(fc.array(fc.constantFrom("a", "", "$s", "+"), { maxLength: 3 }), fc.boolean())
  .map(([levels, isOpen]) => [...levels, ...(isOpen ? ["#"] : [])].join("/"))
  .filter((text) => text !== "")

// One level deeper than any filter, and with a word that no filter has, so it holds a witness of every difference.
const words = ["a", "", "$s", "other"]
const topicsOfDepth = (depth) =>
  depth === 1 ? words : topicsOfDepth(depth - 1).flatMap((topic) => words.map((word) => `${topic}/${word}`))
const universe = [1, 2, 3, 4].flatMap(topicsOfDepth).filter((topic) => topic !== "")
const selected = (text) => universe.filter((topic) => matches(text, topic))
const runs = { seed: 1, numRuns: 1000 }

it("a pattern covers a filter just when it selects all of its topics", () => {
  const property = fc.property(filter, filter, (pattern, name) => {
    expect(topics.covers(pattern, name)).toBe(selected(name).every((topic) => matches(pattern, topic)))
  })
  fc.assert(property, {
    ...runs,
    examples: [
      ["+/#", "#"],
      ["/+/#", "/#"],
      ["a/+/#", "a/#"],
    ],
  })
})

it("an intersection selects what both filters do", () => {
  const property = fc.property(filter, filter, (a, b) => {
    const both = intersection(a, b)
    expect(both === undefined ? [] : selected(both)).toEqual(selected(a).filter((topic) => matches(b, topic)))
  })
  fc.assert(property, runs)
})

it.for(["$share/g/#", "$queue/#", "$exclusive/#", "$delayed/#", "a/#/b"])("%s is no pattern", (pattern) => {
  expect(topics.problemWith(pattern)).toEqual(expect.any(String))
  expect(topics.covers(pattern, pattern.replace("#", "x"))).toBe(false)
})

it.for([
  ["POST", "/banned", { body: { as: "clientid", who: "c", reason: "why" } }, ["c"]],
  ["DELETE", "/banned/{as}/{who}", { as: "username", who: "u" }, ["u"]],
  ["POST", "/clients/kickout/bulk", { body: ["c", "d"] }, ["c", "d"]],
  ["POST", "/clients/{clientid}/subscribe", { clientid: "c", body: { topic: "t" } }, ["c", "t"]],
  ["POST", "/authentication/{id}/users", { id: "db", body: { user_id: "u", password: "secret" } }, ["u"]],
  [
    "PUT",
    "/authentication/{id}/users/{user_id}",
    { id: "db", user_id: "u", body: { password: "secret" } },
    ["u"],
  ],
  ["POST", "/authorization/sources/built_in_database/rules/users", { body: [{ username: "u" }] }, ["u"]],
])("%s %s names its subject, and is closed to confined keys", ([method, path, input, names]) => {
  const touches = touchesOf({ method, path })
  expect([touches.in, touches.names(input)]).toEqual([undefined, names])
})

it.for([
  ["a/*", "a/#"],
  ["a*", "a/#"],
  ["*", "#"],
  ["a/*/b", "a/+/b"],
  ["a/x*/**", "a/+/#"],
])("%s is refused, with the spelling %s", ([pattern, spelling]) => {
  expect(topics.problemWith(pattern)).toContain(`as in "${spelling}"`)
  expect(topics.problemWith(spelling)).toBeUndefined()
})
