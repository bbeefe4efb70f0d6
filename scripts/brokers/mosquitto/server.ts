import { createHash, pbkdf2Sync, randomBytes } from "node:crypto"
import { writeFileSync } from "node:fs"
import { userInfo } from "node:os"
import { join } from "node:path"
import { writeLoopbackCertificate } from "../../support/certificate.ts"
import { temporaryFolder } from "../../support/cleanup.ts"
import { startDaemon } from "../../support/daemon.ts"
import { freePort, loopback } from "../../support/ports.ts"
import type { Broker } from "../Launcher.ts"
import { dynamicSecurityPlugin, obtainMosquitto } from "./install.ts"

interface Account {
  readonly username: string
  readonly password: string
}

export interface MosquittoOptions {
  /** A free one by default. */
  readonly port?: number
  /** Passwords by user name. With these, anonymous clients are refused. */
  readonly users?: Readonly<Record<string, string>>
  /** The text of an ACL file. */
  readonly acl?: string
  /** Turns dynamic security on, with this account as its administrator, who may use every topic. */
  readonly dynamicSecurity?: Account
  /** Serve TLS only, with a certificate that `caFile` vouches for. */
  readonly tls?: boolean
  /** Further lines of mosquitto.conf, placed after the listener. */
  readonly config?: ReadonlyArray<string>
}

export interface Mosquitto extends Broker {
  readonly caFile?: string
}

export async function startMosquitto(options: MosquittoOptions = {}): Promise<Mosquitto> {
  const { program, env } = await obtainMosquitto()
  const port = options.port ?? (await freePort())
  const folder = temporaryFolder("mosquitto")
  const tls = options.tls ? await writeLoopbackCertificate(folder) : undefined
  const write = (name: string, text: string) => {
    writeFileSync(join(folder, name), `${text}\n`, { mode: 0o600 })
    return join(folder, name)
  }

  const config = [
    // Started as root, Mosquitto would switch to a user who can't read this private folder.
    ...(process.getuid?.() === 0 ? [`user ${userInfo().username}`] : []),
    // Stderr is unbuffered, so each line shows up as it happens.
    "log_dest stderr",
    ...["error", "warning", "notice", "information"].map((type) => `log_type ${type}`),
    "set_tcp_nodelay true",
    `listener ${port} ${loopback}`,
    `allow_anonymous ${options.users === undefined && options.dynamicSecurity === undefined}`,
    ...(options.dynamicSecurity
      ? [
          `plugin ${dynamicSecurityPlugin(program)}`,
          `plugin_opt_config_file ${write("security.json", securityFile(options.dynamicSecurity))}`,
        ]
      : []),
    ...(options.users ? [`password_file ${write("passwords", passwordFile(options.users))}`] : []),
    ...(options.acl === undefined ? [] : [`acl_file ${write("acl", options.acl)}`]),
    ...(tls ? [`certfile ${tls.certFile}`, `keyfile ${tls.keyFile}`] : []),
    ...(options.config ?? []),
  ]
  const args = ["-c", write("mosquitto.conf", config.join("\n"))]

  // Read from the log, since a probe would count as a client and could reach another broker on the port.
  const isReady = (log: string) => /mosquitto version \S+ running/.test(log)
  const launch = () => startDaemon({ command: program, args, env, isReady })

  let daemon = await launch()
  let earlierLog = ""
  return {
    url: `${tls ? "mqtts" : "mqtt"}://${loopback}:${port}`,
    port,
    ...(tls && { caFile: tls.certFile }),
    get pid() {
      return daemon.pid
    },
    log: () => earlierLog + daemon.log(),
    stop: () => daemon.stop(),
    async start() {
      await daemon.stop()
      const previous = daemon
      daemon = await launch()
      earlierLog += previous.log()
    },
  }
}

/** Mosquitto's salted SHA-512 format, written here so that `mosquitto_passwd` is not needed. */
function passwordFile(users: Readonly<Record<string, string>>): string {
  return Object.entries(users)
    .map(([name, password]) => {
      const salt = randomBytes(12)
      const hash = createHash("sha512").update(password).update(salt).digest("base64")
      return `${name}:$6$${salt.toString("base64")}$${hash}`
    })
    .join("\n")
}

/** Written here so that `mosquitto_ctrl` is not needed. */
function securityFile({ username, password }: Account): string {
  const salt = randomBytes(12)
  const iterations = 101
  const hash = pbkdf2Sync(password, salt, iterations, 64, "sha512").toString("base64")
  const acls = ["publishClientSend", "publishClientReceive", "subscribePattern"].flatMap((acltype) =>
    ["$CONTROL/dynamic-security/#", "$SYS/#", "#"].map((topic) => ({ acltype, topic, allow: true })),
  )
  return JSON.stringify({
    defaultACLAccess: {
      publishClientSend: false,
      publishClientReceive: true,
      subscribe: false,
      unsubscribe: true,
    },
    clients: [
      { username, password: hash, salt: salt.toString("base64"), iterations, roles: [{ rolename: "admin" }] },
    ],
    roles: [{ rolename: "admin", acls }],
  })
}
