import * as Effect from "effect/Effect"
import * as HttpServerResponse from "effect/http/HttpServerResponse"
import type { StoreError } from "../store/StoreError.ts"

/** An HTTP-level refusal, in the management API's error shape. */
export const refusal = (
  status: number,
  code: string,
  message: string,
  headers: Record<string, string> = {},
) => HttpServerResponse.jsonUnsafe({ code, message }, { status, headers })

export const tooMany = (message: string, waitMs: number) =>
  refusal(429, "TOO_MANY_REQUESTS", message, { "retry-after": String(Math.ceil(waitMs / 1000)) })

const unavailable = refusal(
  503,
  "SERVICE_UNAVAILABLE",
  "The service can't reach its state store. Retry shortly.",
  {
    "retry-after": "1",
  },
)

export const storeUnavailable = (error: StoreError) =>
  Effect.as(Effect.logError(`the state store failed: ${error.message}`), unavailable)
