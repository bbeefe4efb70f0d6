import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import * as Field from "../../../lib/schema/Field.ts"
import { didYouMean, quote } from "../../../lib/schema/nearest.ts"
import type { Caller } from "../../../toolkit/Caller.ts"
import * as Tool from "../../../toolkit/Tool.ts"
import { ToolError } from "../../../toolkit/ToolError.ts"
import { exchangeOf, isAddressable, vhostInput } from "../fields.ts"
import { exchangeNames, listPage } from "../management/listing.ts"
import { checkVhost, explainVhostFailure } from "../management/lookup.ts"
import { namespace, qualified } from "../namespace.ts"
import { onCluster, type RabbitMq } from "../RabbitMq.ts"
import { type Headers, routableOf } from "./match.ts"
import { Route, routeOf } from "./route.ts"
import { walk } from "./walk.ts"

const isKey = (key: unknown) => typeof key === "string" && key.isWellFormed() && Buffer.byteLength(key) <= 255

const maxCopies = 20

const hasValidCopies = ({ CC = [], BCC = [] }: Headers) =>
  [CC, BCC].every((keys) => Array.isArray(keys) && keys.length <= maxCopies && keys.every(isKey))

const Input = Schema.Struct({
  ...vhostInput,
  exchange: Field.required(
    Schema.String.check(
      Schema.makeFilter(
        (name) => name === "" || isAddressable(name) || "a name has at most 255 bytes, and is not . or ..",
      ),
    ),
    "Empty for the default exchange.",
  ),
  routing_key: Field.withDefault(
    Schema.String.check(Schema.makeFilter((key) => isKey(key) || "a key has at most 255 bytes of UTF-8")),
    "",
    "The message's key.",
  ),
  headers: Field.optional(
    Schema.Record(Schema.String, Schema.Json).check(
      Schema.makeFilter(
        (headers) => hasValidCopies(headers) || `CC and BCC are lists of at most ${maxCopies} routing keys`,
      ),
    ),
    "Its headers. Types matter.",
  ),
})

const unknownExchange = Effect.fnUntraced(function* (
  rabbit: RabbitMq,
  caller: Caller,
  vhost: string,
  exchange: string,
) {
  const { items } = yield* listPage(rabbit, caller, exchangeNames, { vhost, limit: 200 })
  const near = didYouMean(
    exchange,
    items.map(({ name }) => name),
  )
  return yield* new ToolError({
    code: "not_found",
    message: `there is no exchange ${quote(exchange)} in the vhost ${quote(vhost)}${near}`,
    suggestions: ["rabbitmq_list_exchanges lists them. The default exchange's name is empty."],
  })
})

export const traceRouteTool = Tool.make({
  name: "rabbitmq_trace_route",
  description: "Find the RabbitMQ queues that a message would reach, or why none. Publishes nothing.",
  scope: "rabbitmq:read",
  access: "read",
  input: Input,
  output: Route,
  outlinesOutput: true,
  touches: {
    in: namespace,
    // The default exchange's routing keys are queues' names.
    names: ({ vhost, exchange, routing_key, headers }) =>
      (exchangeOf({ exchange }) === "" ? (routableOf(routing_key, headers).keys ?? []) : [exchange]).map(
        (name) => qualified(vhost, name),
      ),
  },
  handler: onCluster(
    Effect.fnUntraced(function* (rabbit, input, { caller }) {
      const { vhost, routing_key, headers } = input
      const exchange = exchangeOf(input)
      const walked = yield* walk(rabbit, vhost, exchange, routableOf(routing_key, headers)).pipe(
        explainVhostFailure(rabbit, caller, vhost),
      )
      const start = walked.first.exchange
      if (typeof start === "string") return yield* unknownExchange(rabbit, caller, vhost, exchange)
      // In a vhost that doesn't exist, every queue is missing.
      if (exchange === "" && walked.queues.length === 0) yield* checkVhost(rabbit, caller, vhost)
      if (!start.internal) return routeOf({ caller, vhost }, walked)
      const reason = `the exchange ${quote(exchange)} is internal, so only other exchanges may send to it`
      return { outcome: "refused" as const, reason, queue_count: 0, queues: [], exchange_count: 0, steps: [] }
    }),
  ),
})
