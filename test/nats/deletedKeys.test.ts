import { Kvm } from "@nats-io/kv"
import { afterAll, beforeAll, expect, it } from "vitest"
import { describeWithBroker } from "../support/brokers.ts"
import { startScene } from "./support.ts"

describeWithBroker("nats", "listing a bucket with deleted keys", () => {
  let scene
  beforeAll(async () => {
    scene = await startScene()
  })
  afterAll(() => scene.stop())

  /** Deleted keys lie before, between and after the live ones. */
  const makeBucket = async (name, deletedFirst) => {
    const bucket = await new Kvm(scene.client).create(name, { storage: "memory" })
    const deleted = [...Array.from({ length: deletedFirst }, (_, n) => `a${n}`), "c", "e", "g", "h"]
    await Promise.all(deleted.map((key) => bucket.delete(key)))
    await Promise.all(["b", "d", "f"].map((key) => bucket.put(key, "1")))
  }

  it("fills each page with live keys", async () => {
    await makeBucket("few", 200)
    const { names } = await scene.ok("kv_read", { bucket: "few", limit: 2 })
    expect(names).toMatchObject({ items: ["b", "d"], has_more: true })
    const rest = await scene.ok("kv_read", { bucket: "few", limit: 1, cursor: names.next_cursor })
    expect(rest.names).toMatchObject({ items: ["f"], has_more: false, next_cursor: null })
  })

  it("counts only live keys, or says that it has not checked them all", async () => {
    await makeBucket("counted", 200)
    const list = async (limit) => (await scene.ok("kv_read", { bucket: "counted", limit })).names
    expect(await list(10)).toEqual({
      items: ["b", "d", "f"],
      count: 3,
      total_count: 3,
      has_more: false,
      next_cursor: null,
    })
    const bucket = await new Kvm(scene.client).open("counted")
    for (const key of ["a", "a0"]) await bucket.put(key, "1")
    expect(await list(1)).toMatchObject({ items: ["a"], total_count_is_upper_bound: true })
  })

  it("says so when it stops among deleted keys", async () => {
    await makeBucket("many", 5000)
    const { names, warning } = await scene.ok("kv_read", { bucket: "many" })
    expect(warning).toContain("all deleted")
    const rest = await scene.ok("kv_read", { bucket: "many", cursor: names.next_cursor })
    expect(rest.names.items).toEqual(["b", "d", "f"])
  })
})
