// `npm run brokers -- NAME…` runs real brokers with sample data until it is interrupted.
import { type BrokerName, launchers } from "./launchers.ts"

const isBrokerName = (name: string): name is BrokerName => Object.hasOwn(launchers, name)

const names = process.argv.slice(2)
if (names.length === 0 || !names.every(isBrokerName)) {
  console.error(`Usage: npm run brokers -- ${Object.keys(launchers).join("|")}`)
  process.exit(2)
}

try {
  for (const name of names) {
    const broker = await launchers[name].startSample()
    console.log(`${name} is at ${broker.url}`)
  }
  console.log("ready")
} catch (error) {
  console.error(error instanceof Error ? error.message : error)
  process.exit(1)
}
