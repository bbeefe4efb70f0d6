import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import type * as Semaphore from "effect/Semaphore"
import * as Field from "../../../lib/schema/Field.ts"
import { Paged, pageOf, pageQuery } from "../../../toolkit/rest/pages.ts"
import { usersRoute, Name, oneUser, Password } from "../rest/managementShapes.ts"
import { route } from "../rest/route.ts"
import { stringProblem } from "../topics.ts"
import {
  type Account,
  deleteFallback,
  deleteRole,
  getAccount,
  listAccounts,
  lockOutError,
  roleOf,
  withdrawnRoleOf,
} from "./accounts.ts"
import { change } from "./dynamicSecurity.ts"
import { warnOfLeftovers } from "./leftovers.ts"
import type { Link } from "./Link.ts"
import { sessionQuery, settleSessions } from "./sessions.ts"
import { deletionEndangersGroups } from "./shareGroups.ts"
import { createUser, maySubscribe } from "./withdrawal.ts"

const loginFields = {
  // Mosquitto would cut a password at a NUL.
  password: Password.check(Schema.makeFilter(stringProblem)),
  is_superuser: Field.optional(
    Schema.Boolean.check(
      Schema.makeFilter((asked) => !asked || "Mosquitto has no superusers; give the user rules"),
    ),
    "Must be false, since Mosquitto has no superusers.",
  ),
}

const User = Schema.Struct({ user_id: Schema.String, disabled: Schema.optionalKey(Schema.Boolean) })

const toUser = ({ username, disabled }: Account) => ({ user_id: username, ...(disabled && { disabled }) })

export const userRoutes = (link: Link, editLock: Semaphore.Semaphore) => [
  route({
    method: "GET",
    ...usersRoute,
    description: "List the users who may log in to the broker.",
    query: {
      ...pageQuery,
      like_user_id: Field.optional(Schema.String, "Only users whose name contains this."),
    },
    success: Paged(User),
    handler: ({ query }) =>
      Effect.map(listAccounts(link), (accounts) => {
        const found = accounts.filter(({ username }) => username.includes(query.like_user_id ?? ""))
        return pageOf(found, query, toUser, found.length)
      }),
  }),
  route({
    method: "POST",
    ...usersRoute,
    description:
      "Create an MQTT user. By default Mosquitto lets it neither publish nor subscribe until it has rules.",
    body: Schema.Struct({ user_id: Name, ...loginFields }),
    success: User,
    status: 201,
    handler: ({ body }) =>
      Effect.as(editLock.withPermit(createUser(link, body.user_id, body.password)), {
        user_id: body.user_id,
      }),
  }),
  route({
    method: "GET",
    ...oneUser,
    description: "Read one user who may log in to the MQTT broker.",
    success: User,
    handler: ({ user_id: username }) => Effect.map(getAccount(link, username), toUser),
  }),
  route({
    method: "PUT",
    ...oneUser,
    description: "Set a user's password, which disconnects the user.",
    body: Schema.Struct(loginFields),
    success: User,
    handler: ({ user_id: username, body: { password } }) =>
      Effect.gen(function* () {
        if (username === link.username) return yield* lockOutError("changing the password of")
        yield* change(link, { command: "setClientPassword", username, password })
        return toUser(yield* getAccount(link, username))
      }),
  }),
  route({
    method: "DELETE",
    ...oneUser,
    description: "Delete a user and its rules, and disconnect it.",
    query: sessionQuery,
    warning: warnOfLeftovers,
    handler: ({ user_id: username, query }) =>
      Effect.gen(function* () {
        if (username === link.username) yield* lockOutError("deleting")
        const account = yield* getAccount(link, username)
        yield* settleSessions(link, (yield* deletionEndangersGroups(link, account)) ? [account] : [], query)
        const couldSubscribe = yield* maySubscribe(link, account)
        // The account goes first, so that it is never left without its deny rules.
        yield* change(link, { command: "deleteClient", username })
        yield* deleteRole(link, roleOf(username))
        yield* deleteRole(link, withdrawnRoleOf(username))
        yield* deleteFallback(link, username)
        return couldSubscribe
      }).pipe(editLock.withPermit),
  }),
]
