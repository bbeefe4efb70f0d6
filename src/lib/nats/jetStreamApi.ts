import { JetStreamApiError } from "@nats-io/jetstream"

/** How long a request to the store may take. */
export const requestTimeoutMs = 3000

/** JetStream's own code for a failed request, if the server gave one. */
export const apiCodeOf = ({ cause }: { readonly cause?: unknown }): number | undefined =>
  cause instanceof JetStreamApiError ? cause.code : undefined
