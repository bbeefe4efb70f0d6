import type { IncomingMessage } from "node:http"
import type * as Effect from "effect/Effect"
import type { Send } from "./Endpoint.ts"
import type { Frame } from "./frame.ts"
import type { HttpHeaders } from "./httpRequest.ts"

/** One MCP session on the server. Each handshake makes a new one. */
export interface Session {
  /** The session id and protocol version, once the server has given them. */
  headers: HttpHeaders
  /** False once another session has replaced this one. */
  readonly isLive: () => boolean
  /** Posts the response to a server request in the background, or drops it if the session is not live. */
  readonly respond: (text: string) => Effect.Effect<void>
}

/** What all sessions share: the way to the server, and the way back to the client. */
export interface Transport {
  readonly send: Send
  /** How long the server may stay silent during a call. */
  readonly idleTimeoutMs: number
  /** Takes whatever the server sends, other than the answer to a call. */
  readonly receive: (frame: Frame, session: Session) => Effect.Effect<void>
  readonly warn: (text: string) => Effect.Effect<void>
}

export const hasId = (session: Session): boolean => "mcp-session-id" in session.headers

/** Whether the server no longer knows the session. */
export const isLost = (response: IncomingMessage, session: Session): boolean =>
  response.statusCode === 404 && hasId(session)
