import { rules } from "./restSupport.ts"

export interface Sample {
  /** The least scope that may call it, stated apart from the policy under test. */
  readonly scope: "monitoring" | "publish" | "manage"
  readonly params?: Record<string, string>
  readonly query?: Record<string, string | number | boolean>
  readonly body?: unknown
  /** Routes whose samples run first, whatever they answer, so that both interfaces meet the same state. */
  readonly after?: ReadonlyArray<string>
  /** The answer holds a clock or a running total, so digits aren't compared. */
  readonly moving?: true
}

const [monitoring, manage] = [{ scope: "monitoring" }, { scope: "manage" }] as const
const client = { clientid: "pump" }
const listener = { ...manage, params: { id: "tcp:default" } }
const message = { topic: "a/b", payload: "x", retain: true }
const retained = { params: { topic: "a/b" }, after: ["POST /publish"] }
const ban = { as: "clientid", who: "thief" }
const users = "/authentication/{id}/users"
const id = "password_based:built_in_database"
const user = { ...manage, params: { id, user_id: "ann" }, after: [`POST ${users}`] }
const list = [{ topic: "secret", action: "all", permission: "deny" }]

const ruleSamples = (table: string, field: string): Record<string, Sample> => {
  const [all, one] = [`${rules}/${table}`, `${rules}/${table}/{${field}}`]
  const row = { [field]: "ann", rules: list }
  const present = { ...manage, after: [`POST ${all}`] }
  const named = { ...present, params: { [field]: "ann" } }
  return {
    [`GET ${all}`]: { ...present, query: { [`like_${field}`]: "an" } },
    [`POST ${all}`]: { ...manage, body: [row], after: [`DELETE ${one}`] },
    [`GET ${one}`]: named,
    [`PUT ${one}`]: { ...named, body: row },
    [`DELETE ${one}`]: named,
  }
}

export const samples: Record<string, Sample> = {
  "GET /status": { ...monitoring, query: { format: "json" } },
  "GET /nodes": { ...monitoring, moving: true },
  "GET /audit": {
    ...manage,
    query: { operation_id: "get_api_v5_status", from: "rest_api", limit: 1 },
    moving: true,
  },
  "POST /publish": { scope: "publish", body: message },
  "POST /publish/bulk": { scope: "publish", body: [message, { ...message, topic: "t" }] },

  "GET /clients": { ...monitoring, query: { like_clientid: "pu", limit: 5 } },
  "GET /clients/{clientid}": { ...monitoring, params: client },
  "DELETE /clients/{clientid}": { ...manage, params: client },
  "POST /clients/kickout/bulk": { ...manage, body: ["pump"] },
  "GET /clients/{clientid}/subscriptions": { ...monitoring, params: client },
  "GET /subscriptions": { ...monitoring, query: { qos: 1 } },
  "GET /topics": monitoring,

  "GET /metrics": { ...monitoring, query: { aggregate: true }, moving: true },
  "GET /stats": monitoring,
  "GET /monitor_current": { ...monitoring, moving: true },
  "GET /monitor": { ...monitoring, query: { latest: 600 }, moving: true },
  "GET /alarms": { ...monitoring, query: { activated: false } },
  "GET /listeners": manage,
  "POST /listeners/{id}/start": { ...listener, after: ["POST /listeners/{id}/stop"] },
  "POST /listeners/{id}/stop": listener,
  "POST /listeners/{id}/restart": listener,

  "GET /banned": { ...monitoring, after: ["POST /banned"] },
  "POST /banned": { ...manage, body: { ...ban, at: 1, until: 4e9 }, after: ["DELETE /banned"] },
  "DELETE /banned": manage,
  "DELETE /banned/{as}/{who}": { ...manage, params: ban, after: ["POST /banned"] },

  "GET /mqtt/retainer/messages": {
    ...monitoring,
    query: { topic: "+/#" },
    after: retained.after,
    moving: true,
  },
  "DELETE /mqtt/retainer/messages": manage,
  "GET /mqtt/retainer/message/{topic}": { scope: "publish", ...retained, moving: true },
  "DELETE /mqtt/retainer/message/{topic}": { ...manage, ...retained },

  [`GET ${users}`]: { ...user, params: { id } },
  [`POST ${users}`]: {
    ...manage,
    params: { id },
    body: { user_id: "ann", password: "p" },
    after: [`DELETE ${users}/{user_id}`],
  },
  [`GET ${users}/{user_id}`]: user,
  [`PUT ${users}/{user_id}`]: { ...user, body: { is_superuser: true } },
  [`DELETE ${users}/{user_id}`]: user,

  ...ruleSamples("users", "username"),
  ...ruleSamples("clients", "clientid"),
  [`GET ${rules}/all`]: { ...manage, after: [`POST ${rules}/all`] },
  [`POST ${rules}/all`]: { ...manage, body: { rules: list } },
  [`DELETE ${rules}/all`]: manage,
}
