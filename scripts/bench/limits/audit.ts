// A search that matches nothing reads the whole audit log.
import { join } from "node:path"
import { DatabaseSync } from "node:sqlite"
import { rowInserter, rowOf } from "../../../src/store/sqlite/audit/rows.ts"
import type { LimitRow } from "../LimitRow.ts"
import { callOnce } from "../single.ts"

const groupSize = 1000

function fillLog(dataDir: string, count: number) {
  using database = new DatabaseSync(join(dataDir, "mqdesk.db"), { timeout: 5000 })
  const insert = rowInserter(database)
  const time = Date.now()
  const record = {
    time,
    from: "mcp",
    key: "bench",
    operation: "ping",
    result: "ok",
    durationMs: 1,
    address: null,
  }
  database.exec("BEGIN IMMEDIATE")
  for (const access of ["read", "write"] as const) {
    const group = Array.from({ length: groupSize }, () => ({ ...record, access }))
    for (let stored = 0; stored < count / 2; stored += groupSize) insert(rowOf(access, group), time)
  }
  database.exec("COMMIT")
}

export default [
  {
    label: "An audit search over 200,000 records",
    prepare: async ({ server, mcp, scale }) => {
      fillLog(server.dataDir, 200_000 * scale)
      return () => callOnce(mcp.callTool("get_api_v5_audit", { query: { source: "nobody" } }))
    },
  },
] satisfies ReadonlyArray<LimitRow>
