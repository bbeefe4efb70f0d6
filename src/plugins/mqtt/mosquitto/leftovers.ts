// Dynamic security can neither list nor reach a user's offline sessions, so a withdrawal says what may remain.
import * as Schema from "effect/Schema"
import { quote } from "../../../lib/schema/nearest.ts"

const Leftovers = Schema.Struct({ warning: Schema.String })
type Leftovers = typeof Leftovers.Type

/** A route's answer: 200 with the warning, or 204 if nothing was withdrawn. */
export const leftoversAnswer = {
  success: Schema.UndefinedOr(Leftovers),
  status: (leftovers: Leftovers | undefined) => (leftovers === undefined ? 204 : 200),
}

export const leftoversOf = (usernames: ReadonlyArray<string>): Leftovers | undefined =>
  usernames.length === 0
    ? undefined
    : {
        warning: [
          `The change is made for ${usernames.map((name) => quote(name)).join(", ")}, but Mosquitto keeps the subscriptions of a persistent session that is offline now.`,
          "It also keeps one that is wider than a deny rule, and before 2.0.12 it may keep all.",
          "In a $share group, such a session still takes its turn, and those messages are lost to the group.",
          "A user who has no rules from mqdesk can resume it by its client id, and receive its topics.",
          "To end a session, connect once with its client id and a clean start, which also drops its queued messages.",
        ].join(" "),
      }
