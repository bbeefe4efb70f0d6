// Just enough of the zip format to change the files in a trace archive.
import { promisify } from "node:util"
import { crc32, deflateRaw, inflateRaw } from "node:zlib"

export interface ZipEntry {
  readonly name: Buffer
  /** DOS time and date. */
  readonly modified: number
  readonly bytes: Buffer
}

const signatures = { file: 0x04034b50, listing: 0x02014b50, end: 0x06054b50 }
const methods = { stored: 0, deflated: 8 }
const encryptedFlag = 1
const utf8NameFlag = 0x800
const version = 20

const uint = (size: 2 | 4, value: number) => {
  const field = Buffer.alloc(size)
  field.writeUIntLE(value, 0, size)
  return field
}

export const isZip = (bytes: Buffer): boolean => bytes.subarray(0, 4).equals(uint(4, signatures.file))

/** Rejects an archive that is damaged or encrypted, or that unpacks to more than `maxBytes`. */
export const unzip = async (zip: Buffer, maxBytes: number): Promise<Array<ZipEntry>> => {
  const end = zip.lastIndexOf(uint(4, signatures.end))
  if (end < 0) throw new Error("it is incomplete")
  const entries: Array<ZipEntry> = []
  let room = maxBytes
  for (let at = zip.readUInt32LE(end + 16); entries.length < zip.readUInt16LE(end + 10);) {
    const method = zip.readUInt16LE(at + 10)
    if (zip.readUInt16LE(at + 8) & encryptedFlag || !Object.values(methods).includes(method))
      throw new Error("it is encrypted, or compressed in an unknown way")
    if (zip.readUInt32LE(at + 24) > room) throw new Error(`it unpacks to over ${maxBytes} bytes`)
    const file = zip.readUInt32LE(at + 42)
    const start = file + 30 + zip.readUInt16LE(file + 26) + zip.readUInt16LE(file + 28)
    const packed = zip.subarray(start, start + zip.readUInt32LE(at + 20))
    const bytes =
      method === methods.stored ? packed : await promisify(inflateRaw)(packed, { maxOutputLength: room + 1 })
    if (crc32(bytes) !== zip.readUInt32LE(at + 16)) throw new Error("it is damaged")
    room -= bytes.length
    const nameEnd = at + 46 + zip.readUInt16LE(at + 28)
    entries.push({ name: zip.subarray(at + 46, nameEnd), modified: zip.readUInt32LE(at + 12), bytes })
    at = nameEnd + zip.readUInt16LE(at + 30) + zip.readUInt16LE(at + 32)
  }
  return entries
}

export const zip = async (entries: ReadonlyArray<ZipEntry>): Promise<Buffer> => {
  const files: Array<Buffer> = []
  const listings: Array<Buffer> = []
  let offset = 0
  for (const { name, modified, bytes } of entries) {
    const packed = await promisify(deflateRaw)(bytes)
    const header = Buffer.concat([
      ...[version, utf8NameFlag, methods.deflated].map((value) => uint(2, value)),
      ...[modified, crc32(bytes), packed.length, bytes.length].map((value) => uint(4, value)),
      uint(2, name.length),
      uint(2, 0),
    ])
    const file = Buffer.concat([uint(4, signatures.file), header, name, packed])
    files.push(file)
    // The zeros stand for no comment, the first disk and no attributes.
    listings.push(
      uint(4, signatures.listing),
      uint(2, version),
      header,
      Buffer.alloc(10),
      uint(4, offset),
      name,
    )
    offset += file.length
  }
  const directory = Buffer.concat(listings)
  const count = uint(2, entries.length)
  const end = [uint(4, signatures.end), uint(4, 0), count, count, uint(4, directory.length), uint(4, offset)]
  return Buffer.concat([...files, directory, ...end, uint(2, 0)])
}
