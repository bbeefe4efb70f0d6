// The core's services that plugins may use. This is the only file of the toolkit that imports the core.
export { Authenticator, type Credentials } from "../access/Authenticator.ts"
export { KeyDirectory } from "../access/KeyDirectory.ts"
export { Settings } from "../config/Settings.ts"
export { type Bucket, Buckets, type Entry } from "../store/Buckets.ts"
export { JetStream } from "../store/jetstream/JetStream.ts"
export { Replicas } from "../store/Replicas.ts"
export { Sqlite } from "../store/sqlite/Sqlite.ts"
export { StoreError } from "../store/StoreError.ts"
