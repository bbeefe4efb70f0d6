// Checks the URL and headers from the command line.
import * as Http from "node:http"
import { isLoopback } from "../../lib/loopback.ts"

export interface EndpointOptions {
  readonly url: string
  readonly key: string | undefined
  /** Each as `Name: value`. */
  readonly headers: ReadonlyArray<string>
  readonly allowHttp: boolean
}

const parseHeaders = ({ key, headers: lines }: EndpointOptions) => {
  const headers: Record<string, string> = key?.trim() ? { authorization: `Bearer ${key.trim()}` } : {}
  for (const line of lines) {
    const [, name, value = ""] = /^([^:]+):(.*)$/s.exec(line) ?? []
    if (name === undefined) throw new Error('--header takes "Name: value"')
    headers[name.trim().toLowerCase()] = value.trim()
  }
  for (const [name, value] of Object.entries(headers)) {
    Http.validateHeaderName(name)
    Http.validateHeaderValue(name, value)
  }
  return headers
}

/** Throws if an option is malformed, or if credentials would cross the network unencrypted. */
export const parseOptions = (options: EndpointOptions) => {
  const url = URL.parse(options.url)
  if (url?.protocol !== "http:" && url?.protocol !== "https:")
    throw new Error("the URL must start with http:// or https://")
  const headers = parseHeaders(options)
  const hasCredentials = Object.keys(headers).length > 0 || url.username !== "" || url.password !== ""
  if (hasCredentials && url.protocol === "http:" && !isLoopback(url.hostname) && !options.allowHttp) {
    throw new Error(
      `refusing to send credentials to ${url.host} in the clear. Use https://, or pass --allow-http.`,
    )
  }
  return { url, headers }
}
