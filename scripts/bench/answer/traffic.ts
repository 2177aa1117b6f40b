// Updates to random orders at a steady rate. Each adds 1 to an order's `items`, so a sum tells how many a table has.
import { Readable } from 'node:stream'
import { setTimeout as sleep } from 'node:timers/promises'
import kafkajs from 'kafkajs'
import { clientOf } from '../../scale/topics.ts'
import { kcat } from '../../stack/kcat.ts'
import { hash, order, type Order } from '../orders.ts'
import { chunked, envelopes } from '../workload.ts'

export const PARTITIONS = 4
const UPDATES_PER_TICK = 100
const TICK_MS = 20

const row = (id: number, updates: number): Order => ({ ...order(id, updates + 1), items: updates })

/** An order's partition is the remainder of its id. */
export async function sendSnapshot(brokers: string[], topic: string, rows: number): Promise<void> {
  for (let partition = 0; partition < PARTITIONS; partition++) {
    function* lines(): Generator<string> {
      for (let id = partition; id < rows; id += PARTITIONS) {
        yield `{"order_id":${id}}\t${JSON.stringify({ after: row(id, 0), source: { lsn: 1 }, op: 'r' })}\n`
      }
    }
    await kcat(brokers, ['-P', '-t', topic, '-p', String(partition), '-K', '\t'], Readable.from(chunked(lines())))
  }
}

export class Traffic implements AsyncDisposable {
  /** For each partition, when each of its updates was sent. */
  readonly sentMs: number[][] = Array.from({ length: PARTITIONS }, () => [])
  readonly #producer: kafkajs.Producer
  readonly #topic: string
  readonly #updates: Uint16Array
  readonly #envelope = envelopes(0)
  #step = 0

  constructor(brokers: string[], topic: string, rows: number) {
    this.#producer = clientOf(brokers).producer({ createPartitioner: kafkajs.Partitioners.DefaultPartitioner })
    this.#topic = topic
    this.#updates = new Uint16Array(rows)
  }

  /** 5,000 a second. A tick that comes late is made up for. */
  async send(seconds: number, signal?: AbortSignal): Promise<void> {
    await this.#producer.connect()
    const startMs = Date.now()
    for (let dueMs = 0; dueMs < seconds * 1000 && !signal?.aborted; dueMs += TICK_MS) {
      await sleep(Math.max(0, startMs + dueMs - Date.now()))
      const messages = Array.from({ length: UPDATES_PER_TICK }, () => this.#update())
      await this.#producer.send({ topic: this.#topic, messages })
    }
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.#producer.disconnect()
  }

  #update(): kafkajs.Message {
    const id = hash(++this.#step) % this.#updates.length
    const [partition, updates] = [id % PARTITIONS, this.#updates[id]!++]
    this.sentMs[partition]!.push(Date.now())
    const value = this.#envelope({ op: 'u', id, before: row(id, updates), after: row(id, updates + 1) })
    return { partition, key: `{"order_id":${id}}`, value: JSON.stringify(value) }
  }
}
