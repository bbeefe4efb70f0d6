// The HTTP headers that a 2026-07-28 frame needs, derived from the frame and from the tool lists seen.
import { encodeHeaderValue, routedName } from "../routingHeaders.ts"
import { fieldsOf, type Notification, type Request, type Response } from "./frame.ts"

interface Mirrored {
  readonly header: string
  readonly path: ReadonlyArray<string>
}

const deepest = 32

const mirroredIn = (schema: unknown, path: ReadonlyArray<string>): Array<Mirrored> =>
  Object.entries(path.length < deepest ? fieldsOf(fieldsOf(schema).properties) : {}).flatMap(
    ([name, property]) => {
      const header = fieldsOf(property)["x-mcp-header"]
      const own =
        typeof header === "string" && /^[\w!#$%&'*+.^`|~-]+$/.test(header)
          ? [{ header, path: [...path, name] }]
          : []
      return [...own, ...mirroredIn(property, [...path, name])]
    },
  )

export const makeRouting = () => {
  const mirrored = new Map<unknown, ReadonlyArray<Mirrored>>()
  return {
    learn: (request: Request, response: Response): void => {
      const { tools } = fieldsOf(response.message.result)
      if (request.method !== "tools/list" || !Array.isArray(tools)) return
      for (const tool of tools.map(fieldsOf)) mirrored.set(tool.name, mirroredIn(tool.inputSchema, []))
    },

    headersFor: ({ method, params }: Request | Notification, version: string): Record<string, string> => {
      const headers: Record<string, string> = {
        "mcp-protocol-version": encodeHeaderValue(version),
        "mcp-method": encodeHeaderValue(method),
      }
      const name = routedName(method, params)
      if (name !== undefined) headers["mcp-name"] = encodeHeaderValue(name)
      for (const { header, path } of (method === "tools/call" && mirrored.get(name)) || []) {
        const value = path.reduce((inner, key) => fieldsOf(inner)[key], params.arguments)
        if (value !== undefined && typeof value !== "object")
          headers[`mcp-param-${header}`] = encodeHeaderValue(String(value))
      }
      return headers
    },
  }
}
