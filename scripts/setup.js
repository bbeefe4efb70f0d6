// Installs the dependencies on first use, and again when the lock file changes.
// Plain JavaScript, because it runs on the host's Node before ours is installed.
import { spawnSync } from "node:child_process"
import { existsSync, readFileSync } from "node:fs"
import { join } from "node:path"
import { fileURLToPath } from "node:url"

const root = fileURLToPath(new URL("..", import.meta.url))
const ownNode = join(root, "node_modules/.bin/node")
const installedLock = join(root, "node_modules/.package-lock.json")

const packagesIn = (lockFile) => JSON.parse(readFileSync(lockFile, "utf8")).packages

// Compares versions, not file times: switching branches touches the lock file without changing
// it, and a needless `npm ci` would delete node_modules under a running service.
function isInstalled() {
  if (!existsSync(installedLock) || !existsSync(ownNode)) return false
  const installed = packagesIn(installedLock)
  return Object.entries(packagesIn(join(root, "package-lock.json"))).every(([path, wanted]) =>
    path in installed ? installed[path].version === wanted.version : path === "" || wanted.optional,
  )
}

function fail(message) {
  console.error(`mqdesk: ${message}`)
  process.exit(1)
}

if (!isInstalled()) {
  console.error("mqdesk: installing dependencies")
  // Stdin and stdout may carry MCP, so npm gets neither. The log level hides its warnings about
  // the host's Node version, which nothing here runs on.
  const { status, error } = spawnSync("npm", ["ci", "--include=dev", "--no-fund", "--loglevel=error"], {
    cwd: root,
    stdio: ["ignore", process.stderr, process.stderr],
  })
  if (status !== 0) fail(`\`npm ci\` failed${error ? `: ${error.message}` : ""}`)
  if (!existsSync(ownNode)) {
    fail("Node 24 needs the `node` package's install script. Run `npm rebuild node --ignore-scripts=false`.")
  }
}

if (process.argv.includes("--build")) {
  const stdio = ["ignore", process.stderr, process.stderr]
  if (spawnSync(ownNode, [join(root, "scripts/build.ts")], { stdio }).status !== 0) fail("the build failed")
}
