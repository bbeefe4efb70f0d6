import * as Effect from "effect/Effect"
import type { Call } from "../../toolkit/Call.ts"
import { mayUse } from "../../toolkit/Clusters.ts"
import { defaultLimit } from "../../toolkit/Paging.ts"
import * as Resource from "../../toolkit/Resource.ts"
import { ToolError } from "../../toolkit/ToolError.ts"
import type { Variables } from "../../toolkit/uriTemplate.ts"
import { complete } from "./completion.ts"
import { touchesBroker, touchesList, touchesTarget } from "./namespace.ts"
import { broker, brokerList, overview } from "./queries/brokers.ts"
import { consumerGroup, groupList } from "./queries/groups.ts"
import { consumerLag } from "./queries/lag.ts"
import { topicDescription, topicList, topicRoute } from "./queries/topics.ts"
import { clusterNaming } from "./settings.ts"
import { provenance, type Reading } from "./tool.ts"
import { resourceUri } from "./wire.ts"

const common = { mimeType: "application/json", scope: "rocketmq:read" } as const
const firstPage = { limit: defaultLimit }

/** The contract has no partial resource, so a missing source fails the read. */
const render = Effect.fnUntraced(function* (
  call: Call,
  uri: string,
  cluster: string | undefined,
  key: string,
  source: Reading<object>,
) {
  const answer = yield* source.read(call.caller, cluster)
  if (answer.warnings.length > 0) {
    const suggestions = ["The matching tool returns what the other brokers report, marked partial."]
    return yield* new ToolError({ code: "backend_error", message: answer.warnings.join("; "), suggestions })
  }
  const payload = key === "brokers" && "brokers" in answer.value ? answer.value.brokers : answer.value
  return {
    text: JSON.stringify({
      ...provenance(call.requestId, answer),
      resource: uri,
      source: "live",
      [key]: payload,
    }),
  }
})

const roots = [
  ["overview", "overview", "brokers, and topic and group counts", overview, undefined],
  ["topics", "topics", "topics (the first page)", topicList(undefined, firstPage), touchesList],
  ["brokers", "brokers", "brokers", brokerList, undefined],
  [
    "consumer-groups",
    "consumer_groups",
    "consumer groups (the first page)",
    groupList(undefined, firstPage),
    touchesList,
  ],
] as const

const template = (
  name: string,
  path: string,
  key: string,
  description: string,
  source: (variables: Variables) => Reading<object>,
  touches = touchesTarget<Variables>(({ topic, group }) => ({ topic, consumer_group: group })),
) =>
  Resource.template({
    ...common,
    touches,
    name: `rocketmq_${name}`,
    description,
    uriTemplate: `rocketmq://clusters/{cluster}/${path}`,
    read: (variables, call, uri) => render(call, uri, variables.cluster, key, source(variables)),
    complete,
  })

const templates = [
  template(
    "topic",
    "topics/{topic}",
    "topic",
    "A topic's queues, size and consumer groups.",
    ({ topic = "" }) => topicDescription(topic, firstPage),
  ),
  template("topic_route", "topics/{topic}/route", "route", "A topic's route.", ({ topic = "" }) =>
    topicRoute(topic, firstPage),
  ),
  template(
    "consumer_group",
    "consumer-groups/{group}",
    "consumer_group",
    "A consumer group's clients and total lag.",
    ({ group = "" }) => consumerGroup(group),
  ),
  template(
    "consumer_lag",
    "consumer-groups/{group}/lag{?topic}",
    "consumer_lag",
    "A consumer group's lag in one topic.",
    ({ group = "", topic = "" }) => consumerLag(topic, group, firstPage),
  ),
  template(
    "broker",
    "brokers/{broker}",
    "broker",
    "A broker's master and slaves.",
    (variables) => broker(variables.broker ?? ""),
    { names: (variables) => touchesBroker.names({ broker_name: variables.broker }) },
  ),
]

export const resources = (clusters: ReadonlyArray<string>) => [
  ...clusters.flatMap((cluster) =>
    roots.map(([path, key, what, source, touches]) => {
      const uri = resourceUri(cluster, path)
      return Resource.make({
        ...common,
        uri,
        touches,
        name: `${cluster} ${path}`,
        description: `The ${what} of the RocketMQ cluster ${cluster}.`,
        listedFor: (caller) => mayUse(caller, clusterNaming, cluster),
        read: (call) => render(call, uri, cluster, key, source),
      })
    }),
  ),
  ...templates,
]
