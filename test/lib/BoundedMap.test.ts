import fc from "fast-check"
import { expect, it } from "vitest"
import { BoundedMap } from "../../src/lib/BoundedMap.ts"

const step = fc.tuple(fc.constantFrom("set", "set", "set", "set", "delete", "clear"), fc.nat(12))

it("keeps the entries that were set last, up to its capacity", () => {
  const property = fc.property(
    fc.nat(5),
    fc.array(step, { maxLength: 200, size: "max" }),
    (capacity, steps) => {
      const map = new BoundedMap(capacity)
      let keys = []
      for (const [action, key] of steps) {
        map[action](key, key)
        keys = action === "clear" ? [] : keys.filter((each) => each !== key)
        if (action === "set") keys.push(key)
        if (keys.length > capacity) keys.shift()
        expect([...map.keys()]).toEqual(keys)
      }
    },
  )
  fc.assert(property, { seed: 1 })
})
