import type * as Diagnosis from "../../../toolkit/Diagnosis.ts"

const verification = "Diagnose again: pending should fall, and this cause should be gone."

const cause = (
  name: string,
  severity: Diagnosis.Cause["severity"],
  risk: string,
  [action, rationale, adviceRisk]: readonly [string, string, string],
): Diagnosis.Cause => ({
  cause: name,
  severity,
  risk,
  advice: { action, rationale, risk: adviceRisk, verification },
})

export const causes = {
  consumer_paused: cause("The consumer is paused", "medium", "Nothing is delivered until the pause ends.", [
    "Find out who paused it, then run `nats consumer resume STREAM CONSUMER`.",
    "The server delivers nothing to a paused consumer.",
    "The backlog arrives at once.",
  ]),
  filter_matches_nothing: cause(
    "The filter matches no subject in the stream",
    "medium",
    "The consumer looks caught up while it gets nothing.",
    [
      "Correct the consumer's filter, or the subjects that producers use.",
      "Only messages that match the filter are delivered.",
      "A wider filter may deliver old messages.",
    ],
  ),
  redelivery_loop: cause(
    "Messages are delivered again and again",
    "high",
    "The same work is repeated, and holds up new messages.",
    [
      "Read the first unacknowledged message with nats_read_messages and fix its handler; set max_deliver, or raise ack_wait if the work is slow.",
      "A message returns until it is acknowledged or terminated.",
      "With max_deliver, a message that keeps failing is given up.",
    ],
  ),
  max_ack_pending_reached: cause(
    "The limit of unacknowledged messages is reached",
    "high",
    "No new message is delivered until some are acknowledged.",
    [
      "Make sure that the handler acknowledges; raise max_ack_pending only if it does.",
      "The server stops at max_ack_pending, however many clients pull.",
      "A higher limit means more repeats after a crash.",
    ],
  ),
  messages_discarded: cause(
    "The stream's limits discarded messages before delivery",
    "high",
    "More is lost for as long as the consumer stays behind.",
    [
      "Raise the stream's limits or set discard to new, and have producers resend what matters.",
      "A stream removes its oldest messages whether or not they were delivered.",
      "The stream needs more storage, or refuses producers when full.",
    ],
  ),
  nobody_pulling: cause(
    "Nobody is pulling",
    "medium",
    "The backlog grows until the stream's limits discard it.",
    [
      "Start the consumer's application, or check that it uses this stream and consumer.",
      "Messages wait, and no client asks for them.",
      "The backlog arrives at once.",
    ],
  ),
  slow_consumer: cause("Production outruns consumption", "medium", "The backlog keeps growing.", [
    "Add workers, or make the handler faster.",
    "Messages are acknowledged, but more slowly than they come.",
    "More workers may handle messages out of order.",
  ]),
}
