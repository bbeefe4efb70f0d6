import { expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { describeWithStores, withBox } from "./stores.ts"

const idempotency_key = "😀".repeat(256)

/** Lets `change` see and replace the marks of each commit. */
const withMarks = (change) => (real) => ({
  ...real,
  commit: (commit) => real.commit({ ...commit, marks: new Map(change([...commit.marks])) }),
})

describeWithStores("a long idempotency key", (store) => {
  it.effect("is stored under short names, and still tells sends apart", () =>
    Effect.gen(function* () {
      const names = []
      const wrap = withMarks((marks) => (names.push(...marks.map(([name]) => name)), marks))
      const office = yield* withBox(store, { wrap })
      yield* office.send("a", { idempotency_key })
      expect(names.map((name) => Buffer.byteLength(name))).toEqual([49, 57])
      yield* office.restart()
      expect(yield* office.send("a", { idempotency_key })).toMatchObject({ msg_id: 0, duplicate: true })
      expect((yield* Effect.flip(office.send("b", { idempotency_key }))).message).toContain("other content")
      expect((yield* office.send("a", { idempotency_key: `${"😀".repeat(255)}x` })).msg_id).toBe(1)
    }),
  )

  it.effect("matches the record that 0.1.0 stored in full", () =>
    Effect.gen(function* () {
      const fullName = `retry ${JSON.stringify(["alice", "alice", idempotency_key])}`
      const wrap = withMarks((marks) => marks.slice(0, 1).map(([, mark]) => [fullName, mark]))
      const office = yield* withBox(store, { wrap })
      yield* office.send("a", { idempotency_key })
      yield* office.restart()
      expect(yield* office.send("a", { idempotency_key })).toMatchObject({ msg_id: 0, duplicate: true })
    }),
  )
})
