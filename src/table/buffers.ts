import duckdb, { type Vector } from '@duckdb/node-bindings'
import { CupelError } from '../errors.ts'
import { decimalOf, type ColumnType } from '../iceberg/schema.ts'
import { free } from './free.ts'

/**
 * A value in its stored form: days or microseconds for dates and times, the unscaled integer for a decimal, the
 * 128-bit number for a uuid, the index for an enum, an array for a list, of fields for a struct, of pairs for a map.
 */
export type Value = number | bigint | boolean | string | Buffer | null | readonly Value[]

/** An enum has at most 255 values. */
export type BufferType = ColumnType | { enum: readonly string[] }

/**
 * One column of rows on their way into DuckDB, laid out as DuckDB holds it, so that a whole vector crosses in one
 * call: a call for each value would cost more than all the rest of the pipeline. A row may be put again.
 */
export abstract class ColumnBuffer {
  /** What a row costs, besides its text or elements. */
  readonly rowBytes: number
  protected words = new Int32Array(0)
  protected isNull = new Uint8Array(0)
  protected hasNulls = false

  constructor(rowBytes: number) {
    this.rowBytes = rowBytes
  }

  abstract put(row: number, value: Value): void

  fill(vector: Vector, count: number): void {
    if (count === 0) return
    this.copyTo(vector, count)
    if (!this.hasNulls) return
    const validity = new Uint8Array(Math.ceil(count / 8))
    const flags = new Uint32Array(this.isNull.buffer)
    // The multiplication gathers four flags, a byte apart, into four bits.
    const bitsOf = (word: number): number => Math.imul(flags[word]!, 0x01020408) >>> 24
    for (let byte = 0; byte < validity.length; byte++)
      validity[byte] = ~(bitsOf(byte * 2) | (bitsOf(byte * 2 + 1) << 4))
    duckdb.vector_ensure_validity_writable(vector)
    duckdb.copy_data_to_vector_validity(vector, 0, validity.buffer, 0, validity.length)
  }

  clear(): void {
    if (this.hasNulls) this.isNull.fill(0)
    this.hasNulls = false
  }

  /** Makes room for the row, and returns whether it has a value. */
  protected mark(row: number, value: Value): value is NonNullable<Value> {
    if (row >= this.isNull.length) this.grow(Math.max(64, 2 ** Math.ceil(Math.log2(row + 1))))
    this.isNull[row] = value === null ? 1 : 0
    if (value === null) this.hasNulls = true
    return value !== null
  }

  protected grow(capacity: number): void {
    const [words, isNull] = [this.words, this.isNull]
    ;(this.words = new Int32Array((capacity * this.rowBytes) / 4)).set(words)
    ;(this.isNull = new Uint8Array(capacity)).set(isNull)
  }

  protected copyTo(vector: Vector, count: number): void {
    duckdb.copy_data_to_vector(vector, 0, this.words.buffer, 0, count * this.rowBytes)
  }
}

/** Integers of 32 or 64 bits, as most columns are: ids, dates, times and short decimals. */
export class IntegerBuffer extends ColumnBuffer {
  put(row: number, value: Value): void {
    if (typeof value === 'number') return this.putNumber(row, value)
    if (!this.mark(row, value)) return
    if (this.rowBytes === 4) this.words[row] = Number(value)
    else new DataView(this.words.buffer).setBigInt64(row * 8, value as bigint, true)
  }

  putNumber(row: number, value: number): void {
    if (row >= this.isNull.length) this.mark(row, value)
    const { words } = this
    if (this.hasNulls) this.isNull[row] = 0
    if (this.rowBytes === 4) words[row] = value
    else {
      words[row * 2] = value
      words[row * 2 + 1] = Math.floor(value * 2 ** -32)
    }
  }
}

const WIDTHS = { uint8: 1, int16: 2, int128: 16, uuid: 16, float: 4, double: 8 }
type Physical = keyof typeof WIDTHS

/** DuckDB flips a uuid's first bit, so that it sorts as a signed number. */
const UUID_SIGN = 1n << 127n

class FixedBuffer extends ColumnBuffer {
  readonly #physical: Physical
  #data = new DataView(this.words.buffer)

