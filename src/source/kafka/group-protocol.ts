/** Version 0 of the consumer protocol, so that Kafka's own tools show who reads what. Its user data is JSON. */
import type { Applicant, Assignment } from './group-assignor.ts'
import { Reader, Writer } from './library.ts'

export const PROTOCOL_TYPE = 'consumer'

/** Kafka admits only members that speak the same protocol, so the workers of two lakes never share out one's topics. */
export function protocolOf(lakeId: string): string {
  return `cupel-${lakeId}`
}

export function encodeApplication({ wanted, ...rest }: Omit<Applicant, 'id'>): Buffer {
  return encode(wanted, (writer, topic) => writer.appendString(topic, false), rest)
}

export function decodeApplication(id: string, bytes: Buffer): Applicant {
  const [wanted, rest] = decode<Omit<Applicant, 'id' | 'wanted'>>(bytes, (reader) => reader.readString(false))
  return { id, wanted, ...rest }
}

export function encodeAssignment({ topics, ...rest }: Assignment, partitionsOf: (topic: string) => number[]): Buffer {
  const write = (writer: Writer, topic: string): unknown =>
    writer.appendString(topic, false).appendArray(partitionsOf(topic), (_, id) => writer.appendInt32(id), false, false)
  return encode(topics, write, rest)
}

export function decodeAssignment(bytes: Buffer): Assignment {
  const [topics, rest] = decode<Omit<Assignment, 'topics'>>(bytes, (reader) => {
    const topic = reader.readString(false)
    reader.readArray(() => reader.readInt32(), false, false)
    return topic
  })
  return { topics, ...rest }
}

function encode(topics: string[], write: (writer: Writer, topic: string) => unknown, userData: object): Buffer {
  return Writer.create()
    .appendInt16(0)
    .appendArray(topics, write, false, false)
    .appendBytes(Buffer.from(JSON.stringify(userData)), false).buffer
}

function decode<UserData>(bytes: Buffer, read: (reader: Reader) => string): [string[], UserData] {
  const reader = Reader.from(bytes)
  reader.readInt16()
  return [reader.readArray(read, false, false), JSON.parse(reader.readBytes(false).toString())]
}
