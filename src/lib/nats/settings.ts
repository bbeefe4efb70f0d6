import * as Schema from "effect/Schema"
import * as Field from "../schema/Field.ts"
import { Secret } from "../schema/section.ts"
import { clientTlsFields } from "../tls.ts"

// No message quotes the URL, since it may hold a password.
const isServerList = (text: string) =>
  text
    .split(",")
    .every(
      (each) =>
        /^(nats|tls):$/.test(URL.parse(each.trim())?.protocol ?? "") && URL.parse(each.trim())?.hostname,
    ) || "expected nats://HOST:PORT or tls://HOST:PORT, or several joined by commas"

/** How to reach and log in to one NATS system. */
export const natsConnection = (purpose: string) => ({
  url: Field.optional(
    Schema.RedactedFromValue(Schema.String.check(Schema.makeFilter(isServerList))),
    purpose,
  ),
  credentials_file: Field.optional(Schema.NonEmptyString, "A `.creds` file, with a user's JWT and seed."),
  nkey_seed: Field.optional(Secret, "A user's nkey seed."),
  token: Field.optional(Secret, "A login token. A user and password go in the URL."),
  ...clientTlsFields("Setting it requires TLS."),
})

export type NatsConnectionSettings = Schema.Struct.Type<ReturnType<typeof natsConnection>>
