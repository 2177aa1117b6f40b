import { createRequire } from 'node:module'
import { crc32c } from '@node-rs/crc32'
import { compressionsAlgorithms, createRecordsBatch, Reader, readRecordsBatch } from '@platformatic/kafka'
import fc from 'fast-check'
import { describe, expect, test } from 'vitest'
import { CupelError } from '../../../src/errors.ts'
import { offsetAfter, readBatches } from '../../../src/source/kafka/batches.ts'
import { Cursor } from '../../../src/source/kafka/cursor.ts'
import { RecordWalker } from '../../../src/source/kafka/record-walker.ts'
import { copyOf } from '../reading.ts'

const require = createRequire(import.meta.url)
const Decoder = require('kafkajs/src/protocol/decoder')
const decodeWithKafkajs = require('kafkajs/src/protocol/recordBatch/v0/decoder')
const encodeRecord = require('kafkajs/src/protocol/recordBatch/record/v0')
const { RecordBatch } = require('kafkajs/src/protocol/recordBatch/v0')

const CODECS = ['none', 'gzip', 'snappy', 'lz4', 'zstd']
const latin1 = (bytes) => bytes?.toString('latin1') ?? null

function read(log, { from = 0, aborted = [] } = {}) {
  const records = []
  const walker = new RecordWalker()
  for (const batch of readBatches(log, aborted)) walker.walk(batch, from, (record) => records.push(copyOf(record)))
  return records
}

function seal(batch) {
  batch.writeInt32BE(batch.length - 12, 8)
  batch.writeUInt32BE(crc32c(batch.subarray(21)), 17)
  return batch
}

function batchOf(offset, values, { attributes = 0, ...options } = {}) {
  const messages = values.map((value) => ({ value: Buffer.from(value), timestamp: 1n }))
  const batch = Buffer.from(createRecordsBatch(messages, options).buffer)
  batch.writeBigInt64BE(BigInt(offset))
  batch[22] |= attributes
  return seal(batch)
}

/** Encoded by kafkajs, with holes between the offsets as compaction leaves them. */
async function encode({ baseOffset, baseTimeMs, records, codec }) {
  let offsetDelta = -1
  const encoded = records.map(({ hole, timeMs, key, value, headers }) => {
    offsetDelta += 1 + hole
    return encodeRecord({ offsetDelta, timestampDelta: timeMs - baseTimeMs, key, value, headers })
  })
  const header = { firstOffset: baseOffset, firstTimestamp: baseTimeMs, lastOffsetDelta: offsetDelta }
  const plain = (await RecordBatch({ ...header, records: encoded })).buffer
  const { compressSync, bitmask } = compressionsAlgorithms[codec]
  const batch = Buffer.concat([plain.subarray(0, 61), compressSync(plain.subarray(61))])
  batch[22] |= bitmask
  return { plain, batch: seal(batch) }
}

const bytes = fc.uint8Array({ maxLength: 300, size: 'max' }).map((array) => Buffer.from(array))
const time = fc.integer({ min: 0, max: 2 ** 45 })
const batches = fc.record({
  baseOffset: fc.integer({ min: 0, max: 2 ** 50 }),
  baseTimeMs: time,
  codec: fc.constantFrom(...CODECS),
  records: fc.array(
    fc.record({
      hole: fc.nat(200),
      timeMs: time,
      key: fc.option(bytes),
      value: fc.option(bytes),
      headers: fc.dictionary(fc.constantFrom('a', 'b', 'größe'), bytes),
    }),
    { minLength: 1 },
  ),
})

test('reads what the Kafka library and kafkajs read', async () => {
  const property = fc.asyncProperty(batches, async (input) => {
    const { plain, batch } = await encode(input)
    const ours = read(batch)

    const library = readRecordsBatch(Reader.from(batch))
    expect(ours).toEqual(
      library.records.map((record) => ({
        offset: Number(library.firstOffset) + record.offsetDelta,
        timeMs: Number(library.firstTimestamp + record.timestampDelta),
        key: latin1(record.key),
        value: latin1(record.value),
        headers: record.headers.map(([name, value]) => [String(name), latin1(value)]),
      })),
    )
    const kafkajs = await decodeWithKafkajs(new Decoder(plain))
    expect(ours).toEqual(
      kafkajs.records.map((record) => ({
        offset: Number(record.offset),
        timeMs: Number(record.timestamp),
        key: latin1(record.key),
        value: latin1(record.value),
        headers: Object.entries(record.headers).map(([name, value]) => [name, latin1(value)]),
      })),
    )
    expect(offsetAfter(batch)).toBe(ours.at(-1).offset + 1)
  })
  await fc.assert(property, { seed: 1, numRuns: 300 })
})

