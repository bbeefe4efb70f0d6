// One connection to a NATS system, for the store, the native mq9 responder and the NATS toolset alike.
import { readFileSync } from "node:fs"
import { connect, credsAuthenticator, type NatsConnection, nkeyAuthenticator } from "@nats-io/transport-node"
import * as Effect from "effect/Effect"
import * as Redacted from "effect/Redacted"
import type { NatsConnectionSettings } from "../config/nats.ts"
import { badSetting, readTlsFiles } from "../config/tlsFiles.ts"
import { StartupError } from "../StartupError.ts"

export interface Connected {
  readonly connection: NatsConnection
  /** False while the client is reconnecting, when it would buffer what is sent rather than fail. */
  readonly isUp: () => boolean
  /** Gives a function that removes the listener. */
  readonly onReconnect: (listener: () => void) => () => void
}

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
    try: () => connect(options),
    catch: (cause) =>
      new StartupError({
        message: `cannot connect to NATS at ${servers.join(", ")} (${table}.url): ${(cause as Error).message}`,
      }),
  })
  return Effect.map(
    Effect.acquireRelease(open, (connection) => Effect.promise(() => connection.close())),
    (connection): Connected => {
      const listeners = new Set<() => void>()
      let up = true
      // Ends when the connection closes.
      void (async () => {
        for await (const { type } of connection.status()) {
          if (type === "disconnect" || type === "reconnect") up = type === "reconnect"
          if (type === "reconnect") for (const listener of listeners) listener()
        }
      })()
      const onReconnect = (listener: () => void) => {
        listeners.add(listener)
        return () => void listeners.delete(listener)
      }
      return { connection, isUp: () => up && !connection.isClosed(), onReconnect }
    },
  )
})
