// `npm run brokers -- NAME…` runs real brokers with sample data until it is interrupted.
import { brokerNames, loadLauncher } from "./launchers.ts"

const names = process.argv.slice(2)
if (names.length === 0 || !names.every((name) => brokerNames.includes(name))) {
  console.error(`Usage: npm run brokers -- ${brokerNames.join("|")}`)
  process.exit(2)
}

try {
  for (const name of names) {
    const launcher = await loadLauncher(name)
    const broker = await launcher.startSample()
    console.log(`${name} is at ${broker.url}`)
  }
  console.log("ready")
} catch (error) {
  console.error(error instanceof Error ? error.message : error)
  process.exit(1)
}
