// Dynamic security can neither list nor reach a user's offline sessions. Only a connection with its client id ends one.
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { connect } from "mqtt"
import * as Field from "../../../lib/schema/Field.ts"
import { quote } from "../../../lib/schema/nearest.ts"
import { ToolError } from "../../../toolkit/ToolError.ts"
import type { Connection } from "../client/Connection.ts"
import { Name } from "../rest/managementShapes.ts"
import { apiError } from "../rest/route.ts"
import type { Account } from "./accounts.ts"
import { type Link, withConnection } from "./Link.ts"

export const sessionQuery = {
  end_sessions: Field.optional(
    Schema.Array(Name).check(Schema.isMaxLength(100)),
    "Client ids of persistent sessions to end first. This drops their subscriptions and queued messages.",
  ),
  no_offline_sessions: Field.optional(
    Schema.Boolean,
    "Confirms that the user has no offline session in a $share group, where it would lose the group's messages.",
  ),
}
export type SessionQuery = Schema.Struct.Type<typeof sessionQuery>

/** Logs in as `connection` did, but with this client id. Says whether that resumed a session. */
const visit = Effect.fnUntraced(function* (connection: Connection, clientId: string, clean: boolean) {
  const client = yield* Effect.acquireRelease(
    Effect.sync(() => connect({ ...connection.client.options, clientId, clean })),
    (opened) => Effect.sync(() => opened.end(true)),
  )
  return yield* connection.exchange<boolean, ToolError>((resume) => {
    const fail = (reason: string) => {
      const message = `cannot end the session ${quote(clientId)}, so no rule or user was changed: ${reason}`
      resume(Effect.fail(new ToolError({ code: "backend_error", message })))
    }
    client.on("connect", ({ sessionPresent }) => resume(Effect.succeed(sessionPresent)))
    client.on("error", ({ message }) => fail(message))
    client.on("close", () => fail("the connection was closed"))
  })
}, Effect.scoped)

/** Says whether there was such a session, which a clean start alone would not tell. */
const endSession = (link: Link, clientId: string) =>
  withConnection(link, (connection) =>
    Effect.tap(visit(connection, clientId, false), () => visit(connection, clientId, true)),
  )

const describeAccount = ({ username, clientid }: Account) =>
  clientid ? `${quote(username)} (client id ${quote(clientid)})` : quote(username)

const groupsAtRisk = (accounts: ReadonlyArray<Account>) =>
  apiError(
    "conflict",
    "CONFLICT",
    `nothing was changed: ${accounts.map(describeAccount).join(", ")} may be in a $share group, where Mosquitto ` +
      "would go on giving an offline session its turn, and drop those messages; give end_sessions or no_offline_sessions",
    "Give the client ids of its offline persistent sessions in query.end_sessions. If it has none in a group, set query.no_offline_sessions to true.",
  )

const unknownSessions = (clientIds: ReadonlyArray<string>) =>
  apiError(
    "not_found",
    "CLIENTID_NOT_FOUND",
    `no persistent session has the id ${clientIds.map((id) => quote(id)).join(", ")}, so no rule or user was changed`,
    "Any others in end_sessions are ended. Correct the id, or if no session is left, set query.no_offline_sessions to true.",
  )

/** Comes before a withdrawal. Ends the named sessions, and refuses if the caller says nothing of those at risk. */
export const settleSessions = Effect.fnUntraced(function* (
  link: Link,
  atRisk: ReadonlyArray<Account>,
  { end_sessions: clientIds = [], no_offline_sessions: isConfirmed = false }: SessionQuery,
) {
  if (atRisk.length > 0 && clientIds.length === 0 && !isConfirmed) yield* groupsAtRisk(atRisk)
  const unknown = yield* Effect.filter(new Set(clientIds), (id) =>
    Effect.map(endSession(link, id), (existed) => !existed),
  )
  // A mistyped id would leave the real session in its group.
  if (unknown.length > 0) yield* unknownSessions(unknown)
})
