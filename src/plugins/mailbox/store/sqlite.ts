import type { SQLOutputValue } from "node:sqlite"
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import { Sqlite } from "../../../toolkit/core.ts"
import type { Lane, Mail } from "../rules/state.ts"
import { type Commit, MailStore } from "./MailStore.ts"

type Row = Record<string, SQLOutputValue>

const noTags: ReadonlyArray<string> = []

// STRICT tables hold these types and no others.
const toMail = (row: Row): Mail => ({
  id: row.id as number,
  lane: row.lane as Lane,
  time: row.time as number,
  sender: row.sender as string,
  agent: row.agent as string,
  key: row.key as string | null,
  tags: row.tags === null ? noTags : JSON.parse(row.tags as string),
  header: row.header as string | null,
  expiresAt: row.expires_at as number | null,
  payload: row.payload as Uint8Array,
})

const readUpTo = (rows: Iterable<Row>, maxBytes: number) => {
  const mail: Array<Mail> = []
  let bytes = 0
  for (const row of rows) {
    mail.push(toMail(row))
    bytes += (row.payload as Uint8Array).length
    if (bytes >= maxBytes) break
  }
  return mail
}

const revisionOf = (row: Row | undefined) => row && `${row.uid}.${row.commits}`
const toNames = (rows: ReadonlyArray<Row>) => rows.map((row) => row.name as string)

const selectRevision = "SELECT uid, commits FROM mailboxes WHERE name = ?"

/** Gives the function that applies a commit, inside a write transaction. */
const prepareCommit = ({ database }: Sqlite["Service"], clock: Clock.Clock) => {
  const sql = (text: string) => database.prepare(text)
  const mailbox = sql(selectRevision)
  const putMailbox = sql(
    "INSERT INTO mailboxes VALUES (?, ?, 1, ?) ON CONFLICT DO UPDATE SET commits = commits + 1, sweep_at = excluded.sweep_at RETURNING uid, commits",
  )
  const dropMailbox = sql("DELETE FROM mailboxes WHERE name = ?")
  const dropContents = ["mail", "mail_documents", "mail_marks"].map((table) =>
    sql(`DELETE FROM ${table} WHERE uid = ?`),
  )
  const putDocument = sql("INSERT OR REPLACE INTO mail_documents VALUES (?, ?, ?)")
  const dropDocument = sql("DELETE FROM mail_documents WHERE uid = ? AND key = ?")
  const putMail = sql("INSERT INTO mail VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)")
  const dropMail = sql("DELETE FROM mail WHERE uid = ? AND lane = ? AND id = ?")
  const putMark = sql("INSERT OR REPLACE INTO mail_marks VALUES (?, ?, ?, ?)")
  const dropMark = sql("DELETE FROM mail_marks WHERE uid = ? AND key = ?")
  const dropOldMarks = sql(
    "DELETE FROM mail_marks WHERE (uid, key) IN (SELECT uid, key FROM mail_marks WHERE expires_at <= ? LIMIT 2000)",
  )

  return ({ name, expected, dropped, uid, ...change }: Commit) => {
    if (revisionOf(mailbox.get(name)) !== expected) return "conflict"
    if (dropped !== undefined) {
      dropMailbox.run(name)
      for (const statement of dropContents) statement.run(dropped)
    }
    if (uid === undefined) return { revision: undefined }
    for (const [key, value] of change.documents) {
      if (value === null) dropDocument.run(uid, key)
      else putDocument.run(uid, key, value)
    }
    for (const { lane, id } of change.removed) dropMail.run(uid, lane, id)
    for (const { lane, id, time, sender, agent, key, tags, header, expiresAt, payload } of change.added) {
      putMail.run(
        uid,
        lane,
        id,
        time,
        sender,
        agent,
        key,
        tags.length === 0 ? null : JSON.stringify(tags),
        expiresAt,
        header,
        payload,
      )
    }
    for (const [key, value] of change.marks) {
      if (value === null) dropMark.run(uid, key)
      else putMark.run(uid, key, value.id, value.expiresAt)
    }
    if (change.marks.size > 0) dropOldMarks.run(clock.currentTimeMillisUnsafe())
    return { revision: revisionOf(putMailbox.get(name, uid, change.sweepAt)) }
  }
}

