// Messages as the commit log stores them.
import type { MessageRecord } from "../AdminSession.ts"
import { ByteReader } from "./ByteReader.ts"

const shortTopicMagic = -626843481
const longTopicMagic = -626843477
const sysFlags = { compressed: 0x1, bornOnIpv6: 0x10, storedOnIpv6: 0x20 }
const compressions = ["zlib", "lz4", "zstd", "zlib"] as const

const parseProperties = (text: string) =>
  new Map(
    text.split("\x02").flatMap((pair) => {
      const split = pair.indexOf("\x01")
      return split < 1 ? [] : [[pair.slice(0, split), pair.slice(split + 1)] as const]
    }),
  )

function readRecord(record: ByteReader): MessageRecord {
  const magic = record.i32()
  if (magic !== shortTopicMagic && magic !== longTopicMagic) throw new RangeError("not a message record")
  record.i32() // The body's checksum.
  const queueId = record.i32()
  record.i32() // The application's flag.
  const queueOffset = record.i64()
  const position = record.i64()
  const sysFlag = record.i32()
  const skipHost = (ipv6Flag: number) => record.bytes(sysFlag & ipv6Flag ? 20 : 8)
  const bornTime = Number(record.i64())
  skipHost(sysFlags.bornOnIpv6)
  const storeTime = Number(record.i64())
  skipHost(sysFlags.storedOnIpv6)
  const reconsumeTimes = record.i32()
  record.i64() // The position of a prepared transaction.
  const body = record.bytes(record.i32())
  const topic = record.text(magic === longTopicMagic ? record.u16() : record.u8())
  const properties = parseProperties(record.text(record.u16()))
  const compression = sysFlag & sysFlags.compressed ? (compressions[(sysFlag >> 8) & 7] ?? "unknown") : "none"
  return {
    topic,
    queueId,
    queueOffset,
    position,
    bornTime,
    storeTime,
    reconsumeTimes,
    compression,
    body,
    properties,
  }
}

/** Throws a RangeError on anything but whole records. */
export function parseRecords(bytes: Buffer): Array<MessageRecord> {
  const reader = new ByteReader(bytes)
  const records: Array<MessageRecord> = []
  while (!reader.done) records.push(readRecord(new ByteReader(reader.bytes(reader.i32() - 4))))
  return records
}
