import { execFileSync } from "node:child_process"
import { expect, it } from "vitest"
import { errorOf } from "../support/app.ts"
import { startService } from "../support/process.ts"
import { folderForTest, integrityOf, mail_address, storedMail } from "./durabilitySupport.ts"

// A file size limit makes the kernel refuse writes as a full disk does, and needs no root.
it.runIf(process.platform === "linux")(
  "a full disk gives an error and no damage, and space brings it back",
  async () => {
    const folder = folderForTest()
    const service = await startService(folder)
    const limitFiles = (bytes) => execFileSync("prlimit", [`--pid=${service.child.pid}`, `--fsize=${bytes}:`])
    const send = () => service.callTool("send_message", { mail_address, payload: "x".repeat(50_000) })
    await service.callTool("create_mailbox", { name: mail_address })
    limitFiles(1_000_000)

    const results = []
    for (let round = 0; round < 10; round++) results.push(...(await Promise.all([send(), send(), send()])))
    const confirmed = results.flatMap((result) => result.structuredContent?.msg_id ?? [])
    expect(confirmed.length).toBeGreaterThan(0)
    expect(errorOf(results.at(-1))).toMatchObject({
      code: "backend_error",
      message: expect.stringMatching(/store failed|audit record could not be stored/),
    })
    expect((await storedMail(service)).map((message) => message.msg_id)).toEqual(
      expect.arrayContaining(confirmed),
    )

    limitFiles("unlimited")
    const { msg_id } = (await send()).structuredContent
    expect((await storedMail(service)).map((message) => message.msg_id)).toEqual(
      Array.from({ length: msg_id + 1 }, (_, id) => id),
    )
    await service.stop()
    expect(integrityOf(folder)).toBe("ok")
  },
)
