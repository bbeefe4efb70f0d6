// What the user, rule and retained routes have in common on every broker that mqdesk serves them for.
import * as Schema from "effect/Schema"
import * as Field from "../../../lib/schema/Field.ts"
import { stringProblem, topicProblem } from "../topics.ts"

/** A client id or user name. */
export const Name = Schema.String.check(
  Schema.makeFilter((name) => (name === "" ? "must not be empty" : stringProblem(name))),
)

export const Password = Schema.String.check(Schema.isBetweenLength(1, 1024))

const authenticator = "password_based:built_in_database"
const id = Field.required(Schema.Literals([authenticator]), `The authenticator: always ${authenticator}.`)

export const usersRoute = { path: "/authentication/{id}/users", params: { id } } as const
export const oneUser = {
  path: "/authentication/{id}/users/{user_id}",
  params: { id, user_id: Name },
} as const

export const rulesPath = "/authorization/sources/built_in_database/rules"

export const ruleEffectFields = {
  permission: Schema.Literals(["allow", "deny"]),
  action: Schema.Literals(["publish", "subscribe", "all"]),
}

export const retainedMessageRoute = {
  path: "/mqtt/retainer/message/{topic}",
  params: { topic: Schema.String.check(Schema.makeFilter(topicProblem)) },
} as const
