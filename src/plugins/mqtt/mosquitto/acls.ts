// Converts between EMQX's ordered rules and the ACLs of a Mosquitto role.
import * as Schema from "effect/Schema"
import * as Field from "../../../lib/schema/Field.ts"
import { ruleEffectFields } from "../rest/managementShapes.ts"
import { filterProblem, intersection } from "../topics.ts"
import type { Acl } from "./accounts.ts"

const topicProblem = (topic: string) =>
  /^eq |\$\{/.test(topic)
    ? "Mosquitto has neither `eq` nor placeholders; give an ordinary topic filter"
    : filterProblem(topic)

// These fields are declared only to be refused, since ignoring one would widen the rule.
const unsupported = Field.optional(
  Schema.Unknown.check(Schema.makeFilter(() => "Mosquitto's rules can't depend on this; leave it out")),
  "Not supported on Mosquitto; leave it out.",
)

export const Rule = Schema.Struct({
  topic: Schema.String,
  ...ruleEffectFields,
})
export type Rule = typeof Rule.Type

export const NewRule = Schema.Struct({
  ...Rule.fields,
  topic: Field.required(Schema.String.check(Schema.makeFilter(topicProblem)), "A topic filter."),
  qos: unsupported,
  retain: unsupported,
})

// Receiving is covered too, or a wider subscription would get round a denied topic.
const subscribing = ["subscribePattern", "publishClientReceive"]
const aclTypes = {
  publish: ["publishClientSend"],
  subscribe: subscribing,
  all: ["publishClientSend", ...subscribing],
}

/** Mosquitto lets a leading wildcard grant `$SYS` subscriptions, though in a receive ACL it matches no `$` topic. */
export const withSys = (filter: string) =>
  filter === "#" ? [filter, "$SYS/#"] : [...new Set([filter, filter.replace(/^\+/, () => "$SYS")])]

/** Mosquitto compares a shared subscription with its prefix on. One that gets past a denial loses its group's messages. */
const asShared = (filter: string) => `$share/+/${filter}`

const filtersOf = (acltype: string, { topic, permission }: Rule, earlier: ReadonlyArray<Rule>) => {
  if (permission === "allow" || acltype === "publishClientSend") return [topic]
  if (acltype === "publishClientReceive") return withSys(topic)
  const hasException = earlier.some(
    (rule) =>
      rule.permission === "allow" &&
      rule.action !== "publish" &&
      intersection(rule.topic, topic) !== undefined,
  )
  return hasException ? [topic] : [topic, asShared(topic)]
}

/** The first rule that matches wins, so it gets the highest priority. */
export const toAcls = (rules: ReadonlyArray<Rule>): Array<Acl> =>
  rules.flatMap((rule, index) =>
    aclTypes[rule.action].flatMap((acltype) =>
      filtersOf(acltype, rule, rules.slice(0, index)).map((topic) => ({
        acltype,
        topic,
        allow: rule.permission === "allow",
        priority: rules.length - index,
      })),
    ),
  )

export const toRules = (acls: ReadonlyArray<Acl>): Array<Rule> => {
  const rules = new Map<string, Rule>()
  const implied = new Set(
    acls.flatMap(({ topic, priority }) =>
      [...withSys(topic).slice(1), asShared(topic)].map((filter) => `${priority} ${filter}`),
    ),
  )
  for (const { acltype, topic, allow, priority } of acls.toSorted((a, b) => b.priority - a.priority)) {
    if (acltype.startsWith("unsubscribe") || implied.has(`${priority} ${topic}`)) continue
    const key = `${priority} ${allow} ${topic}`
    const action = acltype === "publishClientSend" ? "publish" : "subscribe"
    const hasOneAction = (rules.get(key)?.action ?? action) === action
    rules.set(key, { topic, permission: allow ? "allow" : "deny", action: hasOneAction ? action : "all" })
  }
  return [...rules.values()]
}

export const ReceiveRule = Schema.Struct({ topic: Schema.String, permission: ruleEffectFields.permission })

export const toReceiveRules = (acls: ReadonlyArray<Acl> = []): Array<typeof ReceiveRule.Type> =>
  acls
    .filter(({ acltype }) => acltype === "publishClientReceive")
    .toSorted((a, b) => b.priority - a.priority)
    .map(({ topic, allow }) => ({ topic, permission: allow ? "allow" : "deny" }))