const prepareReads = ({
  database,
  read,
}: Sqlite["Service"]): Omit<MailStore["Service"], "commit" | "watch"> => {
  const sql = (text: string) => database.prepare(text)
  const mailbox = sql(selectRevision)
  const documents = sql(
    "SELECT uid, commits, key, value FROM mailboxes JOIN mail_documents USING (uid) WHERE name = ?",
  )
  const inLane = "SELECT * FROM mail WHERE uid = ? AND lane = ? AND id >= ?"
  const scanAll = sql(`${inLane} ORDER BY id LIMIT ?`)
  const scanKey = sql(
    `${inLane.replace("mail", "mail INDEXED BY mail_by_key")} AND key = ? ORDER BY id LIMIT ?`,
  )
  const scanTags = sql(
    `${inLane} AND tags IS NOT NULL AND EXISTS (SELECT 1 FROM json_each(?) WHERE instr(tags, json_quote(value))) ORDER BY id LIMIT ?`,
  )
  const inAnyLane = "FROM mail WHERE uid = ? AND lane IN (0, 1, 2)"
  const byId = sql(`SELECT * ${inAnyLane} AND id = ?`)
  const count = sql(`SELECT count(*) AS count ${inAnyLane} AND id >= ?`)
  const mark = sql("SELECT id, expires_at FROM mail_marks WHERE uid = ? AND key = ?")
  const expired = sql("SELECT * FROM mail WHERE uid = ? AND expires_at <= ? ORDER BY expires_at LIMIT 1000")
  const nextExpiry = sql(
    "SELECT expires_at FROM mail WHERE uid = ? AND expires_at IS NOT NULL ORDER BY expires_at LIMIT 1 OFFSET ?",
  )
  const names = sql("SELECT name FROM mailboxes ORDER BY name")
  const namesToSweep = sql("SELECT name FROM mailboxes WHERE sweep_at <= ?")

  return {
    load: (name) =>
      read(() => {
        const rows = documents.all(name)
        const revision = revisionOf(rows[0])
        return revision === undefined
          ? undefined
          : { revision, documents: new Map(rows.map((row) => [row.key as string, row.value as string])) }
      }),
    revision: (name) => read(() => revisionOf(mailbox.get(name))),
    scan: (uid, { lane, fromId, limit, maxBytes, key, tags }) =>
      read(() => {
        if (key !== undefined) return readUpTo(scanKey.iterate(uid, lane, fromId, key, limit), maxBytes)
        return readUpTo(
          tags
            ? scanTags.iterate(uid, lane, fromId, JSON.stringify(tags), limit)
            : scanAll.iterate(uid, lane, fromId, limit),
          maxBytes,
        )
      }),
    get: (uid, id) => read(() => byId.all(uid, id).map(toMail)[0]),
    countFrom: (uid, id) => read(() => Number(count.get(uid, id)?.count)),
    mark: (uid, key) =>
      read(() => {
        const row = mark.get(uid, key)
        return row && { id: row.id as number, expiresAt: row.expires_at as number | null }
      }),
    expired: (uid, now) =>
      read(() => {
        const mail = readUpTo(expired.iterate(uid, now), 16 * 1024 * 1024)
        return { mail, next: (nextExpiry.get(uid, mail.length)?.expires_at ?? null) as number | null }
      }),
    names: read(() => toNames(names.all())),
    namesToSweep: (now) => read(() => toNames(namesToSweep.all(now))),
  }
}

export const layerSqlite = Layer.effect(
  MailStore,
  Effect.gen(function* () {
    const sqlite = yield* Sqlite
    const applyCommit = prepareCommit(sqlite, yield* Clock.Clock)
    return {
      ...prepareReads(sqlite),
      commit: (commit) => sqlite.write(() => applyCommit(commit)),
      // One service has the data folder, and the operator's commands add no mail.
      watch: () => Effect.void,
    }
  }),
)
