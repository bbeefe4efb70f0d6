// A short run of `npm run soak`.
import { join } from "node:path"
import { expect, it, onTestFinished } from "vitest"
import { describeWithBroker } from "../support/brokers.ts"
import { spawnCli } from "../support/process.ts"

const entry = join(import.meta.dirname, "../../scripts/soak/main.ts")

describeWithBroker("rocketmq", "mixed calls on every broker, while each restarts", () => {
  it.for(["jetstream", "sqlite"])(
    "lose and leak nothing with the state in %s",
    { timeout: 300_000 },
    async (state) => {
      const { child, exited } = spawnCli(["--seconds", "60", "--state", state], { entry })
      onTestFinished(() => void child.kill())
      const { code, stdout, stderr } = await exited
      expect(code, stdout + stderr).toBe(0)
      expect(stdout).toMatch(/^ok +mail: \d+ confirmed, 0 lost$/m)
    },
  )
})
