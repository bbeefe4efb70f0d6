// One connection to a NATS system, for the store, the native mq9 responder and the NATS toolset alike.
import { EventEmitter } from "node:events"
import { readFileSync } from "node:fs"
import { credsAuthenticator, errors, type NatsConnection, nkeyAuthenticator } from "@nats-io/transport-node"
import * as Effect from "effect/Effect"
import * as FiberSet from "effect/FiberSet"
import * as Redacted from "effect/Redacted"
import type * as Scope from "effect/Scope"
import { BoundedMap } from "../BoundedMap.ts"
import { StartupError } from "../StartupError.ts"
import { badSetting, readTlsFiles } from "../tls.ts"
import type { NatsConnectionSettings } from "./settings.ts"
import { connectNats } from "./transport.ts"

export interface Connected {
  readonly connection: NatsConnection
  /** False while the client is reconnecting, when it would buffer what is sent rather than fail. */
  readonly isUp: () => boolean
  /** Returns a function that removes the listener. */
  readonly onStatus: (type: "disconnect" | "reconnect", listener: () => void) => () => void
  /** Rises when the server refuses a publish to this subject. A refusal arrives separately, after the publish has returned. */
  readonly refusalsOf: (subject: string) => number
}

const trackStatus = Effect.fnUntraced(function* (
  connection: NatsConnection,
): Effect.fn.Return<Connected, never, Scope.Scope> {
  const fork = yield* FiberSet.makeRuntime()
  const events = new EventEmitter().setMaxListeners(0)
  const lastRefusal = new BoundedMap<string, number>(100_000)
  let refusals = 0
  let up = true
  // Ends when the connection closes.
  void (async () => {
    for await (const status of connection.status()) {
      if (status.type === "disconnect" || status.type === "reconnect") {
        up = status.type === "reconnect"
        events.emit(status.type)
      } else if (status.type === "error" && status.error instanceof errors.PermissionViolationError) {
        lastRefusal.set(status.error.subject, ++refusals)
      }
    }
  })()
  return {
    connection,
    isUp: () => up && !connection.isClosed(),
    onStatus: (type, listener) => {
      // A listener's defect must not end the loop above.
      const notify = () => fork(Effect.catchCause(Effect.sync(listener), Effect.logError))
      events.on(type, notify)
      return () => void events.off(type, notify)
    },
    refusalsOf: (subject) => lastRefusal.get(subject) ?? 0,
  }
})

/** Checks the settings at once, and gives an effect that connects. `table` names them in errors. */
export const natsDialer = Effect.fnUntraced(function* (table: string, settings: NatsConnectionSettings) {
  const urls = (settings.url ? Redacted.value(settings.url) : "")
    .split(",")
    .map((each) => new URL(each.trim()))
  const { ca, cert, key } = yield* readTlsFiles(table, settings)
  const { credentials_file, nkey_seed, token } = settings
  const login = yield* Effect.try({
    try: () => {
      if (credentials_file !== undefined)
        return { authenticator: credsAuthenticator(readFileSync(credentials_file)) }
      if (nkey_seed !== undefined)
        return { authenticator: nkeyAuthenticator(Buffer.from(Redacted.value(nkey_seed).trim())) }
      const [user = "", pass = ""] = [urls[0]?.username ?? "", urls[0]?.password ?? ""].map(
        decodeURIComponent,
      )
      if (pass !== "") return { user, pass }
      return token !== undefined || user !== "" ? { token: token ? Redacted.value(token) : user } : {}
    },
    catch: (cause) => badSetting(`${table}: ${(cause as Error).message}`),
  })
  const wantsTls = ca !== undefined || cert !== undefined || urls.some((url) => url.protocol === "tls:")
  const servers = urls.map((url) => url.host)
  const options = {
    ...login,
    ...(wantsTls && {
      tls: {
        ...(ca && { ca: ca.toString() }),
        ...(cert && key && { cert: cert.toString(), key: key.toString() }),
      },
    }),
    servers,
    name: `mqdesk ${table}`,
    timeout: 3000,
    maxReconnectAttempts: -1,
    reconnectTimeWait: 250,
    ignoreAuthErrorAbort: true,
    // A paused or cut-off server is given up after about three seconds.
    pingInterval: 1000,
    maxPingOut: 2,
    noAsyncTraces: true,
  }

  const open = Effect.tryPromise({
    try: () => connectNats(options),
    catch: (cause) =>
      new StartupError({
        message: `cannot connect to NATS at ${servers.join(", ")} (${table}.url): ${(cause as Error).message}; is it running there, with this login?`,
      }),
  })
  return Effect.flatMap(
    Effect.acquireRelease(open, (connection) => Effect.promise(() => connection.close())),
    trackStatus,
  )
})
