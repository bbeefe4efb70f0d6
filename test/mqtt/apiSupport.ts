// EMQX can't run in tests, so these servers stand in for it.
import { once } from "node:events"
import { readFileSync } from "node:fs"
import { createServer } from "node:http"
import { buffer } from "node:stream/consumers"
import { gunzipSync } from "node:zlib"
import { startApp } from "../support/app.ts"

export const all = { query: "?toolsets=all" }
export const credentials = { key: "the-api-key", secret: "the-api-secret" }
export const basic = `Basic ${btoa(`${credentials.key}:${credentials.secret}`)}`

export const managing = (url, settings = {}) =>
  startApp({ settings: { mqtt_api: { url, ...credentials }, ...settings } })

/** `answer` gives `[status, body, headers]` for a request. */
export const startServer = async (answer, port = 0) => {
  const requests = []
  const server = createServer(async (request, response) => {
    const seen = {
      method: request.method,
      url: request.url,
      headers: request.headers,
      body: await buffer(request),
    }
    requests.push(seen)
    const [status, body = "", headers] = await answer(seen)
    response.writeHead(status, { "content-type": "application/json", ...headers })
    response.end(typeof body === "string" || Buffer.isBuffer(body) ? body : JSON.stringify(body))
  }).listen(port, "127.0.0.1")
  await once(server, "listening")
  return {
    url: `http://127.0.0.1:${server.address().port}`,
    requests,
    stop: () => new Promise((resolve) => server.close(resolve).closeAllConnections()),
  }
}

export const emqxDocument = () =>
  process.env.EMQX_OPENAPI && JSON.parse(gunzipSync(readFileSync(process.env.EMQX_OPENAPI)).toString())

export const resolved = (document, node) =>
  node?.$ref
    ? resolved(
        document,
        node.$ref
          .split("/")
          .slice(1)
          .reduce((at, step) => at[step], document),
      )
    : node

const fits = (schema, text) => {
  if (schema.oneOf) return schema.oneOf.some((option) => fits(option, text))
  if (schema.type === "array") return text.split(",").every((item) => fits(schema.items, item))
  if (schema.enum) return schema.enum.includes(text)
  if (schema.type === "boolean") return text === "true" || text === "false"
  if (schema.type !== "integer") return true
  return /^-?\d+$/.test(text) && !(Number(text) < schema.minimum) && !(Number(text) > schema.maximum)
}

/** Routes a request as EMQX would, and lists where it departs from the document. Shares no code with mqdesk. */
export const checkRequest = async (document, { method, url, headers, body }) => {
  const [rawPath, search] = url.split("?")
  const segments = rawPath
    .replace(/^\/api\/v5/, "")
    .split("/")
    .map(decodeURIComponent)
  const [path] = Object.keys(document.paths)
    .filter((template) => {
      const parts = template.split("/")
      return (
        parts.length === segments.length &&
        parts.every((part, at) => part[0] === "{" || part === segments[at])
      )
    })
    .toSorted((a, b) => a.split("{").length - b.split("{").length)
  const operation = document.paths[path]?.[method.toLowerCase()]
  if (!rawPath.startsWith("/api/v5/") || !operation) return { faults: [`no route for ${method} ${url}`] }

  const query = new URLSearchParams(search)
  const parameters = (operation.parameters ?? []).map((parameter) => resolved(document, parameter))
  const faults = [...query.keys()].filter((name) => !parameters.some((each) => each.name === name))
  for (const { name, in: place, required, schema } of parameters) {
    const values = place === "path" ? [segments[path.split("/").indexOf(`{${name}}`)]] : query.getAll(name)
    if (required && values.length === 0) faults.push(`${name} is missing`)
    if (!values.every((value) => fits(resolved(document, schema), value))) faults.push(`${name} is wrong`)
  }
  if (headers.authorization !== basic) faults.push("wrong key")
  const type = headers["content-type"]?.split(";")[0]
  const content = operation.requestBody?.content
  if (content ? !(type in content) : body.length > 0) faults.push(`a body of ${type}`)
  else if (content) {
    const schema = resolved(document, content[type].schema)
    const sent = new Response(body, { headers: { "content-type": headers["content-type"] } })
    const value =
      type === "application/json"
        ? await sent.json()
        : type === "text/plain"
          ? await sent.text()
          : Object.fromEntries(await sent.formData())
    if (schema.type && schema.type !== (Array.isArray(value) ? "array" : typeof value))
      faults.push("body type")
    const needed = type === "multipart/form-data" ? Object.keys(schema.properties) : (schema.required ?? [])
    faults.push(...needed.filter((name) => !(name in value)).map((name) => `body.${name} is missing`))
  }
  return { route: `${method} ${path}`, faults }
}
