// All that the rest of the service knows of OAuth. The code behind it loads only if an issuer is set.
import * as Context from "effect/Context"
import type * as Effect from "effect/Effect"
import type { HttpServerResponse } from "effect/http/HttpServerResponse"
import type { Credentials } from "../access/Authenticator.ts"
import type { Caller } from "../toolkit/Caller.ts"

/** Whether the credentials are a bearer JWT, whose header is JSON in base64. */
export const isToken = ({ username, secret }: Credentials): boolean =>
  username === undefined && secret.startsWith("eyJ") && secret.includes(".")

export class OAuth extends Context.Service<
  OAuth,
  {
    /** Fails with the refusal to send. */
    readonly admit: (token: string) => Effect.Effect<Caller, HttpServerResponse>
    readonly noCredentials: HttpServerResponse
    readonly wrongCredentials: HttpServerResponse
    /** The challenge for a call that a token with one more scope could make. */
    readonly stepUp: (caller: Caller, tool: string) => string | undefined
  }
>()("mqdesk/http/OAuth") {}