  constructor(physical: Physical) {
    super(WIDTHS[physical])
    this.#physical = physical
  }

  put(row: number, value: Value): void {
    if (!this.mark(row, value)) return
    const data = this.#data
    switch (this.#physical) {
      case 'uint8':
        return data.setUint8(row, Number(value))
      case 'int16':
        return data.setInt16(row * 2, Number(value), true)
      case 'double':
        return data.setFloat64(row * 8, value as number, true)
      case 'float':
        return data.setFloat32(row * 4, value as number, true)
      default: {
        const wide = this.#physical === 'uuid' ? (value as bigint) ^ UUID_SIGN : BigInt(value as number | bigint)
        data.setBigUint64(row * 16, wide, true)
        data.setBigInt64(row * 16 + 8, wide >> 64n, true)
      }
    }
  }

  protected override grow(capacity: number): void {
    super.grow(capacity)
    this.#data = new DataView(this.words.buffer)
  }
}

/** `duckdb_string_t` of the C API: a length, then either up to 12 bytes, or the first 4 and a pointer to them all. */
export const STRING_BYTES = 16
export const INLINE_BYTES = 12

/** Room to read 12 bytes from the start of any value. */
const SLACK_BYTES = 16
const MAX_KEPT_BYTES = 5 << 20
let strings = new Uint32Array(0)

/** Text or binary values, end to end in one block. A text column must be given valid UTF-8. */
export class BytesBuffer extends ColumnBuffer {
  #block = Buffer.allocUnsafeSlow(SLACK_BYTES)
  #used = 0

  /** Each row has two words: where its value starts, and its length. */
  constructor() {
    super(8)
  }

  /** All values, end to end. */
  get block(): Buffer {
    return this.#block.subarray(0, this.#used)
  }

  firstByte(row: number): number | undefined {
    return this.words[row * 2 + 1] ? this.#block[this.words[row * 2]!] : undefined
  }

  /** For an empty buffer. */
  putNulls(count: number): void {
    if (count === 0) return
    this.mark(count - 1, null)
    this.isNull.fill(1, 0, count)
    this.words.fill(0, 0, count * 2)
  }

  /** Empties the buffer, and returns the values that it had. */
  takeAll(count: number): (Buffer | null)[] {
    const block = Buffer.from(this.block)
    const { words, isNull } = this
    const bytesOf = (row: number): Buffer => block.subarray(words[row * 2], words[row * 2]! + words[row * 2 + 1]!)
    const values = Array.from({ length: count }, (_, row) => (isNull[row] ? null : bytesOf(row)))
    this.clear()
    return values
  }

  put(row: number, value: Value): void {
    if (!this.mark(row, value)) this.words[row * 2 + 1] = 0
    else {
      const bytes = typeof value === 'string' ? Buffer.from(value) : (value as Buffer)
      this.putRange(row, bytes, 0, bytes.length)
    }
  }

