import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Schema from "effect/Schema"
import * as Semaphore from "effect/Semaphore"
import * as Field from "../../../lib/schema/Field.ts"
import type { Attempt } from "../CallGuard.ts"
import { ruleEffectFields } from "../rest/managementShapes.ts"
import { filterProblem } from "../topics.ts"
import { openTable } from "./Table.ts"

export const qosLevels = [0, 1, 2]

const literalPrefix = "eq "
const placeholder = /\$\{(clientid|username)\}/g

const ruleTopicProblem = (topic: string) =>
  topic.replaceAll(placeholder, "").includes("${")
    ? "the only placeholders are ${clientid} and ${username}"
    : filterProblem(topic.startsWith(literalPrefix) ? topic.slice(literalPrefix.length) : topic)

const Rule = Schema.Struct({
  topic: Field.required(
    Schema.String.check(Schema.makeFilter(ruleTopicProblem)),
    'A topic filter, which may contain ${clientid} and ${username}. With the prefix "eq ", as in "eq a/#", wildcards are matched literally.',
  ),
  ...ruleEffectFields,
  qos: Field.optional(Schema.Array(Schema.Literals([0, 1, 2])), "The rule applies only at these QoS levels."),
  retain: Field.optional(
    Schema.Union([Schema.Boolean, Schema.Literal("all")]),
    "The rule applies only to publishes with this retain flag.",
  ),
})
type Rule = typeof Rule.Type

export const RuleList = Schema.Array(Rule).check(Schema.isMaxLength(100))

export interface Subject {
  /** A tool call has none. */
  readonly clientId: string | undefined
  /** A user's id or a key's name. An anonymous client has none, whatever it claims. */
  readonly username: string | undefined
}

/** Whether the rule selects every topic that `topic` does. A placeholder matches literally, within one level. */
export const covers = (
  rule: Pick<Rule, "topic" | "permission">,
  topic: string,
  subject: Subject,
): boolean => {
  if (rule.topic.startsWith(literalPrefix)) return rule.topic.slice(literalPrefix.length) === topic
  if (subject.username === undefined && rule.topic.includes("${username}")) return false
  if (subject.clientId === undefined && rule.topic.includes("${clientid}")) return false
  // Wildcards leave out `$` topics, but whoever denies `#` means those too.
  if (rule.permission === "allow" && topic.startsWith("$") && /^[+#]/.test(rule.topic)) return false
  const fillPlaceholders = (level: string) =>
    level.replaceAll(placeholder, (_, name) =>
      String(name === "clientid" ? subject.clientId : subject.username),
    )
  const wanted = rule.topic.split("/")
  const levels = topic.split("/")
  for (const [index, level] of wanted.entries()) {
    if (level === "#") return true
    const given = levels[index]
    if (given === undefined || given === "#") return false
    if (level !== "+" && (given === "+" || given !== fillPlaceholders(level))) return false
  }
  return wanted.length === levels.length
}

const applies = (rule: Rule, { action, topic, qos, retain }: Attempt, subject: Subject) =>
  (rule.action === "all" || rule.action === action) &&
  (rule.qos?.some((level) => level === qos) ?? true) &&
  (action === "subscribe" || typeof rule.retain !== "boolean" || rule.retain === retain) &&
  covers(rule, topic, subject)

/** The only key in the table `all`. */
export const everyone = "all"

/** Stands in for a list that can't be read, which may have denied anything. */
const denyAll = (): ReadonlyArray<Rule> => [{ topic: "#", permission: "deny", action: "all" }]

const deniesOneFilter = ({ topic, permission }: Rule) =>
  permission === "deny" && topic.startsWith(literalPrefix)

const make = Effect.gen(function* () {
  const listsThatDenyFilters = new Set<string>()
  const open = (name: string) =>
    openTable(name, RuleList, {
      onChange: (key, rules) => {
        if (rules?.some(deniesOneFilter)) listsThatDenyFilters.add(`${name}/${key}`)
        else listsThatDenyFilters.delete(`${name}/${key}`)
      },
      ifUnreadable: denyAll,
      limit: { mebibytes: 32, of: "such rules" },
    })
  const clients = yield* open("mqtt_client_rules")
  const users = yield* open("mqtt_user_rules")
  const all = yield* open("mqtt_common_rules")

  /** Checks the client's rules, then the user's, then everyone's. The first match wins. No match allows access. */
  const allow = (subject: Subject, attempt: Attempt): boolean => {
    if (attempt.qos === undefined) return qosLevels.some((qos) => allow(subject, { ...attempt, qos }))
    const firstMatch = (rules: ReadonlyArray<Rule> | undefined) =>
      rules?.find((rule) => applies(rule, attempt, subject))
    const rule =
      firstMatch(subject.clientId === undefined ? undefined : clients.rows.get(subject.clientId)) ??
      firstMatch(subject.username === undefined ? undefined : users.rows.get(subject.username)) ??
      firstMatch(all.rows.get(everyone))
    return rule?.permission !== "deny"
  }
  /** Held by an edit that reads the rules before it writes them. */
  const editLock = yield* Semaphore.make(1)
  /** Whether an `eq` rule may deny a subscription, though it denies none of its topics. */
  const deniesFilters = () => listsThatDenyFilters.size > 0
  return { clients, users, all, editLock, allow, deniesFilters }
})

/** What the embedded broker's clients and callers may publish and receive. */
export class Rules extends Context.Service<Rules, Effect.Success<typeof make>>()("mqdesk/mqtt/Rules") {
  static readonly layer = Layer.effect(Rules, make)
}
