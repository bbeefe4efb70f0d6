// Publishes one message, and says only what is known of whether it was stored.
import type { StreamConfig } from "@nats-io/jetstream"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { listenForReplies, type Outgoing } from "../../../lib/nats/listenForReplies.ts"
import { ToolError } from "../../../toolkit/ToolError.ts"
import { filtersOf, listAllConsumers } from "../lookup.ts"
import { denied, Nats, roundTrip, toToolError } from "../Nats.ts"
import { storedMessage } from "../storedMessages.ts"
import { overlaps } from "../subjects.ts"
import { type Destination, destinationOf } from "./destination.ts"
import { type Ack, ackIn } from "./replies.ts"

export const Published = Schema.Struct({
  /** Null if that can't be known. */
  stored: Schema.NullOr(Schema.Boolean),
  stream: Schema.optionalKey(Schema.String),
  seq: Schema.optionalKey(Schema.Int),
  duplicate: Schema.optionalKey(Schema.Boolean),
  note: Schema.optionalKey(Schema.String),
})
type Published = typeof Published.Type

const unconfirmed = (reason: string): Published => ({
  stored: null,
  note: `NATS accepted the message, but ${reason}. Sending it again may store it twice.`,
})

const outcomeWithoutAck = (destination: Destination): Published => {
  if (destination.kind === "none") return { stored: false }
  if (destination.kind === "unknown")
    return unconfirmed("mqdesk's user may not ask whether a stream holds the subject")
  const outcome = destination.config?.sealed
    ? { stored: false, note: "The stream is sealed, so only current subscribers got the message." }
    : unconfirmed("its stream has no_ack and confirms nothing")
  return destination.isHidden ? outcome : { ...outcome, stream: destination.name }
}

const publishWithoutAck = Effect.fnUntraced(function* (
  nats: Nats["Service"],
  { subject, payload, options }: Outgoing,
) {
  const link = yield* nats.link
  const before = link.refusalsOf(subject)
  yield* Effect.try({ try: () => link.connection.publish(subject, payload, options), catch: toToolError })
  yield* roundTrip(nats)
  yield* Effect.yieldNow
  if (link.refusalsOf(subject) > before) return yield* denied("publish to", subject)
})

/** The lookup travels with the message, so that both take one round trip. */
const publishWhileLookingUp = Effect.fnUntraced(function* (nats: Nats["Service"], message: Outgoing) {
  const lookUp = Effect.orElseSucceed(destinationOf(nats, message.subject), () => undefined)
  const [, now] = yield* Effect.all([publishWithoutAck(nats, message), lookUp], { concurrency: 2 })
  if (now === undefined) return unconfirmed("JetStream did not say whether a stream holds the subject")
  if (now.kind !== "stream") return outcomeWithoutAck(now)
  // The next publish must ask for an ack.
  yield* nats.cache.invalidate
  return {
    ...unconfirmed("its stream got the subject only just now, and was not asked to confirm"),
    stream: now.name,
  }
})

const awaitAck = (nats: Nats["Service"], message: Outgoing) =>
  nats
    .request("publish", async ({ connection }) => {
      const found = await listenForReplies<Ack>(connection, message, nats.timeoutMs, (reply, accept) => {
        const ack = ackIn(reply)
        if (ack !== undefined) accept(ack)
      })
      return found ?? ("silence" as const)
    })
    .pipe(
      Effect.catchIf(
        (error) => error.code === "not_found",
        () => Effect.succeed("no responders" as const),
      ),
    )

/** By JetStream's error code. */
const refusalAdvice: Readonly<Record<number, string>> = {
  10_054: "Send a message within the stream's max_msg_size.",
  10_077: "The stream may be full, and set to refuse new messages. nats_describe_stream shows its limits.",
  10_109: "A sealed stream takes no more messages. Use another subject.",
  10_166: "Leave out Nats-TTL.",
  10_169: "The stream holds counters, which these tools can't change.",
}

const refusal = ({ code, err_code = 0, description }: NonNullable<Ack["error"]>) => {
  const isLasting = code === 400 || /too? large/.test(description)
  const usual = isLasting
    ? "Correct the message or its headers."
    : "Retry later; if it stays so, check JetStream's limits."
  return new ToolError({
    code: isLasting ? "conflict" : "backend_error",
    message: `the stream did not store the message: ${description}. Current subscribers still got it`,
    suggestions: [refusalAdvice[err_code] ?? usual],
  })
}

const streamIsDown = new ToolError({
  code: "backend_error",
  message: "the subject's stream has no leader or can't be reached, so nothing got the message",
})

const ackIsMissing = ({ options }: Outgoing) => {
  const retryable = options.headers?.has("Nats-Msg-Id") === true
  return new ToolError({
    code: "backend_timeout",
    message: "the stream did not confirm the message in time; it may still have been stored",
    retryable,
    suggestions: [
      retryable
        ? "Retry with the same Nats-Msg-Id, within the stream's duplicate window."
        : "Look for it with nats_read_messages before you send it again. A Nats-Msg-Id header makes a retry safe.",
    ],
  })
}

/** An interest stream confirms even a message that it drops for want of a consumer. Null if that can't be told. */
const wasKept = Effect.fnUntraced(
  function* ({ name, subject_transform }: StreamConfig, subject: string, seq: number) {
    if ((yield* storedMessage(name, { seq })) !== null) return true
    // It is gone too if its consumers have already finished it.
    const { answering, silent } = yield* listAllConsumers(name)
    const filters = answering.flatMap((each) => (filtersOf(each).length > 0 ? filtersOf(each) : ">"))
    if (filters.some((filter) => (subject_transform ? filter === ">" : overlaps(filter, subject))))
      return true
    return silent.length > 0 || (subject_transform && filters.length > 0) ? null : false
  },
  Effect.orElseSucceed(() => null),
)

export const publishTo = Effect.fnUntraced(function* (
  destination: Destination,
  message: Outgoing,
): Effect.fn.Return<Published, ToolError, Nats> {
  const nats = yield* Nats
  if (destination.kind === "none" && destination.isRemembered)
    return yield* publishWhileLookingUp(nats, message)
  if (destination.kind !== "stream" || destination.config?.no_ack) {
    yield* publishWithoutAck(nats, message)
    return outcomeWithoutAck(destination)
  }
  const ack = yield* awaitAck(nats, message)
  if (typeof ack === "string") {
    // The stream may have been changed or deleted since it was looked up.
    const now = yield* Effect.orElseSucceed(destinationOf(nats, message.subject), () => destination)
    if (now.kind === "none") return { stored: false }
    if (ack === "no responders") return yield* streamIsDown
    if (now.kind === "stream" && now.config?.no_ack) return outcomeWithoutAck({ ...destination, ...now })
    return yield* ackIsMissing(message)
  }
  const { stream, seq, duplicate = false, error } = ack
  if (error !== undefined) return yield* refusal(error)
  const { config, isHidden } = destination
  const stored =
    config?.retention === "interest" && !duplicate ? yield* wasKept(config, message.subject, seq) : true
  if (stored === true) return isHidden ? { stored } : { stored, stream, seq, duplicate }
  const note = `The stream keeps only what a consumer wants, and ${stored === false ? "none wants this subject" : "whether one wanted this is unknown"}.`
  return isHidden ? { stored, note } : { stored, stream, note }
})
