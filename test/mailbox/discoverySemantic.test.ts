// The tests that need the package itself are in test/embedding.
import { expect, it } from "vitest"
import { temporaryFolder } from "../../scripts/support/cleanup.ts"
import { runCli } from "../support/process.ts"

it("names the missing package in one line", async () => {
  const args = ["serve", "--data-dir", temporaryFolder("semantic"), "--port", "0", "--mqtt-port", "0"]
  const env = {
    NODE_PATH: "",
    MQDESK_MAILBOX__EMBEDDING_MODEL: "Xenova/all-MiniLM-L6-v2",
    MQDESK_LOG__LEVEL: "error",
  }
  const { code, stderr } = await runCli(args, { env })
  expect(code).not.toBe(0)
  expect(stderr.trim().split("\n")).toEqual([
    expect.stringContaining("needs the package @huggingface/transformers"),
  ])
})
