import { copyFileSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { DatabaseSync } from "node:sqlite"
import { expect, it, onTestFinished } from "vitest"
import { tempFolder } from "../support/app.ts"
import { runCli, startService } from "../support/process.ts"

it(
  "backs up under load, and restores only a sound file into an idle folder",
  { timeout: 90_000 },
  async () => {
    const home = tempFolder()
    onTestFinished(() => rmSync(home, { recursive: true }))
    const [data, file] = [join(home, "data"), join(home, "copy.db")]
    const run = (...args) => runCli([...args, "--data-dir", data])
    const service = await startService(data)
    onTestFinished(async () => void (await service.stop()))
    const call = async (name, args) => expect((await service.callTool(name, args)).isError).toBeFalsy()
    await call("create_mailbox", { name: "load" })
    let confirmed = 0
    const send = async () => {
      await call("send_message", { mail_address: "load", payload: "x" })
      confirmed++
    }
    await send()
    const done = new AbortController()
    const load = Array.from({ length: 4 }, async () => {
      while (!done.signal.aborted) await send()
    })
    const before = confirmed
    const [backup, inUse] = await Promise.all([run("backup", file), run("restore", file)])
    done.abort()
    await Promise.all(load)
    expect(backup).toMatchObject({ code: 0, stderr: "" })
    expect(inUse).toMatchObject({ code: 1, stderr: expect.stringContaining("in use") })
    expect(statSync(file).mode & 0o777).toBe(0o600)
    await send()
    await service.stop("SIGKILL")

    writeFileSync(join(home, "cut.db"), readFileSync(file).subarray(0, 20_000))
    writeFileSync(join(home, "empty.db"), "")
    copyFileSync(file, join(home, "newer.db"))
    const newer = new DatabaseSync(join(home, "newer.db"))
    newer.exec("PRAGMA user_version = 999")
    newer.close()
    // Taking the lock clears the journal that the killed service left for it.
    const listing = readdirSync(data).filter((name) => name !== "serve.lock-journal")
    for (const [name, reason] of [
      ["cut", /malformed|damaged/],
      ["empty", /not an mqdesk/],
      ["newer", /upgrade/],
    ])
      expect(await run("restore", join(home, `${name}.db`))).toMatchObject({
        code: 1,
        stderr: expect.stringMatching(reason),
      })
    expect(readdirSync(data)).toEqual(listing)

    const restored = await run("restore", file)
    const mailIn = (folder) => {
      const database = new DatabaseSync(join(folder, "mqdesk.db"))
      const row = database.prepare("SELECT count(*) AS count, max(id) - min(id) + 1 AS span FROM mail").get()
      database.close()
      expect(row.span).toBe(row.count)
      return row.count
    }
    expect(mailIn(/is in (.+)\.$/m.exec(restored.stdout)[1])).toBe(confirmed)
    expect(mailIn(data)).toBeGreaterThanOrEqual(before)
    expect(mailIn(data)).toBeLessThan(confirmed)
    const [again, listed] = await Promise.all([run("backup", file), run("mailboxes", "list")])
    expect(again.stderr).toContain("exists")
    expect(listed.stdout).toContain("load")
  },
)
