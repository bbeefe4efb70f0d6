import type { App } from "./support.ts"

export const users = "/authentication/password_based:built_in_database/users"
export const rules = "/authorization/sources/built_in_database/rules"

/** One request to `/api/v5`. */
export const rest = async (app: App, method: string, path: string, body?: unknown, secret = app.secret) => {
  const response = await fetch(new URL(`/api/v5${path}`, app.url), {
    method,
    headers: { authorization: `Bearer ${secret}`, "content-type": "application/json" },
    ...(body !== undefined && { body: JSON.stringify(body) }),
  })
  const text = await response.text()
  const isJson = response.headers.get("content-type")?.includes("json")
  const warning = response.headers.get("mqdesk-warning") ?? undefined
  return { status: response.status, text, body: isJson ? JSON.parse(text) : undefined, warning }
}
