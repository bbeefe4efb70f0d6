import { expect, it } from "vitest"
import { runCli } from "../support/process.ts"

const visit = async (path) => {
  const { code, stdout } = await runCli([...path, "--help"])
  expect(code).toBe(0)
  expect(stdout.split("EXAMPLES")[1], path.join(" ")).toContain(["mqdesk", ...path].join(" "))
  const listing = /SUBCOMMANDS\n((?:.+\n?)+)/.exec(stdout.split("EXAMPLES")[0])?.[1] ?? ""
  const names = [...listing.matchAll(/^ {2}(\w+)/gm)].map((match) => match[1])
  return [path.join(" "), ...(await Promise.all(names.map((name) => visit([...path, name])))).flat()]
}

it("shows an example in every command's help", { timeout: 90_000 }, async () => {
  expect(await visit([])).toEqual(expect.arrayContaining(["doctor", "restore", "keys rotate"]))
})
