/** Reads big-endian fields in turn, and throws rather than pass the end. */
export class ByteReader {
  readonly #bytes: Buffer
  #at = 0

  constructor(bytes: Buffer) {
    this.#bytes = bytes
  }

  get done(): boolean {
    return this.#at === this.#bytes.length
  }

  #advance(length: number): number {
    const start = this.#at
    if (length < 0 || start + length > this.#bytes.length) throw new RangeError("a field runs past the end")
    this.#at += length
    return start
  }

  bytes(length: number): Buffer {
    return this.#bytes.subarray(this.#advance(length), this.#at)
  }

  text(length: number): string {
    return this.#bytes.toString("utf8", this.#advance(length), this.#at)
  }

  u8(): number {
    return this.#bytes.readUInt8(this.#advance(1))
  }

  u16(): number {
    return this.#bytes.readUInt16BE(this.#advance(2))
  }

  i32(): number {
    return this.#bytes.readInt32BE(this.#advance(4))
  }

  i64(): bigint {
    return this.#bytes.readBigInt64BE(this.#advance(8))
  }
}
