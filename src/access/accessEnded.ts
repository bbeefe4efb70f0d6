// Why credentials that a call began with no longer hold.
import { ToolError } from "../toolkit/ToolError.ts"

const ended = (message: string, next: string) =>
  new ToolError({
    code: "permission_denied",
    status: 401,
    message: `the call was stopped, since ${message}`,
    suggestions: [next],
  })

const newKey = "Ask an operator for a new secret."
const newToken = "Get a new token, then call again."

export const keyRevoked = ended("its API key was revoked or rotated", newKey)
export const keyExpired = ended("its API key has expired", newKey)
export const tokenExpired = ended("its token has expired", newToken)
export const tokenWithdrawn = ended("the issuer has withdrawn the key that signed its token", newToken)

export const unconfirmed = new ToolError({
  code: "backend_error",
  message: "the call was stopped, since the service can't check that its credentials are still valid",
  suggestions: ["Retry shortly. A write may have taken effect, so check that first."],
})
