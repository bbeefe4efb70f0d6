// Keeps passwords and tokens out of replies, and the stand-in for them out of requests.
import * as Predicate from "effect/Predicate"

// Sought without the brackets, which JSON encoders often escape.
const markerWords = "redacted by mqdesk"

/** Not a broker's own marker, so that finding it in a body can mean only one thing. */
export const redactionMarker = `<${markerWords}>`

export const markerProblem = `it holds "${redactionMarker}", which would overwrite a real secret`

export const carriesMarker = (body: unknown): boolean =>
  (Buffer.isBuffer(body) ? body : JSON.stringify(body ?? "")).includes(markerWords)

const nameEnding =
  /passw(?:or)?d(?:_hash)?|passphrase|secret|token|jwt|credentials?|authorization|cookie|(?:private|api|access|account|secret|license)[_-]?key|keyfile|(?<![\w-])key/
    .source

const secretName = new RegExp(`(?:${nameEnding})$`, "i")

/** `name = value` and `name: value`, as configuration, logs, JSON and Erlang terms write them. */
const secretSetting = new RegExp(
  String.raw`((?:${nameEnding})(?:\\?"|')?(?:>>)?[ \t]{0,8}(?:=>|[=:])[ \t]{0,8}(?:<<(?="))?)` +
    String.raw`(?!\\?"?${redactionMarker})` +
    String.raw`("""[^]*?(?:"""|$)|"(?:[^"\\\n]|\\.)*"?|\\".*?\\"|'[^'\n]*'|(?!<<")(?:Bearer |Basic )?[^\s,{}[\]">][^\s,{}[\]"]*)`,
  "gi",
)

const secretParameter = new RegExp(String.raw`([?&][\w-]{0,64}?(?:${nameEnding})=)(?!\$\{)[^\s&"<]+`, "gi")

const withoutUrlSecrets = (text: string) =>
  text
    .replaceAll(/(:\/\/[^\s/:@]{0,256}:)[^\s/]{1,1024}@/g, `$1${redactionMarker}@`)
    .replaceAll(secretParameter, `$1${redactionMarker}`)

/** An empty value shows that none is set, and `${password}` is a template's placeholder. */
const hidesNothing = /^(\$\{[\w.]+\})?$/

export const redactJson = (value: unknown, name = ""): unknown => {
  if (typeof value === "string")
    return (secretName.test(name) && !hidesNothing.test(value)) || value.includes("PRIVATE KEY-----")
      ? redactionMarker
      : withoutUrlSecrets(value)
  // Under a longer name a number is a counter, such as `bad_username_or_password`.
  if (typeof value === "number") return /^(password|secret)$/i.test(name) ? redactionMarker : value
  if (Array.isArray(value)) return value.map((item) => redactJson(item, name))
  // `JSON.rawJSON`, which holds a big integer, has no prototype.
  if (!Predicate.isObject(value) || Object.getPrototypeOf(value) === null) return value
  return Object.fromEntries(Object.entries(value).map(([key, field]) => [key, redactJson(field, key)]))
}

export const redactText = (text: string): string =>
  withoutUrlSecrets(text)
    .replaceAll(/-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----[^]*?(?:PRIVATE KEY-----|$)/g, redactionMarker)
    .replaceAll(secretSetting, (_, start: string, value: string) => {
      const quote = /^(\\?"|')/.exec(value)?.[0] ?? ""
      return start + quote + redactionMarker + quote
    })
