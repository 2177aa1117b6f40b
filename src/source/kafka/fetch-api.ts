import type { AbortedTransaction } from './batches.ts'
import { createAPI, fetchV12, fetchV13, type Reader } from './library.ts'

export interface FetchedPartition {
  /** The topic's name in version 12, its id in version 13. */
  topic: string
  partition: number
  errorCode: number
  lastStableOffset: number
  aborted: AbortedTransaction[]
  /** The record batches. */
  log: Buffer
}

export interface FetchResponse {
  errorCode: number
  partitions: FetchedPartition[]
}

/**
 * The library's requests, with a parser that leaves the batches as bytes and keeps one partition's error from failing
 * the others. Version 13 (Kafka 3.1) names topics by id, so it cannot read a recreated topic by mistake.
 */
export const fetchById = createAPI(1, 13, fetchV13.createRequest, parseResponse)
export const fetchByName = createAPI(1, 12, fetchV12.createRequest, parseResponse)

function parseResponse(_correlationId: number, _apiKey: number, version: number, reader: Reader): FetchResponse {
  reader.skip(4) // throttle time: the broker enforces it
  const errorCode = reader.readInt16()
  reader.skip(4) // session id
  const topics = reader.readArray(() => {
    const topic = version >= 13 ? reader.readUUID() : reader.readString()
    return reader.readArray(() => parsePartition(reader, topic))
  })
  return { errorCode, partitions: topics.flat() }
}

function parsePartition(reader: Reader, topic: string): FetchedPartition {
  const partition = reader.readInt32()
  const errorCode = reader.readInt16()
  reader.skip(8) // high watermark
  const lastStableOffset = Number(reader.readInt64())
  reader.skip(8) // log start offset
  const aborted = reader.readArray(() => ({
    producerId: Number(reader.readInt64()),
    firstOffset: Number(reader.readInt64()),
  }))
  reader.skip(4) // preferred read replica
  const length = Math.max(reader.readUnsignedVarInt() - 1, 0)
  const log = reader.buffer.buffers[0]!.subarray(reader.position, reader.position + length)
  reader.skip(length)
  return { topic, partition, errorCode, lastStableOffset, aborted, log }
}
