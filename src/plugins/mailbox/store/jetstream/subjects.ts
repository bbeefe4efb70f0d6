import * as Effect from "effect/Effect"
import type { JetStream } from "../../../../toolkit/core.ts"

/** A mailbox's name as one token of a subject. An address never holds a dash, and a token can't hold a dot. */
export const toToken = (name: string): string => (/^[a-z0-9.]+$/.test(name) ? name.replaceAll(".", "-") : "_")

/** The mailbox that a subject's last token names. */
export const nameIn = (subject: string): string =>
  subject.slice(subject.lastIndexOf(".") + 1).replaceAll("-", ".")

/** Subscribes to one of this deployment's own subjects until the Scope closes. */
export const subscribe = (
  { connection, subject }: JetStream["Service"],
  filter: string,
  onMessage: (subject: string) => void,
) =>
  Effect.acquireRelease(
    Effect.sync(() =>
      connection.subscribe(subject(filter), { callback: (_, message) => onMessage(message.subject) }),
    ),
    (subscription) => Effect.sync(() => subscription.unsubscribe()),
  )
