import { serveWithOfficialSdk } from "../officialSdk.ts"

serveWithOfficialSdk((server) => {
  server.registerTool("status", { description: "Says that the server is up." }, () => ({
    content: [{ type: "text", text: "ok" }],
  }))
})