test('damaged bytes give a CupelError or records within bounds, even under a right checksum', async () => {
  const edits = fc.array(fc.tuple(fc.oneof(fc.nat(90), fc.nat()), fc.nat(255)), { minLength: 1, maxLength: 4 })
  const property = fc.asyncProperty(batches, edits, fc.boolean(), async (input, changes, reseal) => {
    const { batch } = await encode(input)
    for (const [at, byte] of changes) batch[at % batch.length] = byte
    if (reseal) seal(batch)
    try {
      offsetAfter(batch)
      for (const found of readBatches(batch, [])) {
        new RecordWalker().walk(found, 0, ({ keyStart, keyLength, valueStart, valueLength }) => {
          expect(keyStart + keyLength).toBeLessThanOrEqual(valueStart)
          expect(valueStart + valueLength).toBeLessThan(found.end)
        })
      }
    } catch (error) {
      if (!(error instanceof CupelError)) throw error
    }
  })
  await fc.assert(property, { seed: 2, numRuns: 2000 })
})

test('leaves out records before the offset asked for, and a batch that is cut off', () => {
  const whole = batchOf(10, ['a', 'b', 'c'])
  const next = batchOf(13, ['d'])
  for (let kept = 0; kept < next.length; kept++) {
    const log = Buffer.concat([whole, next.subarray(0, kept)])
    expect(read(log, { from: 11 }).map(({ value }) => value)).toEqual(['b', 'c'])
    expect(offsetAfter(log)).toBe(13)
  }
})

test('drops an aborted transaction, but not its neighbours or the next one of its producer', () => {
  const data = (offset, producerId, value) => batchOf(offset, [value], { producerId, attributes: 0x10 })
  const marker = (offset, producerId) => batchOf(offset, ['marker'], { producerId, attributes: 0x30 })
  const log = Buffer.concat([
    data(0, 1n, 'before'),
    marker(1, 1n),
    data(2, 1n, 'aborted'),
    data(3, 2n, 'beside'),
    data(4, 1n, 'aborted'),
    marker(5, 1n),
    data(6, 1n, 'after'),
  ])
  const aborted = [{ producerId: 1, firstOffset: 2 }]
  expect(read(log, { aborted }).map(({ value }) => value)).toEqual(['before', 'beside', 'after'])
})

test('equal headers in a row are one array, which outlives the buffer', async () => {
  const records = ['x', 'x', 'y'].map((id) => ({ hole: 0, timeMs: 0, key: null, value: null, headers: { id } }))
  const { batch } = await encode({ baseOffset: 0, baseTimeMs: 0, codec: 'none', records })
  const lists = []
  for (const found of readBatches(batch, [])) new RecordWalker().walk(found, 0, ({ headers }) => lists.push(headers))
  batch.fill(0)
  expect(lists[1]).toBe(lists[0])
  expect(lists.map(([{ value }]) => String(value))).toEqual(['x', 'x', 'y'])
})

test('a wrong checksum stops the partition just before the batch', () => {
  const bad = batchOf(2, ['c'])
  bad[bad.length - 2] ^= 1
  const cursor = new Cursor({ topic: 'orders', id: 'id', kind: 'kafka' }, 3, 0)
  const log = Buffer.concat([batchOf(0, ['a', 'b']), bad, batchOf(3, ['d'])])
  expect([...cursor.take({ errorCode: 0, lastStableOffset: 10, log, aborted: [] })]).toMatchObject([{ nextOffset: 2 }])
  expect(cursor.nextOffset).toBe(2)
  expect(cursor.failure.error.message).toMatch(/partition 3 of orders: the batch at offset 2 .* checksum/)
})

describe.each(CODECS.slice(1))('%s', (compression) => {
  test('expands a 64 MiB record, and refuses a much larger one', () => {
    const [batch] = readBatches(batchOf(0, [Buffer.alloc(64 << 20)], { compression }), [])
    expect(batch.end).toBeGreaterThan(64 << 20)
    const bomb = batchOf(0, [Buffer.alloc(80 << 20)], { compression })
    expect(() => read(bomb)).toThrow(expect.objectContaining({ code: 'limit' }))
  })
})

test('well-compressed batches are handed out a few megabytes at a time', () => {
  const log = Buffer.concat(
    [...Array(10).keys()].map((i) => batchOf(i, [Buffer.alloc(1 << 20)], { compression: 'zstd' })),
  )
  const cursor = new Cursor({ topic: 'orders', id: 'id', kind: 'kafka' }, 0, 0)
  expect(
    [...cursor.take({ errorCode: 0, lastStableOffset: 10, log, aborted: [] })].map(({ nextOffset }) => nextOffset),
  ).toEqual([2, 4, 6, 8, 10])
})
