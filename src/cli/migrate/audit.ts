import { hash } from "node:crypto"
import * as Arr from "effect/Array"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import { type AuditGroup, AuditStore, decodeGroup, isRecord, type Lane } from "../../store/AuditStore.ts"
import { Sqlite } from "../../store/sqlite/Sqlite.ts"
import { makeReport } from "../../store/unreadable.ts"
import type { Migration, Tally } from "../../toolkit/State.ts"

const fingerprint = (group: AuditGroup) => hash("sha1", JSON.stringify(group), "base64url")

/** Appends the groups that the store lacks, oldest first. */
export const copyAudit = Effect.fnUntraced(function* ({ folder, store, ledger }: Migration<AuditStore>) {
  const { database, read } = Context.get(folder, Sqlite)
  const audit = Context.get(store, AuditStore)
  const report = yield* makeReport
  const tally = { what: "audit records", copied: 0, skipped: 0 } satisfies Tally
  const newest = yield* read(() =>
    database.prepare("SELECT records FROM audit ORDER BY id DESC LIMIT 1").get(),
  )
  if (newest === undefined) return tally

  // Once a copy is complete, records that the store has since let go must not push out newer ones.
  const entry = `audit ${hash("sha1", String(newest.records))}`
  const isDone = (yield* ledger.get(entry)) !== undefined
  const present = new Map<string, number>()
  const count = (print: string, change: number) => present.set(print, (present.get(print) ?? 0) + change)
  if (!isDone)
    yield* Stream.runForEach(audit.newestFirst, (group) => Effect.sync(() => count(fingerprint(group), 1)))

  const select = database.prepare("SELECT id, access, records FROM audit WHERE id > ? ORDER BY id LIMIT 16")
  const pageAfter = (id: number) =>
    read(() =>
      select.all(id).map((row) => ({
        id: Number(row.id),
        lane: row.access as Lane,
        group: decodeGroup(row.records, () => report({ bucket: "audit", key: String(row.id) })),
      })),
    )
  for (
    let page = yield* pageAfter(0);
    Arr.isArrayNonEmpty(page);
    page = yield* pageAfter(Arr.lastNonEmpty(page).id)
  ) {
    for (const { lane, group } of page) {
      if (group.length === 0) continue
      const print = fingerprint(group)
      if (isDone || present.get(print)) {
        if (!isDone) count(print, -1)
        tally.skipped += group.filter(isRecord).length
      } else {
        yield* audit.append(lane, group)
        tally.copied += group.filter(isRecord).length
      }
    }
  }
  if (!isDone) yield* ledger.put(entry, "done")
  return tally
})
