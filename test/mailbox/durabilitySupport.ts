import { rmSync } from "node:fs"
import { join } from "node:path"
import { DatabaseSync } from "node:sqlite"
import { onTestFinished } from "vitest"
import { tempFolder } from "../support/app.ts"

export const mail_address = "jobs"

export const folderForTest = () => {
  const folder = tempFolder()
  onTestFinished(() => rmSync(folder, { recursive: true }))
  return folder
}

export const storedMail = async (service) => {
  const all = []
  for (let from_id = 0; from_id !== null;) {
    const page = (
      await service.callTool("query_mailbox", { mail_address, from_id, limit: 1000, max_bytes: 1_000_000 })
    ).structuredContent
    all.push(...page.messages)
    from_id = page.next_id
  }
  return all
}

export const integrityOf = (folder) => {
  using database = new DatabaseSync(join(folder, "mqdesk.db"))
  return database.prepare("PRAGMA integrity_check").get().integrity_check
}
