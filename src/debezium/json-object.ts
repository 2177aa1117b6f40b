import { BYTES, malformed, skipScalar, skipSpace, skipValue, textOf, wordsOf } from './json.ts'

const { CLOSE_OBJECT, COLON, COMMA, LETTER_N, OPEN_OBJECT, QUOTE } = BYTES
const MAX_SHAPES = 1000

/** The member names of an object, in order. Objects that are written alike share one shape, so it can key a cache. */
export class Shape {
  readonly names: readonly string[]
  /** For each member, the text between the last value and its own: its length, then its words. The last may overlap. */
  readonly leads: Int32Array
  /** Where each member's part of `leads` begins. */
  readonly leadStarts: number[] = []
  readonly #indexes: Map<string, number>

  constructor(names: string[], leads: Buffer[]) {
    this.names = names
    this.#indexes = new Map(names.map((name, index) => [name, index]))
    const wordsIn = (lead: Buffer): number[] =>
      Array.from({ length: Math.ceil(lead.length / 4) }, (_, index) =>
        lead.readInt32LE(Math.min(index * 4, lead.length - 4)),
      )
    const all: number[] = []
    for (const lead of leads) {
      this.leadStarts.push(all.length)
      for (const word of [lead.length, ...wordsIn(lead)]) all.push(word)
    }
    this.leads = Int32Array.from(all)
  }

  /** -1 if there is no such member. */
  indexOf(name: string): number {
    return this.#indexes.get(name) ?? -1
  }
}

const NO_MEMBERS = new Shape([], [])

/** A reusable view of one object at a time. It expects each to have the shape of the last, which is quick to check. */
export class JsonObject {
  bytes: Buffer = Buffer.alloc(0)
  shape = NO_MEMBERS
  /** The range of each member's value. */
  starts = new Int32Array(0)
  ends = new Int32Array(0)
  #words = wordsOf(this.bytes)
  readonly #shapes = new Map<string, Shape>()
  readonly #nested: ReadonlyMap<string, JsonObject>
  #nestedByIndex: (JsonObject | undefined)[] = []

  /** Members named in `nested` are scanned by their own views in the same pass, where they are objects. */
  constructor(nested: Record<string, JsonObject> = {}) {
    this.#nested = new Map(Object.entries(nested))
  }

  /** Scans the object that starts at `start`, and returns where it ends. */
  scan(bytes: Buffer, start: number, end: number): number {
    if (bytes !== this.bytes) this.#words = wordsOf((this.bytes = bytes))
    const matched = this.#match(start, end)
    if (matched >= 0) return matched
    this.#learn(start, end)
    return this.#match(start, end)
  }

  /** Whether the member exists and is not null. */
  has(index: number): boolean {
    return index >= 0 && this.bytes[this.starts[index]!] !== LETTER_N
  }

  isObject(index: number): boolean {
    return index >= 0 && this.bytes[this.starts[index]!] === OPEN_OBJECT
  }

  text(index: number): string | undefined {
    return this.has(index) ? textOf(this.bytes, this.starts[index]!, this.ends[index]!) : undefined
  }

  /** The member's JSON text. */
  raw(index: number): string {
    return this.bytes.toString('utf8', this.starts[index], this.ends[index])
  }

  /** Where the object ends, or -1 if it has another shape. */
  #match(at: number, end: number): number {
    const { bytes, starts, ends } = this
    const count = this.shape.names.length
    if (count === 0) at++
    for (let member = 0; member < count; member++) {
      member = this.#matchScalars(member, at, end)
      if (member < 0) return -1
      if (member < count) {
        const start = starts[member]!
        if (bytes[start]! <= BYTES.SPACE) return -1
        const nested = bytes[start] === OPEN_OBJECT ? this.#nestedByIndex[member] : undefined
        ends[member] = nested ? nested.scan(bytes, start, end) : skipValue(this.#words, start, end)
      }
      at = ends[Math.min(member, count - 1)]!
    }
    if (bytes[at] !== CLOSE_OBJECT) at = skipSpace(bytes, at, end)
    return at < end && bytes[at] === CLOSE_OBJECT ? at + 1 : -1
  }

  /**
   * Goes from `member` to the next whose value is no scalar, and returns that, or -1 for another shape.
   * It is a loop of its own because V8 checks every array anew after each call that it has not inlined.
   */
  #matchScalars(member: number, at: number, end: number): number {
    const { starts, ends } = this
    const { leads, leadStarts } = this.shape
    const words = this.#words
    // V8 would otherwise keep these boxed.
    member |= 0
    at |= 0
    end |= 0
    for (let next = leadStarts[member]!; member < leadStarts.length; member++) {
      const start = (at + leads[next++]!) | 0
      if (start >= end) return -1
      for (const last = (start - 4) | 0; at < last; at = (at + 4) | 0)
        if (words.getInt32(at, true) !== leads[next++]) return -1
      if (words.getInt32(start - 4, true) !== leads[next++]) return -1
      starts[member] = start
      ends[member] = at = skipScalar(words, start, end)
      if (at < 0) break
    }
    return member
  }

  #learn(start: number, end: number): void {
    const { bytes } = this
    const names: [number, number][] = []
    const leads: Buffer[] = []
    let at = skipSpace(bytes, start + 1, end)
    for (let leadStart = start; names.length > 0 || bytes[at] !== CLOSE_OBJECT; at = skipSpace(bytes, at + 1, end)) {
      if (bytes[at] !== QUOTE) throw malformed()
      names.push([at, (at = skipValue(this.#words, at, end))])
      at = skipSpace(bytes, at, end)
      if (bytes[at] !== COLON) throw malformed()
      at = skipSpace(bytes, at + 1, end)
      leads.push(bytes.subarray(leadStart, at))
      at = skipSpace(bytes, (leadStart = skipValue(this.#words, at, end)), end)
      if (bytes[at] !== COMMA) break
    }
    if (at >= end || bytes[at] !== CLOSE_OBJECT) throw malformed()

    const id = Buffer.concat(leads).toString('latin1')
    if (this.#shapes.size >= MAX_SHAPES) this.#shapes.clear()
    this.shape =
      this.#shapes.get(id) ??
      new Shape(
        names.map((range) => textOf(bytes, ...range)),
        leads,
      )
    this.#shapes.set(id, this.shape)
    this.#nestedByIndex = this.shape.names.map((name) => this.#nested.get(name))
    if (names.length > this.starts.length)
      [this.starts, this.ends] = [new Int32Array(names.length), new Int32Array(names.length)]
  }
}

/** Remembers what `derive` makes of each shape. */
export function perShape<T>(derive: (shape: Shape) => T): (shape: Shape) => T {
  const known = new WeakMap<Shape, T>()
  let lastShape: Shape | undefined
  let last: T
  return (shape) => {
    if (shape === lastShape) return last
    if (!known.has(shape)) known.set(shape, derive(shape))
    lastShape = shape
    return (last = known.get(shape) as T)
  }
}
