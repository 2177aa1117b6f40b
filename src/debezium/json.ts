/**
 * Finds the values in a JSON text without building them. `JSON.parse` would round int64 and decimals, and costs more
 * than everything else that a record goes through. Skipped values are checked for balance only.
 * The loops take four bytes at a time where they can, which is twice as fast.
 */
import { CupelError } from '../errors.ts'

export const BYTES = {
  QUOTE: 0x22,
  OPEN_OBJECT: 0x7b,
  CLOSE_OBJECT: 0x7d,
  OPEN_ARRAY: 0x5b,
  CLOSE_ARRAY: 0x5d,
  LETTER_N: 0x6e,
  COMMA: 0x2c,
  COLON: 0x3a,
  SPACE: 0x20,
  BACKSLASH: 0x5c,
} as const

// V8 compiles a file's own constants into its loops, but looks up exported and imported ones at each use.
const { QUOTE, OPEN_OBJECT, CLOSE_OBJECT, CLOSE_ARRAY, LETTER_N, COMMA, SPACE, BACKSLASH } = BYTES
/** `null`, as a word. */
const NULL = 0x6c6c756e
const LOW_BITS = 0x7f7f7f7f
const HIGH_BITS = 0x80808080 | 0

export function malformed(): CupelError {
  return new CupelError('bad-input', 'it is not valid JSON')
}

export function wordsOf(bytes: Buffer): DataView {
  return new DataView(bytes.buffer, bytes.byteOffset, bytes.length)
}

/** The high bit of each byte of the word that is zero. */
const zeroBytes = (word: number): number => ~(((word & LOW_BITS) + LOW_BITS) | word) & HIGH_BITS

/** The place of the first byte of the word that is not zero. */
const firstByteIn = (word: number): number => (31 - Math.clz32(word & (-word | 0))) >> 3

export function skipSpace(bytes: Buffer, at: number, end: number): number {
  while (at < end && bytes[at]! <= SPACE) at++
  return at
}

/** Where the string, number or literal that starts at `at` ends, or -1 if none does. It calls nothing, so it is inlined. */
export function skipScalar(words: DataView, at: number, end: number): number {
  const first = words.getUint8(at)
  const lastWord = end - 4
  if (first === QUOTE) {
    for (at++; at < end;) {
      if (at <= lastWord) {
        const word = words.getInt32(at, true)
        const found = zeroBytes(word ^ 0x22222222) | zeroBytes(word ^ 0x5c5c5c5c)
        if (found === 0) {
          at += 4
          continue
        }
        at += firstByteIn(found)
      }
      const byte = words.getUint8(at++)
      if (byte === QUOTE) return at
      if (byte === BACKSLASH) at++
    }
    return -1
  }
  if (first === LETTER_N) return at <= lastWord && words.getInt32(at, true) === NULL ? at + 4 : -1
  if ((first | 0x20) === OPEN_OBJECT) return -1
  const start = at
  for (; at <= lastWord; at += 4) {
    const others = (words.getInt32(at, true) & 0xf0f0f0f0) ^ 0x30303030
    if (others === 0) continue
    at += firstByteIn(others)
    break
  }
  for (; at < end; at++) {
    const byte = words.getUint8(at)
    if (byte === COMMA || byte <= SPACE || (byte | 0x20) === CLOSE_OBJECT) break
  }
  return at > start ? at : -1
}

/** A bracket counts if an even number of quotes comes before it, so most bytes need only be searched for quotes. */
function skipNested(words: DataView, at: number, end: number): number {
  let depth = 0
  let quotes = 0
  while (at < end) {
    for (; at + 4 <= end; at += 4) {
      const word = words.getInt32(at, true)
      // With this bit set, brackets, braces and the backslash all lie between 0x7b and 0x7d.
      const folded = (word | 0x20202020) & LOW_BITS
      if ((folded + 0x05050505) & ~(folded + 0x02020202) & ~word & HIGH_BITS) break
      quotes ^= zeroBytes(word ^ 0x22222222)
    }
    quotes ^= quotes << 16
    let isInString = (quotes ^ (quotes << 8)) < 0
    for (const stop = Math.min(end, at + 4); at < stop;) {
      const byte = words.getUint8(at++)
      if (byte === QUOTE) isInString = !isInString
      else if (byte === BACKSLASH) at++
      else if (isInString) continue
      else if ((byte | 0x20) === OPEN_OBJECT) depth++
      else if ((byte | 0x20) === CLOSE_OBJECT && --depth === 0) return at
    }
    quotes = isInString ? 0x80 : 0
  }
  throw malformed()
}

/** Where the value that starts at `at` ends. */
export function skipValue(words: DataView, at: number, end: number): number {
  if (at >= end) throw malformed()
  if ((words.getUint8(at) | 0x20) === OPEN_OBJECT) return skipNested(words, at, end)
  const valueEnd = skipScalar(words, at, end)
  if (valueEnd < 0) throw malformed()
  return valueEnd
}

export function hasEscapes(bytes: Buffer, start: number, end: number): boolean {
  if (end - start > 200) return bytes.subarray(start, end).includes(BACKSLASH)
  for (let at = start; at < end; at++) if (bytes[at] === BACKSLASH) return true
  return false
}

/** A string's content, or any other value's JSON text. */
export function textOf(bytes: Buffer, start: number, end: number): string {
  if (bytes[start] !== QUOTE) return bytes.toString('utf8', start, end)
  if (!hasEscapes(bytes, start, end)) return bytes.toString('utf8', start + 1, end - 1)
  try {
    return JSON.parse(bytes.toString('utf8', start, end)) as string
  } catch {
    throw malformed()
  }
}

/** The start and end of each element of an array. */
export function elementsOf(bytes: Buffer, start: number, end: number): [number, number][] {
  const words = wordsOf(bytes)
  const elements: [number, number][] = []
  let at = skipSpace(bytes, start + 1, end)
  if (bytes[at] === CLOSE_ARRAY) return elements
  for (;;) {
    const elementEnd = skipValue(words, at, end)
    elements.push([at, elementEnd])
    at = skipSpace(bytes, elementEnd, end)
    if (bytes[at] === CLOSE_ARRAY) return elements
    if (bytes[at] !== COMMA) throw malformed()
    at = skipSpace(bytes, at + 1, end)
  }
}