  putRange(row: number, bytes: Buffer, start: number, end: number): void {
    if (row >= this.isNull.length) this.mark(row, bytes)
    if (this.hasNulls) this.isNull[row] = 0
    const length = end - start
    let at = this.#used
    const needed = at + length + SLACK_BYTES
    // Room that is never written to takes no memory.
    if (needed > this.#block.length) this.#resize(Math.max(needed, this.#block.length * 2))
    const block = this.#block
    this.words[row * 2] = at
    this.words[row * 2 + 1] = length
    this.#used = at + length
    if (length < 48) while (start < end) block[at++] = bytes[start++]!
    else bytes.copy(block, at, start, end)
  }

  override clear(): void {
    super.clear()
    if (this.#used > MAX_KEPT_BYTES) this.#resize(SLACK_BYTES)
    this.#used = 0
  }

  #resize(bytes: number): void {
    const old = this.#block
    old.copy((this.#block = Buffer.allocUnsafeSlow(bytes)), 0, 0, this.#used)
    free(old)
  }

  /** Hands DuckDB the whole block as one value, then points each row at its part of DuckDB's copy. */
  protected override copyTo(vector: Vector, count: number): void {
    let address = 0
    if (this.#used > INLINE_BYTES) {
      duckdb.vector_assign_string_element_len(vector, 0, this.block)
      const whole = Buffer.from(duckdb.vector_get_data(vector, STRING_BYTES))
      if (whole.readUInt32LE(0) !== this.#used) throw new CupelError('internal', 'DuckDB refused a block of text')
      address = Number(whole.readBigUInt64LE(8))
    }
    const { words } = this
    const block = new DataView(this.#block.buffer)
    if (strings.length < count * 4) strings = new Uint32Array(count * 4)
    const out = strings.fill(0, 0, count * 4)
    for (let row = 0; row < count; row++) {
      const start = words[row * 2]!
      const length = (out[row * 4] = words[row * 2 + 1]!)
      if (length > INLINE_BYTES) {
        out[row * 4 + 1] = block.getUint32(start, true)
        out[row * 4 + 2] = address + start
        out[row * 4 + 3] = (address + start) / 0x1_0000_0000
        continue
      }
      // DuckDB compares all 12 bytes, so those past the length must be zero.
      for (let at = 0; at < length; at += 4) {
        const word = block.getInt32(start + at, true)
        out[row * 4 + 1 + (at >> 2)] = length - at >= 4 ? word : word & ((1 << ((length - at) * 8)) - 1)
      }
    }
    duckdb.copy_data_to_vector(vector, 0, out.buffer, 0, count * STRING_BYTES)
  }
}

const NO_VALUES: readonly Value[] = []

class ListBuffer extends ColumnBuffer {
  readonly #elements: ColumnBuffer
  #size = 0
  #last: Value = null

  /** Each row is a `duckdb_list_entry`: an offset and a length, 64 bits each. */
  constructor(elements: ColumnBuffer) {
    super(16)
    this.#elements = elements
  }

  put(row: number, value: Value): void {
    const list = this.mark(row, value) ? (value as readonly Value[]) : NO_VALUES
    // Rows given the very same array share its elements, which makes repeated headers free.
    if (value !== this.#last) for (const element of list) this.#elements.put(this.#size++, element)
    this.#last = value
    this.words[row * 4] = this.#size - list.length
    this.words[row * 4 + 2] = list.length
  }

  override clear(): void {
    super.clear()
    this.#elements.clear()
    this.#size = 0
    this.#last = null
  }

  protected override copyTo(vector: Vector, count: number): void {
    duckdb.list_vector_reserve(vector, this.#size)
    duckdb.list_vector_set_size(vector, this.#size)
    this.#elements.fill(duckdb.list_vector_get_child(vector), this.#size)
    super.copyTo(vector, count)
  }
}

class StructBuffer extends ColumnBuffer {
  readonly #fields: ColumnBuffer[]

  constructor(fields: ColumnBuffer[]) {
    super(0)
    this.#fields = fields
  }

  put(row: number, value: Value): void {
    const values = this.mark(row, value) ? (value as readonly Value[]) : []
    this.#fields.forEach((field, index) => field.put(row, values[index] ?? null))
  }

  override clear(): void {
    super.clear()
    for (const field of this.#fields) field.clear()
  }

  protected override copyTo(vector: Vector, count: number): void {
    this.#fields.forEach((field, index) => field.fill(duckdb.struct_vector_get_child(vector, index), count))
  }
}

function primitiveBuffer(type: string): ColumnBuffer {
  const precision = decimalOf(type)?.precision
  if (precision && (precision <= 4 || precision > 18)) return new FixedBuffer(precision <= 4 ? 'int16' : 'int128')
  if (type === 'boolean') return new FixedBuffer('uint8')
  if (type === 'uuid' || type === 'float' || type === 'double') return new FixedBuffer(type)
  return new IntegerBuffer(type === 'int' || type === 'date' || (precision && precision <= 9) ? 4 : 8)
}

export function bufferFor(type: BufferType): ColumnBuffer {
  if (type === 'string' || type === 'binary') return new BytesBuffer()
  if (typeof type === 'string') return primitiveBuffer(type)
  if ('enum' in type) return new FixedBuffer('uint8')
  if ('list' in type) return new ListBuffer(bufferFor(type.list))
  if ('map' in type) return new ListBuffer(new StructBuffer(type.map.map(bufferFor)))
  return new StructBuffer(type.struct.map((field) => bufferFor(field.type)))
}
