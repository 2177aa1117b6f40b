import { gunzipSync, zstdDecompressSync } from 'node:zlib'
import { compressionsAlgorithms } from './library.ts'

/** A 64 MiB record, with room for its key, its headers and its neighbours. */
export const MAX_BATCH_BYTES = 72 << 20

const SNAPPY_JAVA_MAGIC = Buffer.from('\x82SNAPPY\0', 'latin1')

/**
 * Expands the records of a batch; undefined if they would take more than `MAX_BATCH_BYTES`.
 * The library's snappy and LZ4 take no limit, so their output is bounded from the framing first.
 */
export function decompress(codec: number, bytes: Buffer): Buffer | undefined {
  switch (codec) {
    case 1:
      return withZlib(gunzipSync, bytes)
    case 2:
      return snappyBytes(bytes) > MAX_BATCH_BYTES ? undefined : compressionsAlgorithms.snappy.decompressSync(bytes)
    case 3:
      return lz4MaxBytes(bytes) > MAX_BATCH_BYTES ? undefined : compressionsAlgorithms.lz4.decompressSync(bytes)
    case 4:
      return withZlib(zstdDecompressSync, bytes)
    default:
      throw new Error(`unknown compression codec ${codec}`)
  }
}

function withZlib(expand: typeof gunzipSync | typeof zstdDecompressSync, bytes: Buffer): Buffer | undefined {
  try {
    return expand(bytes, { maxOutputLength: MAX_BATCH_BYTES })
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === 'ERR_BUFFER_TOO_LARGE') return undefined
    throw error
  }
}

/** A snappy block starts with its expanded size. Java producers send a series of blocks, the others just one. */
function snappyBytes(bytes: Buffer): number {
  if (!bytes.subarray(0, SNAPPY_JAVA_MAGIC.length).equals(SNAPPY_JAVA_MAGIC)) return unsignedVarint(bytes, 0)
  let total = 0
  for (let at = 16; at < bytes.length; at += 4 + bytes.readUInt32BE(at)) total += unsignedVarint(bytes, at + 4)
  return total
}

function unsignedVarint(bytes: Buffer, at: number): number {
  let value = 0
  for (let scale = 1; scale < 2 ** 35; scale *= 128) {
    const byte = bytes.readUInt8(at++)
    value += (byte & 0x7f) * scale
    if (byte < 0x80) break
  }
  return value
}

/** An LZ4 frame declares the most that one of its blocks expands to, and no block grows more than 255-fold. */
function lz4MaxBytes(bytes: Buffer): number {
  if (bytes.readUInt32LE(0) !== 0x184d2204) throw new Error('not an LZ4 frame')
  const flags = bytes.readUInt8(4)
  const blockMaxBytes = 1 << (8 + 2 * ((bytes.readUInt8(5) >> 4) & 7))
  const checksumBytes = flags & 0x10 ? 4 : 0
  let at = 7 + (flags & 0x08 ? 8 : 0) + (flags & 0x01 ? 4 : 0)
  let total = 0
  for (let header; (header = bytes.readUInt32LE(at)) !== 0;) {
    const size = header & 0x7fffffff
    total += Math.min(blockMaxBytes, size * 255)
    at += 4 + size + checksumBytes
  }
  if (at + 4 + (flags & 0x04 ? 4 : 0) !== bytes.length) throw new Error('bytes after the LZ4 frame')
  return total
}
