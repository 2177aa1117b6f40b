import { CupelError } from '../../errors.ts'
import type { Gap, RawRecord, Records, Stream } from '../source.ts'
import { type AbortedTransaction, type Batch, offsetAfter, readBatches } from './batches.ts'
import type { OffsetRange, Partition } from './cluster.ts'
import { errorName, partitionError } from './diagnose.ts'
import { failAgain, type Failure } from './failure.ts'
import type { FetchedPartition } from './fetch-api.ts'
import { RecordWalker } from './record-walker.ts'

/** Compressed batches are expanded only this far ahead of the consumer. */
const EVENT_BYTES = 2 << 20

/** Where reading stands in one partition. */
export class Cursor implements Partition {
  readonly stream: Stream
  readonly partition: number
  leader: string | undefined
  leaderEpoch = -1
  /** The next offset to fetch. */
  nextOffset: number
  /** The last stable offset, as last heard. */
  end: number | undefined
  /** Where to stop, if reading stops at the end that the partition had at first. */
  stopAt = Infinity
  /** Whether `nextOffset` is known to lie within the partition, as it must before a fetch. */
  located = false
  /** Partitions that were served longest ago are asked for first. */
  servedAtMs = 0
  failure: Failure | undefined
  readonly #walker = new RecordWalker()

  constructor(stream: Stream, partition: number, nextOffset: number) {
    this.stream = stream
    this.partition = partition
    this.nextOffset = nextOffset
  }

  get backlog(): number {
    return Math.max(Math.min(this.end ?? 0, this.stopAt) - this.nextOffset, 0)
  }

  get atEnd(): boolean {
    return this.located && this.backlog === 0
  }

  fail(error: CupelError, tookMs = 0): void {
    if (this.failure?.retryAtMs !== Infinity) this.failure = failAgain(this.failure, error, tookMs)
  }

  refused(errorCode: number): void {
    const name = errorName(errorCode)
    if (name === 'OFFSET_OUT_OF_RANGE') this.located = false
    this.fail(partitionError(name, this.stream.topic))
  }

  /** Holds the position against the partition's range. What compaction removes before its start is no gap. */
  *locate({ start, end }: OffsetRange, stopAtEnd: boolean, isOnlyCompacted: boolean): Generator<Gap> {
    const { stream, partition, nextOffset: from } = this
    if (from > end) {
      // Never retried: once the partition has grown past the position, reading on would skip the new records.
      this.failure = { ...failAgain(undefined, this.#beyondEnd(end), 0), retryAtMs: Infinity }
      return
    }
    this.failure = undefined
    this.located = true
    this.end = end
    if (stopAtEnd) this.stopAt = Math.min(this.stopAt, end)
    if (from >= start) return
    this.nextOffset = start
    if (!isOnlyCompacted) yield { type: 'gap', stream, partition, from, to: start, end }
  }

  /** Moves past what a fetch brought at once, so that the next can leave before its records are walked. */
  take({ errorCode, lastStableOffset, log, aborted }: FetchedPartition): Iterable<Records> {
    if (errorCode !== 0) return (this.refused(errorCode), [])
    const from = this.nextOffset
    this.failure = undefined
    this.end = Math.max(this.end ?? 0, lastStableOffset)
    this.nextOffset = Math.max(from, offsetAfter(log) ?? 0)
    if (this.nextOffset > from) this.servedAtMs = performance.now()
    return this.#deliver(log, aborted, from)
  }

  /** Hands out what a fetch at offset `from` brought. A bad batch puts the position back to just before it. */
  *#deliver(log: Buffer, aborted: AbortedTransaction[], from: number): Generator<Records> {
    let batches: Batch[] = []
    let bytes = 0
    let reached = from
    try {
      for (const batch of readBatches(log, aborted)) {
        reached = Math.max(reached, batch.nextOffset)
        bytes += batch.end - batch.start
        if (batch.count !== 0) batches.push(batch)
        if (bytes < EVENT_BYTES) continue
        yield this.#records(batches, from, reached)
        ;[batches, bytes, from] = [[], 0, reached]
      }
    } catch (error) {
      this.nextOffset = reached
      this.fail(this.#inContext(error))
    }
    if (reached > from) yield this.#records(batches, from, reached)
  }

  #records(batches: Batch[], from: number, nextOffset: number): Records {
    const forEach = (visit: (record: RawRecord) => void): void => {
      for (const batch of batches) this.#walker.walk(batch, from, visit)
    }
    return { type: 'records', stream: this.stream, partition: this.partition, nextOffset, forEach }
  }

  #inContext(error: unknown): CupelError {
    if (!(error instanceof CupelError)) throw error
    const context = { topic: this.stream.topic, partition: this.partition }
    const message = `partition ${context.partition} of ${context.topic}: ${error.message}`
    return new CupelError(error.code, message, { hint: error.hint, context })
  }

  #beyondEnd(end: number): CupelError {
    const message = `it ends at offset ${end}, but has been read up to offset ${this.nextOffset}`
    const hint =
      'Kafka has lost records, as after an unclean leader election or a restore, and will use their offsets again. ' +
      'Delete and recreate the topic, then ask Debezium for a snapshot.'
    return this.#inContext(new CupelError('bad-input', message, { hint }))
  }
}
