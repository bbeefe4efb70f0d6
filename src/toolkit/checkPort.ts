// Whether `serve` could listen on a port, or already does.
import * as Http from "node:http"
import * as Https from "node:https"
import { createServer } from "node:net"
import * as Effect from "effect/Effect"
import { listenError } from "../lib/StartupError.ts"
import { type Check, failed, passed } from "./Check.ts"
import { Settings } from "./core.ts"

/** Binds the port and frees it. Gives the error, if any. */
const tryListen = (host: string, port: number) =>
  Effect.callback<NodeJS.ErrnoException | undefined>((resume) => {
    const server = createServer((socket) => socket.destroy())
    server.once("error", (error) => resume(Effect.succeed(error)))
    server.listen({ host, port }, () => server.close(() => resume(Effect.undefined)))
  })

/** mqdesk names itself as the realm when it asks for a key, whatever its settings. */
const isMqdeskRunning = ({ host, port, cert_file }: Settings["Service"]["http"]) =>
  Effect.tryPromise(
    (signal) =>
      new Promise<Http.IncomingMessage>((resolve, reject) => {
        // No secret is sent, and the certificate is rarely for the listening address.
        const options = { host, port, path: "/metrics", signal, agent: false, rejectUnauthorized: false }
        const transport = cert_file === undefined ? Http : Https
        transport.get(options, (response) => resolve(response.destroy())).on("error", reject)
      }),
  ).pipe(
    Effect.timeout("3 seconds"),
    Effect.match({
      onSuccess: ({ headers }) => headers["www-authenticate"]?.startsWith('Bearer realm="mqdesk"') ?? false,
      onFailure: () => false,
    }),
  )

export const checkPort = (
  subject: string,
  { host, port }: { readonly host: string; readonly port: number },
  fix: string,
): Check =>
  Effect.gen(function* () {
    const address = `${host}:${port}`
    const error = yield* tryListen(host, port)
    if (error === undefined) return [passed(subject, `${address} is free`)]
    return error.code === "EADDRINUSE" && (yield* isMqdeskRunning((yield* Settings).http))
      ? [passed(subject, `${address} is in use, and mqdesk is running`)]
      : [failed(subject, listenError(error, address, fix).message)]
  })
