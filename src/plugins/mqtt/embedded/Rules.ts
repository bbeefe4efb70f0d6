import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Schema from "effect/Schema"
import * as Semaphore from "effect/Semaphore"
import * as Field from "../../../lib/schema/Field.ts"
import { ruleVerdict } from "../rest/guardShapes.ts"
import { filterProblem } from "../topics.ts"
import { openTable } from "./Table.ts"

const literalPrefix = "eq "
const placeholder = /\$\{(clientid|username)\}/g

const ruleTopicProblem = (topic: string) =>
  topic.replaceAll(placeholder, "").includes("${")
    ? "the only placeholders are ${clientid} and ${username}"
    : filterProblem(topic.startsWith(literalPrefix) ? topic.slice(literalPrefix.length) : topic)

const Rule = Schema.Struct({
  topic: Field.required(
    Schema.String.check(Schema.makeFilter(ruleTopicProblem)),
    'A filter, which may hold ${clientid} and ${username}. "eq a/#" means that very text.',
  ),
  ...ruleVerdict,
  qos: Field.optional(Schema.Array(Schema.Literals([0, 1, 2])), "Only at these levels."),
  retain: Field.optional(
    Schema.Union([Schema.Boolean, Schema.Literal("all")]),
    "Only for publishes with this flag.",
  ),
})
type Rule = typeof Rule.Type

export const RuleList = Schema.Array(Rule).check(Schema.isMaxLength(100))

export interface Subject {
  readonly clientId: string
  /** A user's id or a key's name. An anonymous client has none, whatever it claims. */
  readonly username: string | undefined
}

export interface Attempt {
  readonly action: "publish" | "subscribe"
  /** A topic, or a subscription's filter. */
  readonly topic: string
  readonly qos: number
  readonly retain?: boolean
}

/** Whether the rule selects every topic that `topic` does. A name in a placeholder is text within one level. */
export const covers = (
  rule: Pick<Rule, "topic" | "permission">,
  topic: string,
  subject: Subject,
): boolean => {
  if (rule.topic.startsWith(literalPrefix)) return rule.topic.slice(literalPrefix.length) === topic
  if (subject.username === undefined && rule.topic.includes("${username}")) return false
  // Wildcards leave out `$` topics, but whoever denies `#` means those too.
  if (rule.permission === "allow" && topic.startsWith("$") && /^[+#]/.test(rule.topic)) return false
  const filled = (level: string) =>
    level.replaceAll(placeholder, (_, name) =>
      name === "clientid" ? subject.clientId : `${subject.username}`,
    )
  const wanted = rule.topic.split("/")
  const levels = topic.split("/")
  for (const [index, level] of wanted.entries()) {
    if (level === "#") return true
    const given = levels[index]
    if (given === undefined || given === "#") return false
    if (level !== "+" && (given === "+" || given !== filled(level))) return false
  }
  return wanted.length === levels.length
}

const applies = (rule: Rule, { action, topic, qos, retain }: Attempt, subject: Subject) =>
  (rule.action === "all" || rule.action === action) &&
  (rule.qos?.some((level) => level === qos) ?? true) &&
  (action === "subscribe" || typeof rule.retain !== "boolean" || rule.retain === retain) &&
  covers(rule, topic, subject)

/** The one key of the table `all`. */
export const everyone = "all"

const make = Effect.gen(function* () {
  const clients = yield* openTable("mqtt_client_rules", RuleList)
  const users = yield* openTable("mqtt_user_rules", RuleList)
  const all = yield* openTable("mqtt_common_rules", RuleList)

  /** The first rule that applies decides: the client's, the user's, then everyone's. With none, it is allowed. */
  const allow = (subject: Subject, attempt: Attempt): boolean => {
    const first = (rules: ReadonlyArray<Rule> | undefined) =>
      rules?.find((rule) => applies(rule, attempt, subject))
    const rule =
      first(clients.rows.get(subject.clientId)) ??
      first(subject.username === undefined ? undefined : users.rows.get(subject.username)) ??
      first(all.rows.get(everyone))
    return rule?.permission !== "deny"
  }
  /** Held by an edit that looks before it writes. */
  const edits = yield* Semaphore.make(1)
  return { clients, users, all, edits, allow }
})

/** What the embedded broker's clients may publish and receive. */
export class Rules extends Context.Service<Rules, Effect.Success<typeof make>>()("mqdesk/mqtt/Rules") {
  static readonly layer = Layer.effect(Rules, make)
}
