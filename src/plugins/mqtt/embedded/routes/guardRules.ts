import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { invalidArguments } from "../../../../toolkit/ToolError.ts"
import * as Field from "../../../../lib/schema/Field.ts"
import { quote } from "../../../../lib/schema/nearest.ts"
import { Name, rulesPath } from "../../rest/guardShapes.ts"
import { Paged, pageOf, pageQuery } from "../../../../toolkit/rest/pages.ts"
import { apiError, route } from "../../rest/route.ts"
import { everyone, RuleList, Rules } from "../Rules.ts"
import { inOneCommit } from "../Table.ts"

const order =
  "They bind MQTT clients, not tools. The first match decides: client's, user's, everyone's; none allows."

type List = typeof RuleList.Type

/** The routes of users and of clients differ in the name of one field. */
const routesFor = (table: "users" | "clients", field: "username" | "clientid", whom: string) => {
  // Typed as one of the two, since a computed key has no type of its own.
  const key = field as "username"
  const params = { [key]: Name }
  const Row = Schema.Struct({ ...(params as { username: typeof Name }), rules: RuleList })
  const toRow = ([name, rules]: readonly [string, List]) => ({ [key]: name, rules }) as typeof Row.Type
  const one = {
    path: `${rulesPath}/${table}/{${field}}`,
    params: params as { username: typeof Name },
  } as const
  const missing = (name: string) =>
    apiError("not_found", "NOT_FOUND", `${quote(name)} has no rules`, "List the rules, or add some.")
  const like = `like_${field}` as "like_username"
  const part = Field.optional(Schema.String, "Part of a name.")

  return [
    route({
      method: "GET",
      path: `${rulesPath}/${table}`,
      description: `List the authorization rules of each ${whom}.`,
      query: { ...pageQuery, ...({ [like]: part } as { like_username: typeof part }) },
      success: Paged(Row),
      handler: ({ query }) =>
        Rules.useSync((rules) =>
          pageOf(
            rules[table].rows.entries().filter(([name]) => name.includes(query[like] ?? "")),
            query,
            toRow,
          ),
        ),
    }),
    route({
      method: "POST",
      path: `${rulesPath}/${table}`,
      description: `Add rules for a ${whom} that has none. ${order}`,
      body: Schema.Array(Row).check(Schema.isBetweenLength(1, inOneCommit.concurrency)),
      handler: Effect.fnUntraced(function* ({ body }) {
        const { rows, put } = (yield* Rules)[table]
        const names = body.map((row) => row[key])
        const taken = names.find((name, index) => rows.has(name) || names.indexOf(name) < index)
        if (taken !== undefined) {
          const message = `${quote(taken)} already has rules, so nothing was added`
          return yield* apiError("conflict", "ALREADY_EXISTS", message, "Replace them with PUT.")
        }
        yield* Effect.forEach(body, (row) => put(row[key], row.rules), inOneCommit)
      }, inTurn),
    }),
    route({
      method: "GET",
      ...one,
      description: `Get the rules of one ${whom}.`,
      success: Row,
      handler: Effect.fnUntraced(function* ({ [key]: name }) {
        const rules = (yield* Rules)[table].rows.get(name)
        return rules === undefined ? yield* missing(name) : toRow([name, rules])
      }),
    }),
    route({
      method: "PUT",
      ...one,
      description: `Replace the rules of one ${whom}. ${order}`,
      body: Row,
      handler: Effect.fnUntraced(function* ({ [key]: name, body }) {
        if (body[key] !== name) return yield* invalidArguments(`body.${field}: must equal the path's`)
        yield* (yield* Rules)[table].put(name, body.rules)
      }, inTurn),
    }),
    route({
      method: "DELETE",
      ...one,
      description: `Delete the rules of one ${whom}.`,
      handler: Effect.fnUntraced(function* ({ [key]: name }) {
        if (!(yield* (yield* Rules)[table].remove(name))) return yield* missing(name)
      }),
    }),
  ]
}

const inTurn = <A, E, R>(change: Effect.Effect<A, E, R>) =>
  Rules.use((rules) => rules.edits.withPermit(change))

const Common = Schema.Struct({ rules: RuleList })

export const ruleRoutes = [
  ...routesFor("users", "username", "user or key name"),
  ...routesFor("clients", "clientid", "client id"),
  route({
    method: "GET",
    path: `${rulesPath}/all`,
    description: "Get the authorization rules for everyone.",
    success: Common,
    handler: () => Rules.useSync(({ all }) => ({ rules: all.rows.get(everyone) ?? [] })),
  }),
  route({
    method: "POST",
    path: `${rulesPath}/all`,
    description: `Replace the rules for everyone. ${order}`,
    body: Common,
    handler: ({ body }) => Rules.use(({ all }) => all.put(everyone, body.rules)),
  }),
  route({
    method: "DELETE",
    path: `${rulesPath}/all`,
    description: "Delete the rules for everyone.",
    handler: () => Rules.use(({ all }) => Effect.asVoid(all.remove(everyone))),
  }),
]
