import { freePort } from "../../scripts/support/ports.ts"
import { runCli, startService } from "../support/process.ts"

/** The command line at `entry`, on one data folder and, given `storeUrl`, one JetStream store. */
export const deployment = ({ folder, storeUrl, entry, env }) => {
  const store = storeUrl === undefined ? [] : ["--store", storeUrl]
  return {
    cli: async (...args) => {
      const { code, stdout, stderr } = await runCli([...args, "--data-dir", folder, ...store], { entry, env })
      if (code !== 0) throw new Error(`mqdesk ${args.join(" ")} failed: ${stderr}`)
      return stdout
    },
    serve: async (secret?) => {
      // Nothing answers there. Naming clusters lists their tools, which is enough to see a key's rights.
      const nameserver = `127.0.0.1:${await freePort()}`
      const clusters = ["near", "far"].flatMap((name) => ["--rocketmq", `${name}=${nameserver}`])
      const service = await startService(folder, { args: [...store, ...clusters], entry, env, secret })
      return { ...service, mqttUrl: /embedded broker on (\S+)/.exec(service.output.stdout)?.[1] }
    },
  }
}
