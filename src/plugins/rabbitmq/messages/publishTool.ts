import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import * as Field from "../../../lib/schema/Field.ts"
import * as Payload from "../../../toolkit/Payload.ts"
import * as Tool from "../../../toolkit/Tool.ts"
import { exchangeOf, isAddressable, vhostInput } from "../fields.ts"
import { namespace, qualified } from "../namespace.ts"
import { onCluster } from "../RabbitMq.ts"
import { explainVhost } from "./explainVhost.ts"
import type { Publication } from "./Publication.ts"
import { publishOverAmqp } from "./publishOverAmqp.ts"
import { publishOverHttp } from "./publishOverHttp.ts"

const isShort = (text: string) => text.isWellFormed() && Buffer.byteLength(text) <= 255

const ShortText = Schema.String.check(
  Schema.makeFilter((text) => isShort(text) || "expected at most 255 bytes of UTF-8"),
)

/** They travel in one frame, and an oversized frame ends the connection for every call. */
const maxHeaderBytes = 32_000

const problemWithHeaders = (headers: NonNullable<Publication["headers"]>) => {
  if ("CC" in headers || "BCC" in headers) return "CC and BCC add routing keys; publish once for each instead"
  if (!Object.keys(headers).every(isShort)) return "a name has at most 255 bytes of UTF-8"
  if (!Object.values(headers).every((value) => String(value).isWellFormed()))
    return "a value is not valid Unicode"
  return Buffer.byteLength(JSON.stringify(headers)) <= maxHeaderBytes || `are over ${maxHeaderBytes} bytes`
}

const Headers = Schema.Record(
  Schema.String,
  Schema.Union([Schema.String, Schema.Finite, Schema.Boolean]),
).check(Schema.makeFilter(problemWithHeaders))

/** Its bounds stay out of `tools/list`, since AMQP's are well known. */
const intBetween = (min: number, max: number) =>
  Schema.Int.check(
    Schema.makeFilter((value) => (value >= min && value <= max) || `expected ${min} to ${max}`),
  )

const Properties = Schema.Struct({
  content_type: Schema.optionalKey(ShortText),
  correlation_id: Schema.optionalKey(ShortText),
  message_id: Schema.optionalKey(ShortText),
  reply_to: Schema.optionalKey(ShortText),
  type: Schema.optionalKey(ShortText),
  expiration: Schema.optionalKey(
    Schema.String.check(Schema.makeFilter((text) => /^\d{1,11}$/.test(text) || "expected milliseconds")),
  ),
  priority: Schema.optionalKey(intBetween(0, 255)),
  delivery_mode: Schema.optionalKey(intBetween(1, 2)),
})

const persistent = 2

const Arguments = Schema.Struct({
  ...vhostInput,
  exchange: Field.optional(ShortText, "Omit for a queue."),
  routing_key: Field.required(ShortText, "Or the queue."),
  payload: Payload.payloadField("Text or JSON."),
  payload_encoding: Payload.encodingField,
  headers: Field.optional(Headers, "By name."),
  properties: Field.optional(Properties, "AMQP's."),
})
type Arguments = typeof Arguments.Type

const problemWith = (input: Arguments) => {
  const exchange = exchangeOf(input)
  if (exchange !== "") return isAddressable(exchange) || "exchange: the names . and .. can't be used"
  // RabbitMQ may deliver such a message and return it too.
  if (input.routing_key.startsWith("amq.rabbitmq.reply-to"))
    return "routing_key: a direct reply can't be confirmed, so it is not sent"
  return input.routing_key !== "" || "give an exchange, or a queue's name as routing_key"
}

export const publish = Tool.make({
  name: "rabbitmq_publish",
  description: "Publish, persistent and confirmed. Fails if unroutable.",
  scope: "rabbitmq:publish",
  access: "write",
  // Longer than all of its requests may take. Only they can tell whether the message was sent.
  timeout: "3 minutes",
  input: Arguments.check(Payload.isEncodedAsStated, Schema.makeFilter(problemWith)),
  output: Schema.Struct({ confirmed: Schema.Literal(true), payload_bytes: Schema.Int }),
  touches: {
    in: namespace,
    names: (input) => [qualified(input.vhost, exchangeOf(input) || input.routing_key)],
  },
  handler: onCluster((rabbit, input, { caller }) => {
    const publication: Publication = {
      vhost: input.vhost,
      exchange: exchangeOf(input),
      routingKey: input.routing_key,
      content: Payload.payloadBytes(input),
      headers: input.headers,
      properties: { delivery_mode: persistent, ...input.properties },
    }
    const sending = rabbit.amqp
      ? publishOverAmqp(rabbit, rabbit.amqp, publication)
      : publishOverHttp(rabbit, publication)
    return Effect.matchEffect(sending, {
      onSuccess: () =>
        Effect.succeed({ confirmed: true as const, payload_bytes: publication.content.length }),
      onFailure: (error) => explainVhost(rabbit, caller, input.vhost, error),
    })
  }),
})
