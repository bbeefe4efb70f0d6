// The HTTP headers that a 2026-07-28 frame needs, derived from the frame and from the tool lists seen.
import { encodeHeaderValue, routedName } from "../routingHeaders.ts"
import { fieldsOf, type Notification, type Request, type Response } from "./frame.ts"

/** A tool argument that the server wants repeated in an `Mcp-Param-*` header. */
interface HeaderParam {
  readonly header: string
  readonly path: ReadonlyArray<string>
}

const maxSchemaDepth = 32

const isHeaderName = (value: unknown): value is string =>
  typeof value === "string" && /^[\w!#$%&'*+.^`|~-]+$/.test(value)

const findHeaderParams = (schema: unknown, parentPath: ReadonlyArray<string>): Array<HeaderParam> => {
  if (parentPath.length >= maxSchemaDepth) return []
  return Object.entries(fieldsOf(fieldsOf(schema).properties)).flatMap(([name, property]) => {
    const path = [...parentPath, name]
    const header = fieldsOf(property)["x-mcp-header"]
    const nested = findHeaderParams(property, path)
    return isHeaderName(header) ? [{ header, path }, ...nested] : nested
  })
}

export const makeRouting = () => {
  const paramsByTool = new Map<unknown, ReadonlyArray<HeaderParam>>()

  /** If the call was `tools/list`, remembers which arguments of each tool go into headers. */
  const recordTools = (request: Request, response: Response): void => {
    const { tools } = fieldsOf(response.message.result)
    if (request.method !== "tools/list" || !Array.isArray(tools)) return
    for (const tool of tools.map(fieldsOf))
      paramsByTool.set(tool.name, findHeaderParams(tool.inputSchema, []))
  }

  const headersFor = (
    { method, params }: Request | Notification,
    version: string,
  ): Record<string, string> => {
    const headers: Record<string, string> = {
      "mcp-protocol-version": encodeHeaderValue(version),
      "mcp-method": encodeHeaderValue(method),
    }
    const name = routedName(method, params)
    if (name !== undefined) headers["mcp-name"] = encodeHeaderValue(name)
    if (method !== "tools/call") return headers
    for (const { header, path } of paramsByTool.get(name) ?? []) {
      const value = path.reduce((parent, key) => fieldsOf(parent)[key], params.arguments)
      if (value !== undefined && typeof value !== "object")
        headers[`mcp-param-${header}`] = encodeHeaderValue(String(value))
    }
    return headers
  }

  return { recordTools, headersFor }
}
