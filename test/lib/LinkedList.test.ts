import fc from "fast-check"
import { expect, it } from "vitest"
import { LinkedList } from "../../src/lib/LinkedList.ts"

it("keeps the order of a Set, whatever is appended and removed, and however often", () =>
  fc.assert(
    fc.property(fc.array(fc.option(fc.nat()), { maxLength: 80 }), (steps) => {
      const [list, model, links] = [new LinkedList(), new Set(), []]
      for (const pick of steps) {
        if (pick === null || pick % 2 === 0 || links.length === 0) {
          model.add(links.length)
          links.push(list.append(links.length))
        } else {
          const link = links[pick % links.length]
          expect(list.remove(link)).toBe(model.delete(link.value))
        }
        expect([list.values(), list.first?.value, list.size]).toEqual([[...model], [...model][0], model.size])
      }
    }),
    { seed: 5, numRuns: 200 },
  ))
