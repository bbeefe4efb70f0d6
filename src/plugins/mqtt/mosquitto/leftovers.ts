// Dynamic security can neither list nor reach a user's offline sessions, so a withdrawal says what may remain.

const leftovers = [
  "The change is made. Mosquitto keeps the subscriptions of an offline session that was not in end_sessions,",
  "and any that is wider than a deny rule. In a $share group, those lose the withdrawn messages of their turn.",
  "A user whom mqdesk neither created nor gave rules can resume any session by its client id, and receive its topics.",
].join(" ")

export const warnOfLeftovers = (hasWithdrawn: boolean): string | undefined =>
  hasWithdrawn ? leftovers : undefined
