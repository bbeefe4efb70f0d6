// Keeps passwords and tokens out of replies, and the stand-in for them out of requests.
import * as Predicate from "effect/Predicate"

/** Not a broker's own marker, so that finding it in a body can mean only one thing. */
export const redactionMarker = "<redacted by mqdesk>"

const secretName =
  /(passw(or)?d|passphrase|secret|token|credentials?|authorization|cookie|(private|api|access|secret|license)[_-]?key|keyfile|password_hash|^key)$/i

const withoutUrlPasswords = (text: string) =>
  text.replaceAll(/(:\/\/[^\s/:@]{0,256}:)[^\s/@]{1,1024}@/g, `$1${redactionMarker}@`)

export const redactJson = (value: unknown, name = ""): unknown => {
  if (typeof value === "string")
    return value !== "" && (secretName.test(name) || value.includes("PRIVATE KEY-----"))
      ? redactionMarker
      : withoutUrlPasswords(value)
  if (Array.isArray(value)) return value.map((item) => redactJson(item, name))
  if (!Predicate.isObject(value)) return value
  return Object.fromEntries(Object.entries(value).map(([key, field]) => [key, redactJson(field, key)]))
}

/** For configuration as text, where settings read `name = value` or `name: value`. */
export const redactText = (text: string): string =>
  withoutUrlPasswords(text).replaceAll(
    /(?<![\w-])([\w-]{1,64})("?[ \t]{0,8}[=:][ \t]{0,8})("""[^]*?"""|"(?:[^"\\\n]|\\.)*"|[^\s,{}[\]"]+)/g,
    (whole, name: string, sign: string, value: string) =>
      secretName.test(name) || value.includes("PRIVATE KEY-----")
        ? `${name}${sign}"${redactionMarker}"`
        : whole,
  )
