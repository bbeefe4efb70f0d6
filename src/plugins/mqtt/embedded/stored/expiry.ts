import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Jobs from "../../../../toolkit/Jobs.ts"
import { mqttSettings } from "../../settings.ts"
import type { Access } from "../access.ts"
import type { SessionStore, StoredSession } from "./SessionStore.ts"

/** Ends the sessions whose clients have stayed away too long. */
export const expireSessions = Effect.fnUntraced(function* (
  store: SessionStore,
  { endSession }: Access["Service"],
) {
  const { session_expiry_seconds: seconds } = yield* mqttSettings.read
  const clock = yield* Clock.Clock
  const isExpired = ({ connections, leftAt }: StoredSession) =>
    connections === 0 && clock.currentTimeMillisUnsafe() - leftAt >= seconds * 1000
  const expire = (session: StoredSession) =>
    Effect.suspend(() => {
      if (!isExpired(session) || store.byClientId.get(session.clientId) !== session) return Effect.void
      store.drops.add("expired", session.clientId, session.length)
      return endSession(session.clientId)
    })
  const sweep = Effect.suspend(() =>
    Effect.forEach(store.byClientId.values().filter(isExpired).toArray(), expire, {
      concurrency: 50,
      discard: true,
    }),
  )
  yield* Jobs.repeat("expire MQTT sessions", Math.min(seconds, 60) * 1000, sweep)
})
