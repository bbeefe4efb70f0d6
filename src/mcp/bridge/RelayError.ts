import * as Data from "effect/Data"

export class RelayError extends Data.TaggedError("RelayError")<{
  readonly message: string
  /** The connection was refused, so the server can't have seen the request. */
  readonly unsent?: boolean
  /** The deadline passed, so there is no point in trying again. */
  readonly timedOut?: boolean
}> {}

export const isTimeout = (error: unknown): boolean => error instanceof RelayError && error.timedOut === true
