import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import * as Field from "../../lib/schema/Field.ts"
import * as Clusters from "../../toolkit/Clusters.ts"
import { isReachable } from "../../toolkit/Confinement.ts"
import { text } from "../../toolkit/Content.ts"
import * as Prompt from "../../toolkit/Prompt.ts"
import { complete } from "./completion.ts"
import { GroupInTopic } from "./names.ts"
import { touchesBroker, touchesNamed } from "./namespace.ts"

/** The caller's values go in as one line of JSON, so that they can't pass for instructions. */
const runbook = (goal: string, target: object, steps: ReadonlyArray<string>, report: string) =>
  Effect.succeed([
    {
      role: "user" as const,
      content: text(
        [
          goal,
          `The target, as data: ${JSON.stringify(target)}`,
          steps.map((step, index) => `${index + 1}. ${step}`).join("\n"),
          "Change nothing on the cluster. If a result is partial, name the missing source and don't present its totals as whole.",
          `Report: ${report}`,
        ].join("\n\n"),
      ),
    },
  ])

const levels = ["quick", "standard", "deep"] as const

const healthSteps = [
  "Call rocketmq_get_cluster_overview. Note inactive or missing brokers, disk use (space) above 0.75, and mixed versions.",
  "Call rocketmq_describe_broker for the target broker, or for each that stood out. Compare rates and page_cache_lock_time_millis.",
  "Call rocketmq_list_consumer_groups, then rocketmq_get_consumer_lag for those with the highest diff_total, and see whether lag gathers on one broker.",
]

export const prompts = [
  Prompt.make({
    name: "diagnose_consumer_lag",
    description: "Find out why a RocketMQ consumer group is behind in a topic.",
    scope: "rocketmq:diagnose",
    input: GroupInTopic,
    touches: touchesNamed,
    complete,
    render: (target, { caller }) =>
      runbook(
        "Find out why this RocketMQ consumer group is behind.",
        target,
        [
          "Call rocketmq_diagnose_consumer_lag with the target. Its root causes are ranked, and each cites its evidence.",
          "For figures by queue, call rocketmq_get_consumer_lag; for the topic's layout, rocketmq_describe_topic.",
          isReachable(touchesBroker, caller)
            ? "If a cause names a broker, call rocketmq_describe_broker."
            : "If a cause names a broker, say that an operator should look at it, since this key can't.",
        ],
        "the severity, the likeliest cause with its evidence, what is unknown, and the next action with a way to verify it.",
      ),
  }),
  Prompt.make({
    name: "broker_health_check",
    description: "Check the health of a RocketMQ cluster's brokers.",
    scope: "rocketmq:read",
    input: Schema.Struct({
      cluster: Clusters.requiredArgument,
      broker_name: Field.optional(Schema.Trim, "One broker to check; all if left out."),
      // Clients send an optional argument that was left blank as an empty string.
      check_level: Field.optional(Schema.Literals([...levels, ""]), "quick, standard (the default) or deep."),
    }),
    touches: touchesBroker,
    complete: (argument, call) =>
      argument.name === "check_level" ? Effect.succeed(levels) : complete(argument, call),
    render: ({ check_level, cluster, broker_name }) =>
      runbook(
        "Check the health of these RocketMQ brokers.",
        { cluster, broker_name: broker_name || undefined },
        healthSteps.slice(0, levels.indexOf(check_level || "standard") + 1),
        "each broker's state, the risks in order of urgency, and what to watch next.",
      ),
  }),
]
