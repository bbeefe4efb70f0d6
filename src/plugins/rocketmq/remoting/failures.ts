// Says why a request failed and what to check. Socket errors are described by their code, since their text names the host.
import type { AdminError } from "../AdminError.ts"
import type { Frame } from "./frame.ts"
import { replyCodes } from "./requests.ts"

export interface Failure {
  readonly reason: AdminError["reason"]
  /** The rest of a sentence that begins with the server's name. */
  readonly text: string
}

const unavailable = (text: string): Failure => ({ reason: "unavailable", text })

export const timedOut = (seconds: number): Failure => ({
  reason: "timeout",
  text: `did not answer within ${seconds} s`,
})

export const unreadable = (cause: unknown): Failure => ({
  reason: "invalid",
  text: `sent a reply that could not be read (${cause instanceof Error ? cause.message : String(cause)})`,
})

export const closedEarly = (hasAnswered: boolean): Failure =>
  unavailable(
    hasAnswered
      ? "closed the connection"
      : "closed the connection without answering; check the cluster's tls setting, and whether it needs a client certificate",
  )

export function socketFailure(cause: unknown, hasAnswered = false): Failure {
  const code = cause instanceof Error && "code" in cause ? String(cause.code) : "unknown error"
  if (code === "ECONNREFUSED") return unavailable("refused the connection")
  if (code === "ECONNRESET" || code === "EPIPE") return closedEarly(hasAnswered)
  if (code === "ENOTFOUND" || code === "EAI_AGAIN")
    return unavailable("has a host name that does not resolve")
  if (code.startsWith("ERR_SSL"))
    return unavailable(`failed the TLS handshake (${code}); check tls, cert_file and key_file`)
  if (code === "ERR_TLS_CERT_ALTNAME_INVALID")
    return unavailable("has a certificate that is not for its address")
  if (/CERT|SIGNATURE|_CA$/.test(code))
    return unavailable(`has a certificate that is not trusted (${code}); check ca_file`)
  return unavailable(`could not be reached (${code})`)
}

export function refusal({ code, remark }: Frame): Failure {
  // The rest of a remark is a Java stack trace.
  const detail = remark.split(/\n|, org\.apache\./, 1)[0] || "no reason given"
  if (code === replyCodes.noPermission || /AclException|Auth(entic|oriz)ationException/.test(remark)) {
    return {
      reason: "unauthorized",
      text: `denied access; check access_key, secret_key and their ACL rights (${detail})`,
    }
  }
  switch (code) {
    case replyCodes.unsupported:
      return { reason: "unsupported", text: `does not support the request (${detail})` }
    case replyCodes.busy:
    case replyCodes.unavailable:
    case replyCodes.stopping:
      return unavailable(`is busy or stopping (${detail})`)
    case replyCodes.clientTimeout:
      return { reason: "timeout", text: "got no answer from the consumer" }
    default:
      return { reason: "refused", text: `refused the request with code ${code} (${detail})` }
  }
}
