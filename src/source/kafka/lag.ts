import type { KafkaOptions } from '../../config/source-options.ts'
import type { StreamPosition } from '../source.ts'
import { readBatches } from './batches.ts'
import { Cluster, type Partition } from './cluster.ts'
import { loadCredentials } from './credentials.ts'
import { errorName, partitionError } from './diagnose.ts'
import { Group, type GroupWorker } from './group.ts'
import { topicSelector } from './topic-patterns.ts'

/** A broker sends the first batch whatever its size. */
const ONE_BATCH = { waitMs: 0, minBytes: 1, maxBytes: 1 }

export interface Unread {
  records: number
  /** When the oldest of them was written. */
  oldestMs: number | null
}

/** The stored position in a topic's stream. */
type PositionOf = (topic: string, streamId: string) => StreamPosition | undefined

/** Asks Kafka what lies beyond the lake's positions, and who reads it. It joins no group and commits nothing. */
export class LagGauge implements Disposable {
  readonly #cluster: Cluster
  readonly #select: ReturnType<typeof topicSelector>
  /** By position, so that a worker that stands still costs no fetch. */
  #times = new Map<string, number | null>()

  static async open(options: KafkaOptions): Promise<LagGauge> {
    return new LagGauge(new Cluster(options.brokers, await loadCredentials(options)), options.topics)
  }

  private constructor(cluster: Cluster, patterns: string[]) {
    this.#cluster = cluster
    this.#select = topicSelector(patterns)
  }

  /** By topic, for those that the patterns select. An error says why that topic cannot be read. */
  async measure(positionOf: PositionOf): Promise<Map<string, Unread | Error>> {
    const existing = await this.#cluster.topics()
    const { topics, unmatched } = this.#select(existing.map(({ name }) => name))
    if (topics.size === 0) throw unmatched[0]
    const partitions = existing
      .filter(({ name }) => topics.has(name))
      .flatMap(({ name: topic, id, partitions }) => {
        const { offsets = {} } = positionOf(topic, id) ?? {}
        return partitions.map((each) => ({ ...each, stream: { topic, id }, nextOffset: offsets[each.partition] ?? 0 }))
      })

    const earlier = this.#times
    this.#times = new Map()
    const unread = new Map([...topics].map((topic): [string, Unread] => [topic, { records: 0, oldestMs: null }]))
    const errors = new Map<string, Error>()
    const ask = async (leader: string | undefined, led: Partition[]): Promise<void> => {
      const ranges = leader ? await this.#cluster.offsetRanges(leader, led) : []
      for (const [index, partition] of led.entries()) {
        const [{ topic }, range] = [partition.stream, ranges[index]]
        if (range?.errorCode !== 0) {
          errors.set(topic, partitionError(range ? errorName(range.errorCode) : 'LEADER_NOT_AVAILABLE', topic))
          continue
        }
        const nextOffset = Math.max(partition.nextOffset, range.start)
        if (nextOffset >= range.end) continue
        const key = `${partition.stream.id} ${topic} ${partition.partition} ${nextOffset}`
        const timeMs = earlier.get(key) ?? (await this.#timeAt(leader!, { ...partition, nextOffset }))
        this.#times.set(key, timeMs)
        const total = unread.get(topic)!
        total.records += range.end - nextOffset
        if (timeMs !== null) total.oldestMs = Math.min(total.oldestMs ?? timeMs, timeMs)
      }
    }
    await Promise.all([...Map.groupBy(partitions, ({ leader }) => leader)].map(([leader, led]) => ask(leader, led)))
    return new Map<string, Unread | Error>([...unread, ...errors])
  }

  workers(group: string, lakeId: string): Promise<GroupWorker[]> {
    return new Group(this.#cluster, group).workers(lakeId)
  }

  [Symbol.dispose](): void {
    this.#cluster.close()
  }

  async #timeAt(leader: string, partition: Partition): Promise<number | null> {
    const [fetched] = await this.#cluster.fetch(leader, [partition], ONE_BATCH)
    const [batch] = fetched ? readBatches(fetched.log, []) : []
    const timeMs = batch?.appendTimeMs ?? batch?.baseTimeMs ?? -1
    return timeMs < 0 ? null : timeMs
  }
}
