import {
  JetStreamApiError,
  type JetStreamManager,
  jetstreamManager,
  type StreamConfig,
} from "@nats-io/jetstream"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Schedule from "effect/Schedule"
import { Settings } from "../../config/Settings.ts"
import { StartupError } from "../../lib/StartupError.ts"
import { type Connected, natsDialer } from "../../lib/nats/connection.ts"
import { StoreError } from "../StoreError.ts"
import { ownStreamPrefix, ownSubjectPrefix } from "../../lib/nats/names.ts"

export const requestTimeoutMs = 3000

/** Atomic batches, on which a mailbox's commit rests, came with this version. */
const oldestVersion = "2.12"

export const apiCodeOf = ({ cause }: StoreError): number | undefined =>
  cause instanceof JetStreamApiError ? cause.code : undefined

/** The NATS system that holds the state of every replica. */
export class JetStream extends Context.Service<
  JetStream,
  Connected & {
    readonly manager: JetStreamManager
    readonly replicas: number
    readonly subject: (rest: string) => string
    /** The name of one of this deployment's streams or buckets. */
    readonly nameOf: (rest: string) => string
    /** Runs a request, or fails at once while NATS is out of reach. */
    readonly attempt: <A>(request: () => Promise<A>) => Effect.Effect<A, StoreError>
    /** Creates the stream, or brings it to this configuration, and gives its name. */
    readonly ensureStream: (name: string, config: Partial<StreamConfig>) => Effect.Effect<string, StoreError>
  }
>()("mqdesk/store/JetStream") {
  static readonly layer = Layer.effect(
    JetStream,
    Effect.gen(function* () {
      const { store } = yield* Settings
      const connected = yield* Effect.flatten(natsDialer("store", store))
      const { version = "", jetstream, cluster } = connected.connection.info ?? {}
      if (version.localeCompare(oldestVersion, "en", { numeric: true }) < 0) {
        return yield* new StartupError({
          message: `the store needs nats-server ${oldestVersion} or later, for atomic batches; this one is ${version}`,
        })
      }
      if (jetstream !== true)
        return yield* new StartupError({ message: "the store needs JetStream; start nats-server with -js" })

      const attempt = <A>(request: () => Promise<A>) =>
        Effect.suspend(() =>
          connected.isUp()
            ? Effect.tryPromise({ try: request, catch: StoreError.from })
            : Effect.fail(new StoreError({ message: "NATS is unreachable" })),
        )
      const manager = yield* attempt(() =>
        jetstreamManager(connected.connection, { timeout: requestTimeoutMs, checkAPI: false }),
      )
      const replicas = store.replicas ?? (cluster ? 3 : 1)
      const nameOf = (rest: string) => `${ownStreamPrefix}${store.namespace}_${rest}`

      const ensureStream = (rest: string, wanted: Partial<StreamConfig>) => {
        const name = nameOf(rest)
        // Followers may be behind, so every read goes to the leader.
        const config = { allow_direct: false, ...wanted }
        return attempt(() => manager.streams.add({ ...config, name, num_replicas: replicas })).pipe(
          // An operator's own choice of replicas stands unless the setting overrides it.
          Effect.catchIf(
            (error) => apiCodeOf(error) === 10_058,
            () =>
              attempt(() =>
                manager.streams.update(name, {
                  ...config,
                  ...(store.replicas && { num_replicas: replicas }),
                }),
              ),
          ),
          // A cluster that has only just started has no leader yet.
          Effect.retry({ schedule: Schedule.spaced("500 millis"), times: 10 }),
          Effect.mapBoth({
            onSuccess: () => name,
            onFailure: (error) =>
              new StoreError({ message: `cannot set up the stream ${name}: ${error.message}` }),
          }),
        )
      }

      return {
        ...connected,
        manager,
        replicas,
        nameOf,
        attempt,
        ensureStream,
        subject: (rest) => `${ownSubjectPrefix}${store.namespace}.${rest}`,
      }
    }),
  )
}
