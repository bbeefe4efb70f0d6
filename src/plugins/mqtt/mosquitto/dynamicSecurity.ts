// The command protocol of Mosquitto's dynamic security plugin.
import { randomUUID } from "node:crypto"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Schema from "effect/Schema"
import { withRequestSpan } from "../../../lib/requestSpan.ts"
import { ToolError } from "../../../toolkit/ToolError.ts"
import type { Connection } from "../client/Connection.ts"
import { failureCode, publishRefused } from "../client/errors.ts"
import { subscribeOn } from "../client/subscriber.ts"
import { type Link, withConnection } from "./Link.ts"

const commandTopic = "$CONTROL/dynamic-security/v1"

export interface Command {
  readonly command: string
  readonly [field: string]: unknown
}

const Response = Schema.Struct({
  correlationData: Schema.optionalKey(Schema.String),
  data: Schema.optionalKey(Schema.Unknown),
  error: Schema.optionalKey(Schema.String),
})
type Response = typeof Response.Type

const decodeResponses = Schema.decodeUnknownOption(
  Schema.fromJsonString(Schema.Struct({ responses: Schema.Array(Response) })),
)

const subscribeToResponses = (connection: Connection) =>
  subscribeOn(connection, [`${commandTopic}/response`], 0)

const request = ({ client, exchange }: Connection, command: Command) => {
  const answered = exchange<Response, ToolError>((resume) => {
    // Every administrator receives every response, so ours is found by this id.
    const correlationData = randomUUID()
    client.on("message", (_topic, payload) => {
      const { responses = [] } = Option.getOrUndefined(decodeResponses(payload.toString())) ?? {}
      const ours = responses.find((response) => response.correlationData === correlationData)
      if (ours !== undefined) resume(Effect.succeed(ours))
    })
    const text = JSON.stringify({ commands: [{ ...command, correlationData }] })
    client.publish(commandTopic, text, { qos: 1 }, (error) => {
      if (error && "code" in error && typeof error.code === "number")
        resume(Effect.fail(publishRefused(error.code)))
    })
  })
  return withRequestSpan(`mosquitto ${command.command}`, answered, failureCode)
}

/** Whether the plugin answers this account. Without it the command is just acknowledged, so silence means no. */
export const isAdministrator = Effect.fnUntraced(function* (connection: Connection, username: string) {
  yield* subscribeToResponses(connection)
  // Mosquitto answers in the next turn of its loop, and each ping takes a turn.
  const silence = Effect.replicateEffect(connection.roundTrip, 5)
  return yield* Effect.raceFirst(
    Effect.map(request(connection, { command: "getClient", username }), ({ error }) => error === undefined),
    Effect.as(silence, false),
  )
})

const dataOf = ({ command }: Command, { data, error }: Response) => {
  if (error === undefined) return Effect.succeed(data)
  // The plugin has no error codes, only these texts.
  const code = /not found/i.test(error) ? "not_found" : /already/i.test(error) ? "conflict" : "backend_error"
  const apiCode = { not_found: "NOT_FOUND", conflict: "ALREADY_EXISTS", backend_error: undefined }[code]
  const message = `Mosquitto refused ${command}: ${error}`
  return Effect.fail(new ToolError({ code, message, ...(apiCode && { apiCode }) }))
}

/** Runs a command and decodes its answer, which drops every field that the schema doesn't name. */
export const query = <A>(link: Link, command: Command, schema: Schema.Codec<A, unknown>) =>
  withConnection(link, (connection) =>
    Effect.andThen(subscribeToResponses(connection), request(connection, command)),
  ).pipe(
    Effect.flatMap((response) => dataOf(command, response)),
    Effect.flatMap(Schema.decodeUnknownEffect(schema)),
    Effect.catchTag("SchemaError", () =>
      Effect.fail(
        new ToolError({
          code: "backend_error",
          message: `cannot read Mosquitto's answer to ${command.command}`,
        }),
      ),
    ),
  )

/**
 * Runs a command that changes something. Mosquitto disconnects the clients that a change affects, which may
 * include us before it answers. `tookEffect` then checks whether the change was made.
 */
export const change = (
  link: Link,
  command: Command,
  tookEffect: Effect.Effect<boolean, ToolError> = Effect.succeed(false),
) =>
  withConnection(link, (connection) =>
    Effect.andThen(
      subscribeToResponses(connection),
      request(connection, command).pipe(
        Effect.flatMap((response) => Effect.asVoid(dataOf(command, response))),
        Effect.catchTag("Disconnected", ({ reason }) =>
          Effect.flatMap(tookEffect, (done) =>
            done ? Effect.void : Effect.fail(unconfirmed(command, reason)),
          ),
        ),
      ),
    ),
  )

const unconfirmed = ({ command }: Command, reason: string) =>
  new ToolError({
    code: "backend_error",
    message: `Mosquitto did not confirm ${command}, which may or may not have taken effect: ${reason}`,
    suggestions: ["Read the current state before you retry."],
  })
