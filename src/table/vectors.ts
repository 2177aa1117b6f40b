import type { DuckDBDataChunk } from '@duckdb/node-api'
import duckdb, { type Vector } from '@duckdb/node-bindings'
import { INLINE_BYTES, STRING_BYTES } from './buffers.ts'
import type { Database } from './database.ts'
import { free } from './free.ts'

/** A range of a shared buffer. */
export interface Slice {
  bytes: Buffer
  start: number
  end: number
}

/**
 * The result of a query, a chunk at a time. DuckDB makes the next chunk while the caller reads the last. An ORDER BY
 * holds only in a database with one thread, or with `preserve_insertion_order`.
 */
export async function* chunksOf(
  database: Database,
  sql: string,
  signal?: AbortSignal,
): AsyncGenerator<DuckDBDataChunk> {
  const session = await database.session()
  let next: Promise<DuckDBDataChunk | null> | undefined
  try {
    using _ = signal && session.interruptOn(signal)
    // DuckDB would fill a larger buffer in bursts, which the reader has to wait for.
    await session.run(`SET streaming_buffer_size = '512KiB'`)
    const result = await session.connection.stream(sql)
    next = result.fetchChunk()
    for (let chunk = await next; chunk?.rowCount; chunk = await next) {
      next = result.fetchChunk()
      yield chunk
      // The garbage collector cannot see how much memory a chunk holds, and would free it too late.
      chunk.reset()
    }
  } catch (error) {
    throw session.explain(error)
  } finally {
    await Promise.allSettled([next])
    session.close()
  }
}

export function vectorOf(chunk: DuckDBDataChunk, column: number): Vector {
  return duckdb.data_chunk_get_vector(chunk.chunk, column)
}

/** The bindings give each copy a buffer of its own. */
function copyOf(vector: Vector, bytes: number): ArrayBuffer {
  return duckdb.vector_get_data(vector, bytes).buffer as ArrayBuffer
}

/** A DOUBLE column without nulls. */
export function numbersOf(vector: Vector, count: number): Float64Array {
  return new Float64Array(copyOf(vector, count * 8))
}

/** Far less than a page, so the bytes between two values this close are readable too. */
const MAX_GAP_BYTES = 16

/** A VARCHAR or BLOB column, copied out of DuckDB. Values that lie side by side there cross in one call. */
export class BytesColumn implements Disposable {
  readonly #blocks: Buffer[]
  /** For each row, its block (-1 for a null), and where it starts and ends there. */
  readonly #places: Int32Array

  constructor(vector: Vector, count: number) {
    const strings = copyOf(vector, count * STRING_BYTES)
    const words = new Uint32Array(strings)
    const validity = duckdb.vector_get_validity(vector, Math.ceil(count / 64) * 8)
    const blocks = (this.#blocks = [Buffer.from(strings)])
    const places = (this.#places = new Int32Array(count * 3))

    const runs: { row: number; start: number; end: number }[] = []
    let run = { row: 0, start: 0, end: 0 }
    for (let row = 0; row < count; row++) {
      const length = words[row * 4]!
      let start = row * STRING_BYTES + 4
      if (validity && !(validity[row >> 3]! & (1 << (row & 7)))) places[row * 3] = -1
      else if (length > INLINE_BYTES) {
        const address = words[row * 4 + 2]! + words[row * 4 + 3]! * 0x1_0000_0000
        if (address < run.start || address > run.end + MAX_GAP_BYTES)
          runs.push((run = { row, start: address, end: address }))
        places[row * 3] = runs.length
        start = address - run.start
        run.end = Math.max(run.end, address + length)
      }
      places[row * 3 + 1] = start
      places[row * 3 + 2] = start + length
    }
    for (const { row, start, end } of runs) {
      const view = duckdb.get_data_from_pointer(strings, row * STRING_BYTES + 8, end - start)
      blocks.push(Buffer.from(view.buffer as ArrayBuffer, view.byteOffset, view.length))
    }
  }

  [Symbol.dispose](): void {
    for (const block of this.#blocks) free(block)
  }

  /** Points the slice at the row's value and returns it, or returns null for a null. */
  read(row: number, slice: Slice): Slice | null {
    const places = this.#places
    const block = places[row * 3]!
    if (block < 0) return null
    slice.bytes = this.#blocks[block]!
    slice.start = places[row * 3 + 1]!
    slice.end = places[row * 3 + 2]!
    return slice
  }
}

/** A column of lists of (name, value) pairs. */
export class PairsColumn {
  readonly #entries: Uint32Array
  readonly #names: BytesColumn
  readonly #values: BytesColumn
  readonly #slice: Slice = { bytes: Buffer.alloc(0), start: 0, end: 0 }

  constructor(vector: Vector, count: number) {
    const pairs = duckdb.list_vector_get_child(vector)
    const size = duckdb.list_vector_get_size(vector)
    this.#entries = new Uint32Array(copyOf(vector, count * 16))
    this.#names = new BytesColumn(duckdb.struct_vector_get_child(pairs, 0), size)
    this.#values = new BytesColumn(duckdb.struct_vector_get_child(pairs, 1), size)
  }

  /** The last value under an ASCII name. */
  find(row: number, name: string): Buffer | null {
    const first = this.#entries[row * 4]!
    for (let at = first + this.#entries[row * 4 + 2]! - 1; at >= first; at--) {
      const found = this.#names.read(at, this.#slice)
      if (!found || found.end - found.start !== name.length) continue
      if (found.bytes.toString('latin1', found.start, found.end) !== name) continue
      const value = this.#values.read(at, this.#slice)
      return value && value.bytes.subarray(value.start, value.end)
    }
    return null
  }
}
