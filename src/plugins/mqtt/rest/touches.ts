// What an operation touches follows from its path, so every kind of broker confines and records it alike.
import * as Arr from "effect/Array"
import * as Predicate from "effect/Predicate"
import type { Touches } from "../../../toolkit/Confinement.ts"
import type { Operation } from "../../../toolkit/rest/Operation.ts"
import { topics } from "../namespace.ts"
import { publishes } from "./policy.ts"

/** The field of a value, or of each item of a list. */
const fieldOf = (value: unknown, name: string): Array<unknown> =>
  Arr.ensure(value).map((item) => (Predicate.isObject(item) ? item[name] : undefined))

const texts = (values: ReadonlyArray<unknown>) =>
  values.filter((value) => Predicate.isString(value) || Predicate.isNumber(value)).map(String)

/** A response topic counts, since it makes the receiver publish there. */
const publishedTopics = (input: unknown) => {
  const [body] = fieldOf(input, "body")
  return texts([...fieldOf(body, "topic"), ...fieldOf(fieldOf(body, "properties"), "response_topic")])
}

const oneTopic = /^\/(topics|mqtt\/(retainer\/message|topic_metrics|delayed\/messages))\/\{topic\}$/

const namingParameter = /(?<=\{)(clientid|username|user_id|uid|who|topic|name|filename|id)(?=\})/g

/** The field that names a body's subject. No other is read, since it may hold a secret. */
const namingFields = [
  [/^\/banned$/, "who"],
  [/\/authentication(\/\{id\})?\/users$/, "user_id"],
  [/\/rules\/users$/, "username"],
  [/\/rules\/clients$/, "clientid"],
  [/\/(un)?subscribe(\/bulk)?$|^\/mqtt\/topic_metrics$/, "topic"],
  [/^\/(trace|connectors|actions|sources|bridges)$/, "name"],
] as const

const subjectsOf = (path: string) => {
  // In a user's path, `id` is the authenticator.
  const parameters = path.replace("/{id}/users", "").match(namingParameter) ?? []
  const field = namingFields.find(([paths]) => paths.test(path))?.[1]
  return (input: unknown) => {
    const [body] = fieldOf(input, "body")
    const inBody = path === "/clients/kickout/bulk" ? Arr.ensure(body) : field ? fieldOf(body, field) : []
    return texts([...parameters.flatMap((name) => fieldOf(input, name)), ...inBody])
  }
}

/** For a list whose handler leaves out the topics that the caller is not allowed. */
export const filteredByTopic = { in: topics, isFiltered: true } as const

/** The input holds the path's parameters and the decoded `body`. What isn't about topics is closed to confined keys. */
export const touchesOf = (key: Pick<Operation, "method" | "path">): Touches<unknown> => {
  if (key.method === "GET" && key.path === "/status") return "nothing"
  if (publishes(key)) return { in: topics, names: publishedTopics }
  const names = subjectsOf(key.path)
  return oneTopic.test(key.path) ? { in: topics, names } : { names }
}
