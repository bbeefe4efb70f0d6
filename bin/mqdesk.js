#!/usr/bin/env node
// Checks the version first, since an old Node would fail on the bundle with a stack trace.
const needed = 24
const quoted = (word) => (/^[\w./:=@,-]+$/.test(word) ? word : `'${word.replace(/'/g, "'\\''")}'`)

if (parseInt(process.versions.node, 10) >= needed) {
  import("../dist/bin/main.js")
} else {
  // The other arguments are left out, because a URL among them may hold a password.
  const command = /^[a-z]+$/.test(process.argv[2] || "") ? process.argv[2] : "--help"
  console.error(
    `mqdesk needs Node ${needed} or later, and this is ${process.version}. ` +
      `Add your arguments to: npx -y -p node@${needed} node ${quoted(process.argv[1])} ${command}`,
  )
  process.exitCode = 1
}
