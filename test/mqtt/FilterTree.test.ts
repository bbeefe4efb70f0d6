import fc from "fast-check"
import { expect, it } from "vitest"
import { FilterTree } from "../../src/plugins/mqtt/embedded/FilterTree.ts"
import { matches } from "../../src/plugins/mqtt/topics.ts"

const levels = (...names: Array<string>) =>
  fc.array(fc.constantFrom("a", "$b", "", ...names), { minLength: 1, maxLength: 3 })
const filter = fc
  .tuple(levels("+"), fc.boolean())
  .map(([start, isOpen]) => (isOpen ? [...start.slice(0, -1), "#"] : start).join("/"))

it("finds the filters that match one by one, and is empty once all are removed", () => {
  const agrees = fc.property(fc.uniqueArray(filter), fc.nat(5), levels(), (filters, removed, parts) => {
    const [tree, topic] = [new FilterTree<string>(), parts.join("/")]
    for (const one of filters) tree.add(one, one, 1)
    for (const one of filters.splice(0, removed)) tree.remove(one, one)
    expect(new Set(tree.match(topic).keys())).toEqual(new Set(filters.filter((one) => matches(one, topic))))
    for (const one of filters) tree.remove(one, one)
    expect(tree.isEmpty).toBe(true)
  })
  fc.assert(agrees, { seed: 1, numRuns: 500 })
})
