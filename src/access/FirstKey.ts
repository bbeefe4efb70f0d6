import { existsSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs"
import { dirname, join } from "node:path"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Redacted from "effect/Redacted"
import * as Schema from "effect/Schema"
import { Settings } from "../config/Settings.ts"
import { StartupError } from "../lib/StartupError.ts"
import { Buckets } from "../store/Buckets.ts"
import type { StoreError } from "../store/StoreError.ts"
import { Keys } from "./Keys.ts"

const name = "admin"

/** 0.1.0 starts only if `first_key_made` is a boolean, so text there keeps it off a store that it would misread. */
const upgraded = "not for 0.1.0"
export const Mark = Schema.Union([Schema.Boolean, Schema.Literal(upgraded)])

const save = (file: string, secret: Redacted.Redacted) =>
  Effect.try({
    try: () => {
      mkdirSync(dirname(file), { recursive: true, mode: 0o700 })
      rmSync(file, { force: true })
      writeFileSync(file, `${Redacted.value(secret)}\n`, { mode: 0o600, flag: "wx", flush: true })
    },
    catch: (cause) => new StartupError({ message: `cannot save the first key: ${(cause as Error).message}` }),
  })

/** The administrator key of the first start. Later starts make none, so revoking it is final. */
export class FirstKey extends Context.Service<
  FirstKey,
  {
    readonly file: string
    /** Gives the secret to the first start that gets as far as serving, and to no other. */
    readonly claim: Effect.Effect<Redacted.Redacted | undefined, StoreError>
  }
>()("mqdesk/access/FirstKey") {
  static readonly layer = Layer.effect(
    FirstKey,
    Effect.gen(function* () {
      const file = join((yield* Settings).data_dir, `${name}.key`)
      const keys = yield* Keys
      // A lost mark must not make another administrator.
      const marks = yield* (yield* Buckets).open("marks", Mark, { ifUnreadable: () => true })

      const made = yield* marks.get("first_key_made")
      if (made === undefined) {
        yield* keys.create({ name, role: "administrator" }).pipe(
          Effect.flatMap((key) => Effect.tapError(save(file, key.api_secret), () => keys.revoke(name))),
          // An operator or another replica has made a key of that name already.
          Effect.catchTag("KeyError", () => Effect.void),
        )
        yield* marks.put("first_key_made", upgraded)
      } else if (made.value !== upgraded) {
        // A full store must still start, so that it can be freed. The next start tries again.
        yield* Effect.ignore(marks.put("first_key_made", upgraded), { log: "Warn" })
      }

      const claim = Effect.gen(function* () {
        if (!existsSync(file) || !(yield* marks.create("first_key_shown", true))) return undefined
        return Redacted.make(readFileSync(file, "utf8").trim())
      })
      return { file, claim }
    }),
  )
}
