import { rmSync, statSync } from "node:fs"
import { join } from "node:path"
import { afterAll, beforeAll, expect, it } from "vitest"
import { startApp, tempFolder } from "../support/app.ts"
import { runCli, startService } from "../support/process.ts"

const root = tempFolder()
const folder = join(root, "data")
let service
beforeAll(async () => (service = await startService(folder)))
afterAll(async () => {
  await service.stop()
  rmSync(root, { recursive: true })
})

const keys = (...args) => runCli(["keys", ...args, "--data-dir", folder])
const ping = { jsonrpc: "2.0", id: 1, method: "ping" }

it("keeps the first key and the state private, and out of its output", () => {
  for (const file of ["admin.key", "mqdesk.db", "mqdesk.db-wal", "audit.journal"])
    expect(statSync(join(folder, file)).mode & 0o777).toBe(0o600)
  expect(service.output.stdout).toContain("admin.key")
  expect(service.output.stdout + service.output.stderr).not.toContain(service.secret)
})

it("manages keys while it runs", async () => {
  const status = async ({ api_secret }) => (await service.post(ping, { secret: api_secret })).status
  const made = JSON.parse((await keys("create", "worker", "--scopes", "publish, mailbox", "--json")).stdout)
  expect(Object.keys(made)).toEqual(["name", "api_key", "api_secret"])
  expect(await status(made)).toBe(200)
  const { stdout } = await keys("list")
  expect(stdout).toMatch(/worker +\w+ +member +publish,mailbox/)
  expect(stdout).not.toContain(made.api_secret)

  const rotated = JSON.parse((await keys("rotate", "worker", "--json")).stdout)
  expect([await status(rotated), await status(made)]).toEqual([200, 401])
  expect((await keys("revoke", "worker")).code).toBe(0)
  await expect.poll(() => status(rotated), { timeout: 5000 }).toBe(401)
})

it("makes a key before the first start, and says that the folder is new", async () => {
  const { code, stdout, stderr } = await runCli([
    "keys",
    "create",
    "early",
    "--json",
    "--data-dir",
    join(root, "new"),
  ])
  expect([code, JSON.parse(stdout).name]).toEqual([0, "early"])
  expect(stderr).toMatch(/holds no mqdesk data yet.*--store/)
})

const serve = (...args) => ["serve", "--mqtt-port", "0", ...args]

it.each([
  ["a data folder in use", () => serve("--port", "0", "--data-dir", folder), /is in use by another mqdesk/],
  [
    "a busy port",
    () => serve("--port", new URL(service.url).port, "--data-dir", join(root, "other")),
    /port is in use.*--port/,
  ],
  [
    "a bad setting",
    () => serve("--port", "70000"),
    /in --port, http\.port: expected a value between 0 and 65535/,
  ],
  ["a file for a folder", () => serve("--data-dir", join(folder, "admin.key")), /cannot use the data folder/],
  [
    "an unknown scope",
    () => ["keys", "create", "a", "--scopes", "all", "--data-dir", folder],
    /no scope "all"/,
  ],
  [
    "a mistyped data folder",
    () => ["keys", "list", "--data-dir", join(root, "typo")],
    /holds no mqdesk data.*--store/,
  ],
  [
    "a mistyped mailbox",
    () => ["mailboxes", "list", "typo", "--data-dir", folder],
    /`mqdesk mailboxes list` shows/,
  ],
  ["a taken name", () => ["keys", "create", "admin", "--data-dir", folder], /"admin" exists/],
  ["a mistyped name", () => ["keys", "revoke", "admn", "--data-dir", folder], /Did you mean "admin"/],
])("stops with one line on %s", async (_, args, message) => {
  const { code, stderr } = await runCli(args())
  expect([code, stderr.trimEnd().split("\n")]).toEqual([1, [expect.stringMatching(message)]])
})

it("exits 0 on SIGTERM with its audit log flushed, and makes no second first key", async () => {
  await service.callTool("broker_status")
  expect((await service.stop()).code).toBe(0)
  await keys("revoke", "admin")
  const again = await startApp({ settings: { data_dir: folder } })
  const [records, status] = [
    await again.auditRecords(),
    (await again.post(ping, { secret: service.secret })).status,
  ]
  await again.stop()
  expect(records).toContainEqual(expect.objectContaining({ key: "admin", operation: "broker_status" }))
  expect(status).toBe(401)
})
