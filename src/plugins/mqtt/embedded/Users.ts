import { randomBytes, scrypt, timingSafeEqual } from "node:crypto"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Schema from "effect/Schema"
import * as Semaphore from "effect/Semaphore"
import { quote } from "../../../lib/schema/nearest.ts"
import { apiError } from "../rest/route.ts"
import { HashQueue } from "./HashQueue.ts"
import { openTable } from "./Table.ts"

/** Stored with each hash, so that a later release can raise it. */
const cost = { N: 2 ** 14, r: 8, p: 5 }

const Password = Schema.Struct({
  cost: Schema.Struct({ N: Schema.Int, r: Schema.Int, p: Schema.Int }),
  salt: Schema.Uint8Array,
  hash: Schema.Uint8Array,
})
export const User = Schema.Struct({
  user_id: Schema.String,
  is_superuser: Schema.Boolean,
  password: Password,
})

const derive = (secret: string, salt: Uint8Array, options: typeof cost) =>
  new Promise<Uint8Array>((resolve, reject) =>
    scrypt(secret, salt, 32, options, (error, hash) => (error ? reject(error) : resolve(hash))),
  )

const noSuchUser = (id: string) =>
  apiError("not_found", "NOT_FOUND", `there is no user ${quote(id)}`, "List the users.")

const make = Effect.gen(function* () {
  const table = yield* openTable("mqtt_users", User, { limit: { mebibytes: 64, of: "users" } })
  const writeLock = yield* Semaphore.make(1)
  const logins = new HashQueue()

  // The write lock lets one of these run at a time.
  const hashPassword = (secret: string) => {
    const salt = randomBytes(16)
    return Effect.map(Effect.uninterruptible(Effect.promise(() => derive(secret, salt, cost))), (hash) => ({
      cost,
      salt,
      hash,
    }))
  }

  const get = (id: string) =>
    Effect.suspend(() => {
      const user = table.rows.get(id)
      return user === undefined ? Effect.fail(noSuchUser(id)) : Effect.succeed(user)
    })

  const create = Effect.fnUntraced(function* (user_id: string, secret: string, is_superuser: boolean) {
    if (table.rows.has(user_id)) {
      const message = `the user ${quote(user_id)} exists`
      return yield* apiError("conflict", "ALREADY_EXISTS", message, "Change it with PUT, or pick another id.")
    }
    const user = { user_id, is_superuser, password: yield* hashPassword(secret) }
    return yield* Effect.as(table.put(user_id, user), user)
  }, writeLock.withPermit)

  const update = Effect.fnUntraced(function* (
    id: string,
    change: { readonly password?: string; readonly is_superuser?: boolean },
  ) {
    const old = yield* get(id)
    const password = change.password === undefined ? old.password : yield* hashPassword(change.password)
    const user = { user_id: id, is_superuser: change.is_superuser ?? old.is_superuser, password }
    return yield* Effect.as(table.put(id, user), user)
  }, writeLock.withPermit)

  const verify = Effect.fnUntraced(function* (id: string, secret: string, address = "") {
    const password = table.rows.get(id)?.password
    if (password === undefined) return false
    const hash = yield* logins.run(address, () => derive(secret, password.salt, password.cost))
    if (hash === undefined) return "busy" as const
    // The user may have been deleted, or given another password, in the meantime.
    return timingSafeEqual(hash, password.hash) && table.rows.get(id)?.password === password
  })

  return {
    get,
    create,
    update,
    verify,
    all: () => table.rows.values(),
    isSuperuser: (id: string) => table.rows.get(id)?.is_superuser === true,
    remove: (id: string) => writeLock.withPermit(Effect.andThen(get(id), table.remove(id))),
  }
})

/** The accounts that log in to the embedded broker with a password. They give no access over HTTP. */
export class Users extends Context.Service<Users, Effect.Success<typeof make>>()("mqdesk/mqtt/Users") {
  static readonly layer = Layer.effect(Users, make)
}
