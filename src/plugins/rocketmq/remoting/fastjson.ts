// Reads what fastjson writes: JSON, but with numbers and objects as keys, 64-bit integers and `$ref`.

export const maxNesting = 32

const space = /\s*/y
// oxlint-disable-next-line no-control-regex
const unescapedString = /"[^"\\\x00-\x1f]*"/y
const scalar = /-?\d+(?:\.\d+)?(?:[eE][+-]?\d+)?|true|false|null/y
const pathStep = /\.((?:[^.[\\]|\\.)+)|\[(\d+)\]/g

type Container = Record<string, unknown>

const isContainer = (value: unknown): value is Container => typeof value === "object" && value !== null

class Parser {
  readonly #text: string
  readonly #references: Array<{ holder: object; key: string | number; path: string }> = []
  #at = 0

  constructor(text: string) {
    this.#text = text
  }

  document(): unknown {
    const root = this.#value(0)
    if (this.#peek() !== undefined) this.#fail()
    for (const { holder, key, path } of this.#references) Reflect.set(holder, key, follow(root, path))
    return root
  }

  #fail(): never {
    throw new SyntaxError(`unexpected text at character ${this.#at}`)
  }

  #match(pattern: RegExp): string | undefined {
    const start = (pattern.lastIndex = this.#at)
    return pattern.test(this.#text) ? this.#text.slice(start, (this.#at = pattern.lastIndex)) : undefined
  }

  #peek(): string | undefined {
    if (this.#text.charCodeAt(this.#at) <= 32) this.#match(space)
    return this.#text[this.#at]
  }

  #skip(mark: string): boolean {
    const found = this.#peek() === mark
    if (found) this.#at++
    return found
  }

  #value(depth: number): unknown {
    if (depth > maxNesting) throw new SyntaxError(`nested more than ${maxNesting} deep`)
    if (this.#peek() === '"') return this.#string()
    if (this.#skip("{")) return this.#object(depth + 1)
    if (this.#skip("[")) return this.#array(depth + 1)
    const token = this.#match(scalar) ?? this.#fail()
    const number = Number(token)
    if (Number.isNaN(number)) return JSON.parse(token)
    return !Number.isSafeInteger(number) && /^-?\d{1,19}$/.test(token) ? BigInt(token) : number
  }

  #string(): string {
    const unescaped = this.#match(unescapedString)
    if (unescaped !== undefined) return unescaped.slice(1, -1)
    const start = this.#at++
    while (this.#at < this.#text.length && this.#text[this.#at] !== '"') {
      this.#at += this.#text[this.#at] === "\\" ? 2 : 1
    }
    return JSON.parse(this.#text.slice(start, ++this.#at))
  }

  /** A key that isn't a string becomes its own text. */
  #key(depth: number): string {
    if (this.#peek() === '"') return this.#string()
    const start = this.#at
    this.#value(depth)
    return this.#text.slice(start, this.#at)
  }

  #member(holder: object, key: string | number, depth: number): unknown {
    const value = this.#value(depth)
    if (isContainer(value) && typeof value.$ref === "string") {
      this.#references.push({ holder, key, path: value.$ref })
    }
    return value
  }

  #object(depth: number): Container {
    // No prototype, since `__proto__` is a legal topic name.
    const object: Container = Object.create(null)
    if (this.#skip("}")) return object
    do {
      const key = this.#key(depth)
      if (!this.#skip(":")) this.#fail()
      object[key] = this.#member(object, key, depth)
    } while (this.#skip(","))
    return this.#skip("}") ? object : this.#fail()
  }

  #array(depth: number): Array<unknown> {
    const array: Array<unknown> = []
    if (this.#skip("]")) return array
    do array.push(this.#member(array, array.length, depth))
    while (this.#skip(","))
    return this.#skip("]") ? array : this.#fail()
  }
}

/** Finds `$.table.name[0]`, by which fastjson names an object that it has already written. */
function follow(root: unknown, path: string): unknown {
  let value = path.startsWith("$") ? root : undefined
  for (const [, name, index = ""] of path.matchAll(pathStep)) {
    const key = name?.replace(/\\+(.)/g, "$1") ?? index
    value = isContainer(value) && Object.hasOwn(value, key) ? value[key] : undefined
  }
  if (value === undefined) throw new SyntaxError("a reference leads nowhere")
  return value
}

/** Text that `JSON.parse` would accept but misread: a long integer, or a reference. */
const needsOwnParser = /[:,[]\s*-?\d{16}|"\$ref"/

/** Integers beyond 2^53 come as bigints. Throws a SyntaxError on anything but exactly one value. */
export function parseFastjson(text: string): unknown {
  if (!needsOwnParser.test(text)) {
    try {
      // The largest replies are plain JSON. This doesn't recurse, so depth does it no harm.
      return JSON.parse(text)
    } catch {
      // Bare keys, or a fault that the parser below reports.
    }
  }
  return new Parser(text).document()
}
