// Dynamic security can neither list nor reach a user's offline sessions, so a withdrawal says what may remain.

const leftovers = [
  "The change is made, but Mosquitto keeps the subscriptions of a persistent session that is offline now.",
  "It also keeps one that is wider than a deny rule, and before 2.0.12 it may keep all.",
  "In a $share group, such a session still takes its turn, and those messages are lost to the group.",
  "A user who has no rules from mqdesk can resume it by its client id, and receive its topics.",
  "To end a session, connect once with its client id and a clean start, which also drops its queued messages.",
].join(" ")

export const warnOfLeftovers = (hasWithdrawn: boolean): string | undefined =>
  hasWithdrawn ? leftovers : undefined
